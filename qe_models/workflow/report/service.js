// The service's page: it scores one pair and shows its card.
function showScoredSegment(response, requestBody) {
  getElement("segments").replaceChildren();
  getElement("scale").textContent = "";
  if (!response) return;
  const [{ src, mt, lp }, [result]] = [JSON.parse(requestBody), response.segments];
  const status = { true: "accepted", false: "review" }[result.qe_accept];
  const band = result.fm_score == null ? null : formatPercent(result.fm_score);
  const { qe_score: score, qe_flags: flags, qe_findings: findings, qe_spans: spans, fm_all: matches } = result;
  getElement("segments").append(renderSegment({ src: src[0], mt: mt[0], lp, score, status, band, flags, findings, spans, matches }));
  getElement("scale").textContent = `Scale: ${response.scale}. ${findings.length ? "" : "No findings. "}Dotted words are likely to be edited.`;
}

getElement("lp").value = pageData.example.lp ?? "";
connectForm(
  () => JSON.stringify({ src: [getElement("src").value], mt: [getElement("mt").value], lp: getElement("lp").value.trim() || null }),
  showScoredSegment,
);
