// The card of one segment, in the report and on the service's page.
const STATUS_LABELS = { review: "To review", accepted: "Accepted", settled: "Confirmed or locked", untranslated: "Not translated" };
const SEVERITIES = ["critical", "major", "minor"];
const formatKind = (kind) => kind.replaceAll("_", " ");
const renderCell = (title, ...content) => createElement("div", "cell", createElement("div", "label", title), ...content);

// A flag that no finding explains, such as input_cut, blocks acceptance as a major finding does.
const getUnexplainedFlags = ({ flags, findings }) => (flags ?? []).filter((flag) => !findings?.some(({ kind }) => kind === flag));

function renderCopyButton(translation, ariaLabel = "Copy the memory's translation") {
  const button = Object.assign(createElement("button", "copy", "Copy"), { type: "button", ariaLabel });
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(translation); // the selection remains if the browser denies clipboard access
    navigator.clipboard?.writeText(translation.textContent).then(() => (button.textContent = "Copied"), () => {});
  });
  return button;
}

function renderMemoryEntry(title, languages, { src, tgt }, sourceRanges, targetRanges) {
  const translation = renderText(tgt, languages[1], targetRanges);
  const cells = [renderCell("Memory source", renderText(src, languages[0], sourceRanges)), renderCell("Memory translation", translation)];
  cells[1].firstChild.append(renderCopyButton(translation));
  return createElement("div", "pair match", createElement("div", "about", title), ...cells);
}

// Show the suggestion as a difference from the MT. Once it is applied, the MT that it replaced is `originalMt`.
function renderSuggestion({ mt, suggestion, suggestionOrigin, originalMt = mt }, language) {
  const renderDifference = (text, other) => renderText(text, language, findDifferences(text, other, false));
  const after = renderDifference(suggestion, originalMt);
  const before = originalMt === suggestion ? createElement("div") : renderCell("Before", renderDifference(originalMt, suggestion));
  const cell = renderCell(suggestion === mt ? "Applied as a draft" : "Suggestion", after);
  cell.firstChild.append(renderCopyButton(after, "Copy the suggestion"));
  const origin = createElement("div", "about", formatKind(suggestionOrigin ?? "").replaceAll(",", ", "));
  return createElement("div", "pair suggestion", origin, before, cell);
}

function renderFinding({ kind, severity, message, expected, precedent, src_span: sourceSpan, note }, segment, languages) {
  const badge = createElement("span", `badge ${severity}`, `${note && `${note}. `}${formatKind(kind)}, ${severity}`);
  const item = createElement("li", "", badge, " ", createElement("span", "message", message));
  if (expected) item.append(" Expected: ", createElement("bdi", "expected", expected));
  if (precedent) {
    const sourceWords = sourceSpan ? Array.from(segment.src).slice(...sourceSpan).join("") : "";
    const findWords = (text, words) => findOccurrences(text, normalizeForSearch(words ?? "").trim(), "emphasis");
    item.append(renderMemoryEntry("Precedent", languages, precedent, findWords(precedent.src, sourceWords), findWords(precedent.tgt, expected)));
  }
  return item;
}

function renderVerdict(segment, query) {
  const verdict = createElement("div", "verdict");
  if (segment.score != null) verdict.append(createElement("span", "score", segment.score.toFixed(2)), " ");
  const statusClass = segment.status === "accepted" ? "accept" : segment.status;
  if (segment.status) verdict.append(createElement("span", `badge ${statusClass}`, STATUS_LABELS[segment.status]));
  verdict.append(...getUnexplainedFlags(segment).map((flag) => createElement("span", "badge major", formatKind(flag))));
  if (segment.label != null) verdict.append(createElement("div", "about", `true ${segment.label.toFixed(2)}`));
  if (segment.id) {
    const idRanges = matchesId(segment, query) ? findOccurrences(segment.id, query).slice(-1) : [];
    const id = Object.assign(renderText(segment.id, "en", idRanges), { className: "unit-id" });
    verdict.append(createElement("div", "about", createElement("bdi", "", segment.file), id));
  }
  if (segment.band && !segment.matches) verdict.append(createElement("div", "about", `match: ${segment.band}`));
  return verdict;
}

// An id matches only as a whole, with or without its column's name, so that a word in the text never matches ids.
const matchesId = (segment, query) => (segment.normalizedIds ??= [segment.id, ...(segment.idValues ?? [])].map(normalizeForSearch)).includes(query);

// Return the ranges that `finding` marks in `text`, which is the side that `spanKey` refers to.
function getFindingRanges(finding, spanKey, text) {
  const { [spanKey]: span, note, message: title } = finding;
  if (!span) return [];
  const isWholeText = span[1] - span[0] >= countCodePoints(text.trim());
  // A strong mark on a whole sentence would hide the findings on its words.
  const isStrong = finding.severity !== "minor" && !(isWholeText && text.match(TOKEN)?.length > 5);
  const isComparable = isWholeText && spanKey === "span" && finding.kind === "inconsistent" && finding.expected;
  const ranges = isComparable ? findDifferences(text, finding.expected) : [{ span }];
  return ranges.map((range) => ({ ...range, className: isStrong ? "finding strong" : "finding", note, title }));
}

function renderSegment(segment, query = "") {
  // Letters link several findings to their words; digits would read as part of a number.
  const findings = (segment.findings ?? [])
    .toSorted((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity))
    .map((finding, index, all) => ({ ...finding, note: all.length > 1 ? String.fromCharCode(97 + (index % 26)) : "" }));
  const languages = segment.lp?.split("-").map((code) => code.replaceAll("_", "-")) ?? [];
  const getRanges = (spanKey, text) => [...findings.flatMap((finding) => getFindingRanges(finding, spanKey, text)), ...findOccurrences(text, query)];
  const likelyEdits = (segment.spans ?? []).map((span) => ({ span, className: "likely" }));
  const source = renderText(segment.src, languages[0], getRanges("src_span", segment.src), segment.srcCodes);
  const translation = renderText(segment.mt, languages[1], [...getRanges("span", segment.mt), ...likelyEdits], segment.mtCodes);
  const pair = createElement("div", "pair", renderVerdict(segment, query), renderCell("Source", source), renderCell("MT", translation));
  const card = createElement("li", "", pair);
  if (findings.length) {
    const items = findings.map((finding) => renderFinding(finding, segment, languages));
    card.append(createElement("ul", findings[0].severity === "minor" ? "findings" : "findings blocking", ...items));
  }
  if (segment.suggestion) card.append(renderSuggestion(segment, languages[1]));
  const renderMatch = (match) => {
    const title = `${formatPercent(match.score)} match${match.memory ? `\n${match.memory}` : ""}`;
    return renderMemoryEntry(title, languages, match, findDifferences(match.src, segment.src), findDifferences(match.tgt, segment.mt));
  };
  const [bestMatch, ...otherMatches] = segment.matches ?? [];
  if (bestMatch) card.append(renderMatch(bestMatch));
  if (otherMatches.length) {
    const details = card.appendChild(createElement("details", "", createElement("summary", "", "More matches")));
    details.addEventListener("toggle", () => details.append(...otherMatches.map(renderMatch)), { once: true });
  }
  return card;
}
