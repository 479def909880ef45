"""The findings that depend on other rows of the job: inconsistent translations, and the checks of scope `job`."""

from collections.abc import Container, Iterator, Sequence

import xxhash
lazy import numpy as np
lazy from rapidfuzz.distance import Postfix, Prefix

from qe_data.checks.checker import JOB_COLUMNS, Checker, add_finding, select_check_columns
from qe_data.checks.findings import INCONSISTENT, Finding, Span
from qe_data.checks.segment import is_ignored, quote_text
from qe_data.io.columns import Batch, Row
from qe_data.io.results import CHECKED
from qe_data.io.tables import RowTable, split_batch
from qe_data.text.words import find_word_spans, is_same_text

# An internal column from `iter_first_translations`. With it, batches can be reviewed in any order and process.
FIRST_TRANSLATION = "first_translation"
_CONSISTENCY_COLUMNS = ("src", "mt", "lp", "src_plural", "plural_category")

NumberedTranslation = tuple[int, str]  # a row's number, from 1, and its MT


def find_differing_span(text: str, other_text: str) -> Span | None:
    """Return the span of `text` between the words that it shares with `other_text` at its start and at its end."""
    spans = find_word_spans(text)
    tokens = [text[start:end] for start, end in spans]
    other_tokens = [other_text[start:end] for start, end in find_word_spans(other_text)]
    first = Prefix.similarity(tokens, other_tokens)
    end = len(tokens) - Postfix.similarity(tokens[first:], other_tokens[first:])
    return (spans[first][0], spans[end - 1][1]) if first < end else None


def _hash_source(row: Row) -> bytes | None:
    """Return the hash of the language pair and source of `row`, or None if its MT is not compared with others."""
    if not row["mt"].strip() or row.get("src_plural") or row.get("plural_category"):  # plural forms differ by design
        return None
    return xxhash.xxh3_64_digest(f"{row.get('lp')}\0{row['src'].strip()}".encode(errors="surrogatepass"))


class _FirstTranslations:
    """Remembers the first translation of each source, or of those in `source_hashes`, as a job's rows go by."""

    def __init__(self, source_hashes: Container[bytes] | None = None) -> None:
        self._source_hashes, self._row_count = source_hashes, 0
        self._translations: dict[bytes, NumberedTranslation] = {}

    def add_row(self, row: Row) -> NumberedTranslation | None:
        """Return the first translation of the source of `row`, if it is another string than that of `row`."""
        self._row_count += 1
        source_hash = _hash_source(row)
        if source_hash is None or (self._source_hashes is not None and source_hash not in self._source_hashes):
            return None
        first_translation = self._translations.setdefault(source_hash, (self._row_count, row["mt"]))
        return None if first_translation[1] == row["mt"] else first_translation


def _find_sources_with_several_translations(rows: RowTable) -> set[bytes]:
    """Return their hashes. It takes 16 bytes a row, where a dictionary would hold the text of the whole job."""
    hashes = bytearray()
    for row in rows:
        if source_hash := _hash_source(row):
            hashes += source_hash + xxhash.xxh3_64_digest(row["mt"].encode(errors="surrogatepass"))
    np.frombuffer(hashes, "S16").sort()
    sources, translations = np.frombuffer(hashes, np.uint64).reshape(-1, 2).T
    is_conflict = (sources[1:] == sources[:-1]) & (translations[1:] != translations[:-1])
    return {source.tobytes() for source in np.unique(sources[1:][is_conflict])}


def iter_first_translations(rows: RowTable) -> Iterator[Row]:
    """Yield the column `FIRST_TRANSLATION` of the job `rows`, or nothing if all its values would be None."""
    rows = rows.select_columns(_CONSISTENCY_COLUMNS)
    if source_hashes := _find_sources_with_several_translations(rows):
        first_translations = _FirstTranslations(source_hashes)
        yield from ({FIRST_TRANSLATION: first_translations.add_row(row)} for row in rows)


class JobReview:
    """Reviews the batches of one job, in order. Each job needs an instance of its own."""

    def __init__(self, checker: Checker) -> None:
        self.checker, self.first_translations = checker, _FirstTranslations()

    def review_batch(self, batch: Batch, columns: Batch) -> Batch:
        """Return the checks' result `columns` for `batch`, with the findings that span rows added."""
        rows = split_batch({name: batch[name] for name in JOB_COLUMNS if name in batch} | select_check_columns(batch))
        reviewed = {name: list(columns[name]) for name in CHECKED}
        for index, finding in (*self.checker.check_job(rows), *self._find_inconsistencies(batch, rows)):
            is_known = finding.kind in reviewed["qe_flags"][index]
            is_known |= finding.to_record() in reviewed["qe_findings"][index]
            if not (is_known or is_ignored(finding.kind, rows[index]) or self._is_set_by_style(finding, rows[index])):
                add_finding(reviewed, index, finding)
        return reviewed

    def _is_set_by_style(self, finding: Finding, row: Row) -> bool:
        """Return whether `finding` compares a form of address with the job's, where the style guide sets one."""
        if not (finding.kind == "formality" and (style := self.checker.context.style)):
            return False
        language = (row.get("lp") or "").partition("-")[2] or self.checker.languages[1]
        return style.get_rules(language).address is not None

    def _find_inconsistencies(self, batch: Batch, rows: Sequence[Row]) -> Iterator[tuple[int, Finding]]:
        if INCONSISTENT in self.checker.context.disabled_kinds:
            return
        first_translations = batch.get(FIRST_TRANSLATION) or map(self.first_translations.add_row, rows)
        for index, (row, first_translation) in enumerate(zip(rows, first_translations, strict=True)):
            if first_translation and not is_same_text(first_translation[1], row["mt"]):
                row_number, first_mt = first_translation
                message = f"Row {row_number} has the same source, and translates it as {quote_text(first_mt)}."
                span = find_differing_span(row["mt"], first_mt)
                yield index, Finding(INCONSISTENT, message, span, expected=first_mt, severity="minor")
