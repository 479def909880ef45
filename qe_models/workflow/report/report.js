// The list of segments. The filters are stored in the URL fragment, so that Back and reloading restore them.
const PAGE_SIZE = 50;
const [form, list, segments] = [getElement("controls"), getElement("segments"), pageData.segments];
const formatCount = (count) => count.toLocaleString("en");

for (const segment of segments) {
  segment.severities = new Set((segment.findings ?? []).map((finding) => finding.severity));
  if (getUnexplainedFlags(segment).length) segment.severities.add("major");
}

// Sort keys. A segment with a higher key comes first.
const getBlockingRank = ({ severities }) => (severities.has("critical") ? 2 : Number(severities.has("major")));
const hasOnlyMinor = (segment) => !getBlockingRank(segment) && segment.severities.has("minor");
const isOpen = (segment) => segment.status === "review" || segment.status === "accepted";
const isScored = (segment) => segment.score != null;
// In steps of 0.1, so that the score orders segments whose probabilities hardly differ.
const getErrorProbability = (segment) => Math.round(10 * (segment.error ?? 0));
const getScoreCost = (segment) => toCost(segment.score ?? 0);
const reverseKey = (getKey) => (segment) => -getKey(segment);
const SORT_KEYS = {
  "": [getBlockingRank, isOpen, hasOnlyMinor, getErrorProbability, isScored, getScoreCost],
  score: [isOpen, isScored, getScoreCost],
  best: [isOpen, isScored, ...[getBlockingRank, getScoreCost, getErrorProbability].map(reverseKey)],
  file: [],
};
const sortedSegments = {};

function sortSegments(order) {
  const compare = (a, b) => SORT_KEYS[order].reduce((difference, getKey) => difference || getKey(b) - getKey(a), 0);
  return (sortedSegments[order] ??= segments.toSorted(compare));
}

function getKinds({ flags, findings }) {
  const kinds = new Set([...(flags ?? []), ...(findings ?? []).map((finding) => finding.kind)]);
  return kinds.size ? ["*", ...kinds] : ["-"];
}

// For each menu: the values under which a segment is listed, their labels, and the values that come first.
const FILTERS = {
  severity: {
    getValues: (segment) => [...segment.severities, ...(getBlockingRank(segment) ? ["blocking"] : [])],
    getLabel: (value) => ({ blocking: "Critical or major", critical: "Critical", major: "Major", minor: "Minor" })[value] ?? value,
    leadingValues: ["blocking", ...SEVERITIES],
  },
  decision: { getValues: (segment) => [segment.status], getLabel: (value) => STATUS_LABELS[value], leadingValues: Object.keys(STATUS_LABELS) },
  kind: { getValues: getKinds, getLabel: (value) => (value === "*" ? "Any finding" : value === "-" ? "No finding" : formatKind(value)), leadingValues: ["*", "-"] },
  band: { getValues: (segment) => (segment.band ? [segment.band] : []), getLabel: (value) => `Match: ${value}`, leadingValues: pageData.bands },
  file: { getValues: (segment) => [segment.file], getLabel: (value) => value, leadingValues: [] },
};

function fillMenus() {
  for (const [id, { getValues, getLabel, leadingValues }] of Object.entries(FILTERS)) {
    const presentValues = new Set(segments.flatMap(getValues));
    const values = new Set([...leadingValues.filter((value) => presentValues.has(value)), ...[...presentValues].sort()]);
    for (const value of values) getElement(id).append(new Option(getLabel(value), value));
    getElement(id).hidden = !values.size;
  }
}

let filteredSegments = [];
let query = "";

function showSegments(count) {
  while (list.childElementCount > count) list.lastChild.remove();
  for (const segment of filteredSegments.slice(list.childElementCount, count)) list.append(renderSegment(segment, query));
  getElement("more").hidden = list.childElementCount === filteredSegments.length;
}

function matchesQuery(segment) {
  segment.normalizedText ??= [segment.src, segment.mt].map(normalizeForSearch).join("\n");
  return segment.normalizedText.includes(query) || matchesId(segment, query);
}

function applyFilters() {
  query = normalizeForSearch(getElement("search").value).trim();
  const activeMenus = Object.keys(FILTERS).map(getElement).filter((menu) => menu.value);
  filteredSegments = sortSegments(getElement("order").value).filter(
    (segment) => activeMenus.every(({ id, value }) => FILTERS[id].getValues(segment).includes(value)) && (!query || matchesQuery(segment)),
  );
  const labels = [...activeMenus.map((menu) => menu.selectedOptions[0].text), ...(query ? [`Search: ${getElement("search").value}`] : [])];
  getElement("count").value = `${formatCount(filteredSegments.length)} of ${formatCount(segments.length)} segments`;
  getElement("chosen").textContent = labels.join("; ");
  getElement("clear").hidden = !labels.length;
  list.replaceChildren();
  showSegments(PAGE_SIZE);
}

function restoreFilters() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const control of form.elements) {
    control.value = parameters.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  applyFilters();
}

function handleFilterChange({ target }) {
  const fragment = `#${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  const isTyping = target.id === "search" && history.state === "search"; // one history entry for a whole query
  history[isTyping ? "replaceState" : "pushState"](target.id, "", fragment);
  applyFilters();
  const listTop = getElement("overview").getBoundingClientRect().bottom;
  if (listTop < 0) scrollBy(0, listTop);
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", handleFilterChange);
addEventListener("popstate", restoreFilters);

getElement("clear").addEventListener("click", (event) => {
  for (const id of ["search", ...Object.keys(FILTERS)]) getElement(id).value = "";
  handleFilterChange(event);
  getElement("status").focus({ preventScroll: true }); // the button has become hidden
});

getElement("more").addEventListener("click", () => {
  const previousCount = list.childElementCount;
  showSegments(previousCount + PAGE_SIZE);
  Object.assign(list.children[previousCount], { tabIndex: -1 }).focus({ preventScroll: true });
  list.children[previousCount].scrollIntoView({ block: "nearest" });
});

let stateBeforePrint = null;
function expandForPrint() {
  stateBeforePrint ??= { count: list.childElementCount, isOverviewOpen: getElement("overview").open };
  getElement("overview").open = true;
  showSegments(filteredSegments.length);
}
addEventListener("beforeprint", expandForPrint);
// Chromium also reports "not print" in the middle of printing, so only afterprint may shorten the list again.
matchMedia("print").addEventListener("change", (event) => event.matches && expandForPrint());
addEventListener("afterprint", () => {
  if (!stateBeforePrint) return;
  getElement("overview").open = stateBeforePrint.isOverviewOpen;
  showSegments(stateBeforePrint.count);
  stateBeforePrint = null;
});

getElement("headline").append(createElement("strong", "", pageData.headline[0]), ` ${pageData.headline.slice(1).join(" ")}`);
getElement("summary").textContent = pageData.summary;
getElement("overview").open = matchMedia("(min-width: 44rem) and (min-height: 40rem)").matches;
fillMenus();
restoreFilters();
drawCharts();
