"""The columns of a suggested correction, and the edits that turn a translation into it."""

lazy from rapidfuzz.distance import Indel

from qe_data.io.columns import Row
lazy from qe_data.text.words import find_word_spans

SUGGESTION, ORIGIN = "qe_suggestion", "qe_suggestion_origin"
ORIGINAL_MT = "qe_original_mt"  # set where `mt` holds an applied suggestion
_NOT_WRITTEN = "The suggestion could not be written into this file; run `qe score` for this segment's results."


def is_pending(row: Row) -> bool:
    """Return whether `row` has a suggestion that has not replaced its translation."""
    return bool(row.get(SUGGESTION)) and row[SUGGESTION] != row["mt"]


def revert_application(row: Row) -> Row:
    """Return `row` with its original translation, for a file that cannot hold the suggestion as its target."""
    finding = {"kind": "not_judged", "severity": "major", "message": _NOT_WRITTEN}
    results = {"qe_score": None, "qe_error": None, "qe_spans": None, "qe_flags": ["not_judged"]}
    return row | results | {"mt": row[ORIGINAL_MT], ORIGINAL_MT: None, "qe_findings": [finding]}


def diff_texts(old: str, new: str) -> list[tuple[tuple[int, int], str]]:
    """Return the spans of `old` that differ from `new`, in order, each with its replacement. Words stay whole."""
    old_spans, new_spans = find_word_spans(old), find_word_spans(new)
    opcodes = Indel.opcodes([old[slice(*span)] for span in old_spans], [new[slice(*span)] for span in new_spans])
    anchors = [
        (old_spans[block.a + offset], new_spans[block.b + offset])
        for block in opcodes.as_matching_blocks()
        for offset in range(block.size)
    ]
    edits, start, new_start = [], 0, 0
    for (end, next_start), (new_end, next_new_start) in [*anchors, ((len(old), 0), (len(new), 0))]:
        if old[start:end] != new[new_start:new_end]:
            while start < end and new_start < new_end and old[start] == new[new_start] and old[start].isspace():
                start, new_start = start + 1, new_start + 1
            while start < end and new_start < new_end and old[end - 1] == new[new_end - 1] and old[end - 1].isspace():
                end, new_end = end - 1, new_end - 1
            edits.append(((start, end), new[new_start:new_end]))
        start, new_start = next_start, next_new_start
    return edits
