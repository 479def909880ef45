"""Verifying a candidate: it must keep every inline code, and raise no flag that its translation did not have."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from qe_data.checks.checker import Checker, RowVerdict
from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.memory import MemoryCheck
from qe_data.checks.registry import NOT_JUDGED
from qe_data.io.columns import Batch, Row
from qe_data.io.suggestions import diff_texts
from qe_data.memory.familiarity import count_unknown_word_pairs, detect_domain_mismatches
from qe_data.memory.matches import Hide, Retrieval
from qe_data.memory.memory import Memory
from qe_data.text.codes import CODES, InlineCode, blank_matches, may_have_codes
from qe_data.text.words import split_words
from qe_models.corrections.alternatives import select_search_rows
from qe_models.corrections.hunks import find_hunks

_DESIGNATOR = re.compile(r"(?<=\w\s)[A-Z](?![\w'’])")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML cannot hold one as text


def _count_text_codes(text: str) -> Counter[str]:
    """Count the placeholders, tags, addresses and control characters of `text`."""
    counts = Counter(_CONTROL_CHARACTER.findall(text))
    for pattern in CODES if may_have_codes(text) else ():
        counts.update(match[0] for match in pattern.finditer(text))
        text = blank_matches(pattern, text)
    return counts


def keeps_text_codes(src: str, mt: str, candidate: str, allows_new_codes: bool) -> bool:
    """Return whether `candidate` has each code that `mt` shares with `src`, and as many line breaks.

    Without `allows_new_codes`, it may also have no code more often than both of them, and lose only foreign ones.
    """
    src_counts, mt_counts, counts = map(_count_text_codes, (src, mt, candidate))
    if counts.keys() - mt_counts.keys() & set(_CONTROL_CHARACTER.findall(candidate)):
        return False
    if candidate.count("\n") < min(src.count("\n"), mt.count("\n")) or not counts >= src_counts & mt_counts:
        return False
    return allows_new_codes or (
        counts <= src_counts | mt_counts and counts.total() >= min(src_counts.total(), mt_counts.total())
    )


def keeps_designators(src: str, mt: str, candidate: str) -> bool:
    """Return whether `candidate` has each letter, as in "Class B", that `mt` copies from `src`."""
    return set(_DESIGNATOR.findall(src)) & set(_DESIGNATOR.findall(mt)) <= set(_DESIGNATOR.findall(candidate))


def fits_context(mt: str, candidate: str, memory: Memory, lp: str | None) -> bool:
    """Return whether `memory` has seen the new words of `candidate` beside their neighbours, more than those of `mt`.

    The memory's findings know which word is missing better than which word stands in its place.
    """
    old, new = split_words(mt), split_words(candidate)
    passages = [
        " ".join(words[max(start - 1, 0) : end + 1])
        for hunk in find_hunks(old, new)
        for words, start, end in ((old, *hunk[:2]), (new, *hunk[2:]))
    ]
    for pair_index, _, _ in memory.iter_pair_indexes([lp]):
        counts = count_unknown_word_pairs(passages, pair_index)
        return sum(counts[1::2]) < max(sum(counts[::2]), 1)
    return False


def parse_codes(row: Row) -> list[InlineCode]:
    return [InlineCode(*code) for code in json.loads(row.get("mt_codes") or "[]")]


def displaces_code(edit: TextEdit, codes: Sequence[InlineCode]) -> bool:
    """Return whether `edit` rewrites the words around one of `codes`, or deletes all the text between two."""
    (start, end), offsets = edit.span, {code.offset for code in codes}
    is_emptied = start < end and not edit.replacement.strip() and {start, end} <= offsets
    return is_emptied or any(start < offset < end for offset in offsets)


def replace_translation(row: Row, text: str) -> Row | None:
    """Return `row` with `text` as its `mt` and its CAT codes shifted, or None if one of them would be displaced."""
    changed = row | {"mt": text} | ({"syntax_error": None} if "syntax_error" in row else {})
    if not (codes := parse_codes(row)):
        return changed
    for span, replacement in reversed(diff_texts(row["mt"], text)):
        if displaces_code(edit := TextEdit(span, replacement), codes):
            return None
        codes = edit.shift_codes(codes)
    return changed | {"mt_codes": json.dumps(codes, ensure_ascii=False)}


def _count_flags(findings: Iterable[Finding]) -> Counter[tuple[str, object]]:
    """The memory reports only a segment's worst error, so correcting it may reveal another of the same kind."""
    return Counter(
        (finding.kind, None if finding.kind in MemoryCheck.kinds else finding.src_span)
        for finding in findings
        if finding.is_blocking
    )


def raises_new_flag(before: RowVerdict, after: RowVerdict) -> bool:
    """Return whether `after` has a flag that `before` lacks, or could not be judged."""
    is_unjudged = any(finding.kind == NOT_JUDGED for finding in after.findings)
    return is_unjudged or not _count_flags(after.findings) <= _count_flags(before.findings)


def check_candidates(
    checker: Checker, candidates: dict[int, Row], retrieval: Retrieval | None, hide: Hide
) -> list[RowVerdict]:
    """Return the verdicts on `candidates`, by the index of their rows in the batch that `retrieval` is for."""
    rows = list(candidates.values())
    batch: Batch = {name: [row[name] for row in rows] for name in rows[0]}
    if retrieval and checker.context.memory:
        row_indices, searches = np.array(list(candidates)), []
        for search in retrieval.searches:
            if len(members := np.flatnonzero(np.isin(row_indices, search.rows))):
                searches.append(select_search_rows(search, np.searchsorted(search.rows, row_indices[members]), members))
        retrieval = Retrieval(searches, detect_domain_mismatches(batch, checker.context.memory))
    return checker.check_batch(batch, hide, retrieval)
