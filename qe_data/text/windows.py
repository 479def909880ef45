"""Splitting a long source and its translation into aligned windows, in linear time and memory.

Sentences are aligned by length (Gale and Church, 1993) and by anchors: the numbers, names and cognates that occur on
both sides. A window is usually one sentence and its translation.
"""

import math
import unicodedata
import zlib
from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from qe_data.text.codes import blank_codes
from qe_data.text.words import MAX_SCORED_WORDS, find_word_spans, split_words

_SENTENCE_END = regex.compile(
    r"(?:[.!?…][\"'”»)\]]*+\s++(?!\p{Ll})"
    r"|; \p{Ll}{1,4}(?=\n| \p{Lu})"  # a list item that ends in a conjunction
    r"|[;:।؟؛]\s|[。！？；][」』”）]*+|\n)\s*+"
)
_MIN_SENTENCE_CHARACTERS = 10  # a shorter one, such as a list number, stays with the next
_MIN_WINDOW_WORDS = 4
_BAND_RADIUS = 30  # MT sentences on either side of the length diagonal that the alignment considers
_LENGTH_VARIANCE = 6.8  # per character, from Gale and Church
_ANCHOR_PREFIX_LENGTH, _ANCHOR_BUCKET_COUNT, _ANCHOR_MISMATCH_COST = 4, 128, 0.8
_UNALIGNED_COST, _UNALIGNED_COST_PER_CHARACTER = 5.0, 0.015
# The prior cost of aligning this many source sentences with this many MT sentences.
_STEP_COSTS = {(1, 0): _UNALIGNED_COST, (1, 1): 0, (1, 2): 2.5, (2, 1): 2.5, (2, 2): 5, (1, 3): 5, (3, 1): 5}
_STEP_COSTS |= {(1, 4): 7.5, (4, 1): 7.5}


class Window(NamedTuple):
    """The `[start, end)` character offsets of a part of the source and of its translation."""

    src_span: tuple[int, int]
    mt_span: tuple[int, int]

    def get_texts(self, src: str, mt: str) -> tuple[str, str]:
        return src[slice(*self.src_span)], mt[slice(*self.mt_span)]


def exceeds_word_limit(src: str, mt: str, max_words: int = MAX_SCORED_WORDS) -> bool:
    """Return whether `src` or `mt` has more than `max_words` words and punctuation marks."""
    return any(len(text) > max_words and len(find_word_spans(text)) > max_words for text in (src, mt))


def split_into_windows(
    src: str, mt: str, max_words: int = MAX_SCORED_WORDS, min_words: int = _MIN_WINDOW_WORDS
) -> list[Window]:
    """Split a pair into consecutive aligned windows that cover both texts without gaps or overlaps.

    No side of a window has more than `max_words` words and punctuation marks. A window with fewer than `min_words`
    on either side, such as a sentence without a counterpart, is joined to the next one. So a side is empty only if
    its text has too few words for the windows that the other side needs. Windows end between words, so their words
    in order are those of `find_word_spans`.
    """
    word_starts = [[start for start, _ in find_word_spans(text)] for text in (src, mt)]
    word_counts = len(word_starts[0]), len(word_starts[1])
    # A cut is the index of a window's first word in the source and in the MT.
    cuts = [(0, 0)]
    for src_offset, mt_offset in _align_sentences(src, mt):
        cut = bisect_left(word_starts[0], src_offset), bisect_left(word_starts[1], mt_offset)
        if all(cuts[-1][side] + min_words <= cut[side] <= word_counts[side] - min_words for side in (0, 1)):
            cuts.append(cut)
    cuts = [cut for start, end in pairwise([*cuts, word_counts]) for cut in _split_evenly(start, end, max_words)]
    src_offsets, mt_offsets = (
        [0, *(starts[cut[side]] if cut[side] < len(starts) else len(text) for cut in cuts[1:]), len(text)]
        for side, (text, starts) in enumerate(zip((src, mt), word_starts, strict=True))
    )
    return list(map(Window, pairwise(src_offsets), pairwise(mt_offsets), strict=True))


def _split_evenly(start: tuple[int, int], end: tuple[int, int], max_words: int) -> list[tuple[int, int]]:
    """Return the cuts that divide the words from `start` to `end` into equal parts of at most `max_words` a side."""
    src_count, mt_count = end[0] - start[0], end[1] - start[1]
    part_count = max(1, math.ceil(max(src_count, mt_count) / max_words))
    return [
        (start[0] + part * src_count // part_count, start[1] + part * mt_count // part_count)
        for part in range(part_count)
    ]


def _find_sentence_offsets(text: str) -> np.ndarray:
    """Return the start of each sentence or list item in `text`, followed by the length of `text`."""
    prose, offsets = blank_codes(text), [0]
    for match in _SENTENCE_END.finditer(prose):
        # Blanked codes match as whitespace, but a code after a sentence's end belongs to the next sentence.
        offset = match.start() + len(match[0].rstrip())
        is_continued = prose[match.end() : match.end() + 1] in ".!?…;:»"  # also true at the end of the text
        if not is_continued and offset - offsets[-1] >= _MIN_SENTENCE_CHARACTERS:
            offsets.append(offset)
    return np.array([*offsets, len(text)])


def _extract_anchors(sentence: str) -> list[str]:
    """Return the numbers of `sentence` and the unaccented prefixes of its longer words."""
    return [
        word if word[0].isdigit() else word[:_ANCHOR_PREFIX_LENGTH]
        for word in split_words(unicodedata.normalize("NFD", sentence).encode("ascii", "ignore").decode())
        if word[0].isdigit() or len(word) >= _ANCHOR_PREFIX_LENGTH
    ]


def _count_anchors(texts: tuple[str, str], offsets: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
    """Return, for each side, [offsets, buckets]: the hashed counts of the shared anchors before each offset."""
    anchors = [
        [_extract_anchors(text[start:end]) for start, end in pairwise(side_offsets)]
        for text, side_offsets in zip(texts, offsets, strict=True)
    ]
    src_totals, mt_totals = (Counter(anchor for sentence in side for anchor in sentence) for side in anchors)
    buckets = {
        anchor: zlib.crc32(anchor.encode()) % _ANCHOR_BUCKET_COUNT
        for anchor, total in src_totals.items()
        if 0.6 * total <= mt_totals[anchor] <= total / 0.6
    }
    counts = [np.zeros((len(side_offsets), _ANCHOR_BUCKET_COUNT), np.int32) for side_offsets in offsets]
    for side_counts, side in zip(counts, anchors, strict=True):
        for index, sentence in enumerate(side, 1):
            for anchor in sentence:
                if anchor in buckets:
                    side_counts[index, buckets[anchor]] += 1
    return [side_counts.cumsum(0, np.int32) for side_counts in counts]


def _align_sentences(src: str, mt: str) -> list[tuple[int, int]]:
    """Return the pairs of character offsets at which a sentence starts on both sides, in order.

    This is a dynamic program with a row for each source offset and a band of columns for the MT offsets.
    """
    src_offsets, mt_offsets = offsets = _find_sentence_offsets(src), _find_sentence_offsets(mt)
    if min(len(src_offsets), len(mt_offsets)) <= 2:
        return []
    src_anchors, mt_anchors = _count_anchors((src, mt), offsets)
    mt_lengths = mt_offsets * len(src) / len(mt)  # cumulative, in source characters
    diagonal = np.searchsorted(mt_lengths, src_offsets).clip(max=len(mt_offsets) - 1)
    # Each band reaches the next row's diagonal, so that the bands overlap however unequal the sentences are.
    lows = (diagonal - _BAND_RADIUS).clip(min=0)
    highs = (np.append(diagonal[1:], diagonal[-1]) + _BAND_RADIUS + 1).clip(max=len(mt_offsets))
    insertion_costs = (
        np.arange(len(mt_offsets)) * _UNALIGNED_COST
        + mt_lengths * _UNALIGNED_COST_PER_CHARACTER
        + mt_anchors.sum(1) * _ANCHOR_MISMATCH_COST
    )
    src_steps, mt_steps = np.array(list(_STEP_COSTS)).T[:, :, None]
    prior_costs = np.array(list(_STEP_COSTS.values()))[:, None]
    ring_size = src_steps.max() + 1
    totals = np.full((ring_size, len(mt_offsets)), np.inf)  # the last rows' least costs, at `row % ring_size`
    totals[0, : highs[0]] = insertion_costs[: highs[0]]
    backpointers = []
    for row in range(1, len(src_offsets)):
        columns = np.arange(lows[row], highs[row])
        from_rows, from_columns = (row - src_steps).clip(min=0), (columns - mt_steps).clip(min=0)  # [steps, columns]
        src_length, mt_length = (
            src_offsets[row] - src_offsets[from_rows],
            mt_lengths[columns] - mt_lengths[from_columns],
        )
        length_costs = (src_length - mt_length) ** 2 / (_LENGTH_VARIANCE * (src_length + mt_length + 1))
        surplus = (src_anchors[row] - src_anchors[from_rows]) - (mt_anchors[columns] - mt_anchors[from_columns])
        costs = (
            totals[from_rows % ring_size, from_columns]
            + prior_costs
            + np.where(mt_steps, length_costs, src_length * _UNALIGNED_COST_PER_CHARACTER)
            + np.abs(surplus).sum(2) * _ANCHOR_MISMATCH_COST
        )
        costs[(row < src_steps) | (columns < mt_steps)] = np.inf
        # A step may be followed by any number of MT sentences without a source.
        relative_costs = costs.min(0) - insertion_costs[columns]
        least_costs = np.minimum.accumulate(relative_costs)
        step_ends = np.maximum.accumulate(np.where(relative_costs == least_costs, columns, 0))
        backpointers.append((step_ends, costs.argmin(0)))
        if row >= ring_size:
            totals[row % ring_size, lows[row - ring_size] : highs[row - ring_size]] = np.inf
        totals[row % ring_size, columns] = least_costs + insertion_costs[columns]
    path, row, column = [], len(src_offsets) - 1, len(mt_offsets) - 1
    while row:
        step_ends, steps = backpointers[row - 1]
        column = step_ends[column - lows[row]]
        path.append((int(src_offsets[row]), int(mt_offsets[column])))
        step = steps[column - lows[row]]
        row, column = row - src_steps[step, 0], column - mt_steps[step, 0]
    return path[::-1]
