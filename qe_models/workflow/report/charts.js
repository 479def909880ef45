// The report's charts.

// Return `value` signed so that higher is worse.
const toCost = (value) => (pageData.higherIsBetter ? -value : value);

// Draw the axes in the SVG createElement `id`. Return the scales `x` and `y`, and functions that add shapes.
function createChart(id, [left, right], [bottom, top], xTitle, xFormat, yFormat) {
  const svg = getElement(id);
  svg.setAttribute("viewBox", "0 0 280 170");
  svg.replaceChildren();
  const drawShape = (tag, attributes, ...children) => {
    const shape = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.append(...children);
    return svg.appendChild(shape);
  };
  const x = (value) => 38 + (228 * (value - left)) / (right - left || 1);
  const y = (value) => 138 - (130 * (value - bottom)) / (top - bottom || 1);
  for (const step of [0, 0.25, 0.5, 0.75, 1]) {
    const [xValue, yValue] = [left + step * (right - left), bottom + step * (top - bottom)];
    drawShape("line", { x1: 38, x2: 266, y1: y(yValue), y2: y(yValue) });
    drawShape("text", { x: 34, y: y(yValue) + 3, "text-anchor": "end" }, yFormat(yValue));
    drawShape("text", { x: x(xValue), y: 152, "text-anchor": "middle" }, xFormat(xValue));
  }
  drawShape("text", { x: 152, y: 167, "text-anchor": "middle" }, xTitle);
  const drawBar = (from, to, value, title) => {
    const [high, low] = [y(Math.max(value, 0)), y(Math.min(value, 0))];
    drawShape("rect", { x: x(from) + 0.5, width: x(to) - x(from) - 1, y: high, height: low - high }).append(drawShape("title", {}, title));
  };
  return { drawShape, drawBar, x, y };
}

const formatDecimal = (value) => value.toFixed(2);
const getExtent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function drawDistribution(scored) {
  const [low, high] = getExtent(scored.map((segment) => segment.score));
  const counts = Array(20).fill(0);
  const width = (high - low || 1) / counts.length;
  for (const { score } of scored) counts[Math.min(counts.length - 1, Math.floor((score - low) / width))]++;
  const title = `predicted score (${pageData.higherIsBetter ? "higher" : "lower"} is better)`;
  const { drawBar } = createChart("distribution", [low, low + 20 * width], [0, 4 * Math.ceil(Math.max(...counts) / 4)], title, formatDecimal, String);
  counts.forEach((count, index) => drawBar(low + index * width, low + (index + 1) * width, count, `${count} segments`));
}

function drawAgainstLabels(labelled) {
  const range = getExtent(labelled.flatMap((segment) => [segment.score, segment.label]));
  const { drawShape, x, y } = createChart("scatter", range, range, "true label", formatDecimal, formatDecimal);
  const stride = Math.ceil(labelled.length / 2500);
  labelled.forEach((segment, index) => index % stride || drawShape("circle", { cx: x(segment.label), cy: y(segment.score), r: 1.6 }));
  getElement("correlation").textContent = `(r = ${pageData.evaluation.pearson?.toFixed(3) ?? "undefined"})`;
  const bands = Object.entries(pageData.evaluation.by_band).filter(([, band]) => band.pearson !== null && band.n >= 10);
  getElement("by-band").hidden = !bands.length;
  const lowest = bands.some(([, band]) => band.pearson < 0) ? -1 : 0;
  const { drawBar } = createChart("bands", [0, 1.2], [lowest, 1], "match score (exact matches last)", (value) => (value > 1 ? "" : formatPercent(value)), formatDecimal);
  for (const [name, band] of bands) {
    const from = name === "exact" ? 1.05 : parseFloat(name);
    drawBar(from, from + 0.1, band.pearson, `${name}: r = ${band.pearson.toFixed(3)} on ${band.n} segments`);
  }
}

function drawRisk(labelled) {
  const { drawShape, x, y } = createChart("risk", [0, 1], [0, 1], "share accepted, best scores first", formatPercent, formatPercent);
  const [limit, stride, points] = [toCost(getElement("accept").valueAsNumber), Math.ceil(labelled.length / 200), []];
  let badCount = 0;
  labelled.forEach((segment, index) => {
    badCount += toCost(segment.label) > limit;
    if ((index + 1) % stride === 0) points.push([x((index + 1) / labelled.length), y(badCount / (index + 1))]);
  });
  drawShape("polyline", { points: points.join(" ") });
}

function drawCharts() {
  const scored = pageData.segments.filter((segment) => "score" in segment);
  getElement("charts").hidden = !scored.length;
  if (scored.length) drawDistribution(scored);
  for (const figure of document.querySelectorAll(".labelled")) figure.hidden = !pageData.evaluation;
  if (!pageData.evaluation) return;
  const labelled = scored.filter((segment) => "label" in segment).sort((a, b) => toCost(a.score) - toCost(b.score));
  getElement("accept").value = pageData.accept;
  getElement("accept").addEventListener("input", () => drawRisk(labelled));
  drawAgainstLabels(labelled);
  drawRisk(labelled);
}
