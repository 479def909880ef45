"""Looking segments up whole or, if they are long, in aligned windows of about one sentence."""

from collections.abc import Iterator
from typing import NamedTuple

from qe_data.checks.findings import Finding, Span
from qe_data.checks.interface import SegmentBatch
from qe_data.checks.memory.lookup import MATCH_COUNT, Support, is_entry, look_up
from qe_data.checks.segment import MIN_CLOSE_MATCH_SCORE, Segment, Side
from qe_data.io.columns import Batch
from qe_data.io.results import Precedent
from qe_data.memory.matches import Retrieval, search_memory
from qe_data.memory.memory import Memory
from qe_data.text.windows import split_into_windows
from qe_data.text.words import MAX_SCORED_WORDS

# The trees were fitted on sentences, and report one error for each. A close match is a reason to stay whole.
_MAX_WORDS_WITHOUT_CLOSE_MATCH = 80
_WINDOW_BATCH_SIZE = 1024


class SupportedWindow(NamedTuple):
    """A part of the row `row_index`, which starts at the character offsets `src_offset` and `mt_offset`."""

    row_index: int
    src_offset: int
    mt_offset: int
    segment: Segment
    support: Support

    def shift_finding(self, finding: Finding) -> Finding:
        """Return `finding` with its spans relative to the row."""
        edit = finding.edit
        return finding._replace(
            span=finding.span and _shift_span(finding.span, self.mt_offset),
            src_span=finding.src_span and _shift_span(finding.src_span, self.src_offset),
            edit=edit and edit._replace(span=_shift_span(edit.span, self.mt_offset)),
        )


def _shift_span(span: Span, offset: int) -> Span:
    return span[0] + offset, span[1] + offset


def _find_close_match(retrieval: Retrieval, row_index: int) -> Precedent | None:
    for result in retrieval.searches:
        for position in (result.rows == row_index).nonzero()[0]:
            if result.hits.scores[position, 0] >= MIN_CLOSE_MATCH_SCORE:
                entry, texts = int(result.hits.entries[position, 0]), result.pair_index.texts
                return {"src": texts["src"][entry].as_py(), "tgt": texts["tgt"][entry].as_py()}
    return None


def _split_segment(segment: Segment) -> list[tuple[Segment, int, int, Segment]]:
    """Return `segment`, the two offsets and a segment for each of its windows."""
    src, mt, parts = segment.src, segment.mt, []
    for window in split_into_windows(src.text, mt.text):
        src_text, mt_text = window.get_texts(src.text, mt.text)
        src_start, mt_start = len(src_text) - len(src_text.lstrip()), len(mt_text) - len(mt_text.lstrip())
        part = Segment(Side(src_text.strip(), src.language), Side(mt_text.strip(), mt.language), {}, segment.languages)
        parts.append((segment, window.src_span[0] + src_start, window.mt_span[0] + mt_start, part))
    return parts


def iter_supported_windows(batch: SegmentBatch, memory: Memory) -> Iterator[SupportedWindow]:
    """Yield the windows of the rows in the memory's languages. A short row is one window."""
    assert batch.retrieval
    whole_segments, parts = [], []
    for segment in batch.segments:
        if batch.retrieval.domain_mismatches[segment.index] not in (None, "field"):
            continue
        word_count = max(len(segment.src.words), len(segment.mt.words))
        is_short = word_count <= _MAX_WORDS_WITHOUT_CLOSE_MATCH
        match = None if is_short else _find_close_match(batch.retrieval, segment.index)
        if is_short or (match and word_count <= MAX_SCORED_WORDS):
            whole_segments.append(segment)
        elif not is_entry(segment, match):
            parts += _split_segment(segment)
    supports = look_up(whole_segments, batch.retrieval.searches)
    for segment in whole_segments:
        if segment.index in supports:
            yield SupportedWindow(segment.index, 0, 0, segment, supports[segment.index])
    for start in range(0, len(parts), _WINDOW_BATCH_SIZE):
        chunk = parts[start : start + _WINDOW_BATCH_SIZE]
        rows: Batch = {name: [parent.row.get(name) for parent, *_ in chunk] for name in ("lp", "doc")}
        rows["parent_src"] = [parent.row.get("parent_src") or parent.src.text for parent, *_ in chunk]
        rows["src"] = [part.src.text for *_, part in chunk]
        for index, (*_, part) in enumerate(chunk):
            part.index = index
        supports = look_up([part for *_, part in chunk], list(search_memory(rows, memory, MATCH_COUNT, batch.hide)))
        for index, support in sorted(supports.items()):
            parent, src_offset, mt_offset, part = chunk[index]
            yield SupportedWindow(parent.index, src_offset, mt_offset, part, support)
