// Rendering, searching and comparing text. Users' text enters a page only as text nodes and attribute values.
// All spans are [start, end) in code points, as in the result files.
const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("page-data").textContent);
const formatPercent = (share) => `${Math.floor(100 * share + 1e-6)}%`;
const countCodePoints = (text) => Array.from(text).length;

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Letters that Unicode does not decompose, with the spelling that a keyboard without them gives.
const LETTER_SPELLINGS = { œ: "oe", æ: "ae", ß: "ss", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ħ: "h", ı: "i", ς: "σ", ى: "ي", ی: "ي", ک: "ك" };
const SPECIAL_LETTERS = new RegExp(`[${Object.keys(LETTER_SPELLINGS).join("")}]`, "g");

// Remove differences of case, accents, ligatures, Hebrew and Arabic vowel marks, quotes, dashes and spaces.
const normalizeForSearch = (text) =>
  text
    .replace(/[’‘‚ʼ´`]/g, "'")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\p{Cf}]/gu, "")
    .normalize("NFC") // Hangul syllables and voiced kana must not match their parts
    .replace(SPECIAL_LETTERS, (letter) => LETTER_SPELLINGS[letter])
    .replace(/[“”„«»]/g, '"')
    .replace(/[\p{Pd}−]/gu, "-")
    .replace(/\s+/g, " ");

const graphemeSegmenter = new Intl.Segmenter();

// Return a range with `className` for each occurrence of the normalized `query` in `text`.
function findOccurrences(text, query, className = "hit") {
  if (!query) return [];
  const originalSpans = []; // for each UTF-16 unit of `normalized`
  let normalized = "";
  let offset = 0;
  for (const { segment: grapheme } of graphemeSegmenter.segment(text)) {
    const span = [offset, (offset += countCodePoints(grapheme))];
    const part = normalizeForSearch(grapheme);
    if (part === " " && normalized.endsWith(" ")) continue;
    normalized += part;
    originalSpans.push(...Array(part.length).fill(span));
  }
  const ranges = [];
  for (let index = normalized.indexOf(query); index >= 0; index = normalized.indexOf(query, index + query.length))
    ranges.push({ span: [originalSpans[index][0], originalSpans[index + query.length - 1][1]], className });
  return ranges;
}

// Use the script of `language`, or else of most letters in `text`: the first letter is often a brand or a placeholder.
function detectDirection(text, language) {
  try {
    const script = new Intl.Locale(language).maximize().script;
    if (script) return ["Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm", "Rohg"].includes(script) ? "rtl" : "ltr";
  } catch {} // `language` is missing or invalid
  const countMatches = (pattern) => text.match(pattern)?.length ?? 0;
  return 3 * countMatches(/[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Thaana}\p{sc=Syriac}]/gu) > countMatches(/\p{L}/gu) ? "rtl" : "ltr";
}

function renderInlineCode([, role, name]) {
  const tagName = name.replace(/^<\/?|\/?>$/g, "").slice(0, 20);
  return createElement("bdi", "code", { open: `<${tagName}>`, close: `</${tagName}>`, alone: `<${tagName}/>` }[role]);
}

// An empty range marks missing words. CSS draws them, so that they are not copied with the text.
function renderGap({ className, missingWords = "", title, note }) {
  const gap = createElement(className === "differs" ? "del" : "mark", "gap");
  const characters = Array.from(missingWords);
  gap.dataset.words = (characters.length > 40 ? `${characters.slice(0, 39).join("")}…` : missingWords) + (note ? ` ${note}` : "");
  gap.title = title ?? `Missing here: ${missingWords}`;
  return gap;
}

function renderMark(text, ranges, end) {
  const classNames = new Set(ranges.flatMap((range) => range.className.split(" ")));
  const mark = createElement(classNames.has("differs") ? "ins" : "mark", [...classNames].join(" "), text);
  const notes = ranges.filter((range) => range.note && range.span[1] === end).map((range) => range.note);
  if (notes.length) mark.dataset.note = notes.join(",");
  if (classNames.has("finding")) mark.title = ranges.flatMap((range) => range.title ?? []).join("\n");
  return mark;
}

// Render `text` with its inline `codes` and with `ranges` of {span, className, note, title}, which may overlap.
function renderText(text, language, ranges = [], codes = []) {
  const characters = Array.from(text);
  const clamp = (offset) => Math.min(offset, characters.length);
  const container = Object.assign(createElement("div", "text"), { dir: detectDirection(text, language), lang: language ?? "" });
  const offsets = [0, characters.length, ...ranges.flatMap((range) => range.span), ...codes.map(([offset]) => offset)];
  const boundaries = [...new Set(offsets.map(clamp))].sort((a, b) => a - b);
  boundaries.forEach((start, index) => {
    container.append(...codes.filter(([offset]) => clamp(offset) === start).map(renderInlineCode));
    container.append(...ranges.filter(({ span }) => span[0] === start && span[1] === start).map(renderGap));
    const end = boundaries[index + 1];
    if (end === undefined) return;
    const part = characters.slice(start, end).join("");
    const coveringRanges = ranges.filter(({ span }) => span[0] <= start && end <= span[1]);
    container.append(coveringRanges.length ? renderMark(part, coveringRanges, end) : part);
  });
  return container;
}

const TOKEN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]\p{M}*|[\p{L}\p{M}\p{N}]+|\S/gu;
const MAX_ALIGNMENT_CELLS = 4e6;

// Return the index pairs of a longest common subsequence of the arrays `a` and `b`.
// Between their common prefix and suffix, nothing is paired if the table would exceed MAX_ALIGNMENT_CELLS.
function alignTokens(a, b) {
  const pairs = [];
  let [start, endA, endB] = [0, a.length, b.length];
  for (; start < endA && start < endB && a[start] === b[start]; start++) pairs.push([start, start]);
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) endA--, endB--;
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns <= MAX_ALIGNMENT_CELLS) {
    const isEqual = (i, j) => a[start + i] === b[start + j];
    const lengths = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
    for (let i = rows - 1; i >= 0; i--)
      for (let j = columns - 1; j >= 0; j--)
        lengths[i][j] = isEqual(i, j) ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (isEqual(i, j)) pairs.push([start + i++, start + j++]);
      else if (lengths[i + 1][j] < lengths[i][j + 1]) j++;
      else i++;
    }
  }
  while (endA < a.length) pairs.push([endA++, endB++]);
  return pairs;
}

// Return the ranges of `text` that differ from `other`. Words that only `other` has give an empty range.
// Letter case counts only if nothing else differs.
function findDifferences(text, other, ignoreCase = true) {
  const [tokens, otherTokens] = [text, other].map((side) => [...side.matchAll(TOKEN)]);
  const getKeys = (side) => side.map(([token]) => (ignoreCase ? token.toLowerCase() : token).normalize().replace("’", "'"));
  const getEnd = (token) => token.index + token[0].length;
  const toCodePoints = (offset) => countCodePoints(text.slice(0, offset));
  const ranges = [];
  let [next, otherNext] = [0, 0];
  for (const [index, otherIndex] of [...alignTokens(getKeys(tokens), getKeys(otherTokens)), [tokens.length, otherTokens.length]]) {
    if (index > next) {
      ranges.push({ span: [tokens[next].index, getEnd(tokens[index - 1])].map(toCodePoints), className: "differs" });
    } else if (otherIndex > otherNext) {
      const offset = index ? toCodePoints(getEnd(tokens[index - 1])) : 0;
      const missingWords = other.slice(otherTokens[otherNext].index, getEnd(otherTokens[otherIndex - 1]));
      ranges.push({ span: [offset, offset], className: "differs", missingWords });
    }
    [next, otherNext] = [index + 1, otherIndex + 1];
  }
  return ranges.length || !ignoreCase ? ranges : findDifferences(text, other, false);
}
