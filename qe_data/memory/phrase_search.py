"""Candidates for a source's best matches, from the entries that share its phrases."""

import numpy as np

from qe_data.memory.concordance import MAX_PHRASE_LENGTH
from qe_data.memory.phrase_index import MonolingualIndex, find_phrase_ranges
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.text.hashed_words import Words
from qe_data.text.similarity import compiled_similarities, find_slot

_SCORE_LEVELS = 256
_HASH_MULTIPLIER = 0x9E3779B1  # odd, so that distinct entries get distinct 32-bit keys
_READS_PER_CANDIDATE, _REFERENCE_ENTRY_COUNT = 24, 200_000  # in a larger memory, reads grow with its square root


@register_subroutine
def _select_phrases(lows: np.ndarray, highs: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each start, the offset of the phrase to read and how many of its occurrences to read.

    That is the shortest phrase with at most some count, which is raised until the total reaches `budget`.
    """
    offsets, read_counts = np.empty(len(lows), np.int64), np.empty(len(lows), np.int64)
    max_count, total, is_complete = 4, 0, False
    while total < budget and not is_complete:
        max_count, total, is_complete = max_count * 3 // 2, 0, True
        for start in range(len(lows)):
            offset = 0
            for length in range(MAX_PHRASE_LENGTH):
                offset += highs[start, length] - lows[start, length] > max_count
            offsets[start], is_complete = offset, is_complete and not offset
            read_counts[start] = highs[start, offset] - lows[start, offset] if offset < MAX_PHRASE_LENGTH else 0
            total += read_counts[start]
    while total > max(2 * budget, len(lows)):
        max_count, total = max(1, max_count * 2 // 3), 0
        for start in range(len(lows)):
            read_counts[start] = min(read_counts[start], max_count)
            total += read_counts[start]
    return offsets, read_counts


@register_subroutine
def _collect_votes(query: np.ndarray, index: MonolingualIndex, budget: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the entries that contain selected phrases of `query`, their votes, and the most that one could get.

    At each word of `query`, an entry gets the length of the phrase that it shares from there on.
    """
    lows, highs = find_phrase_ranges(query, index)
    offsets, read_counts = _select_phrases(lows, highs, budget)
    owners, capacity, slot_count = index.concordance.owners, 1, 16
    for start in range(len(query)):
        capacity += read_counts[start]
    while slot_count < 3 * capacity:
        slot_count *= 2
    keys, rows = np.zeros(slot_count, np.uint32), np.zeros(slot_count, np.uint32)
    entries, votes, last_starts = np.empty(capacity, np.uint32), np.zeros(capacity, np.int32), np.full(capacity, -1)
    count = max_votes = 0
    for start, read_count in enumerate(read_counts):
        if not read_count:
            continue
        offset = offsets[start]
        first, end = lows[start, offset], highs[start, offset]
        for length in range(MAX_PHRASE_LENGTH):  # the ranges are nested, and the part that is read has the innermost
            if lows[start, length] < highs[start, length]:
                first, max_votes = max(first, min(lows[start, length], end - read_count)), max_votes + 1
        for position in range(first, first + read_count):
            entry = owners[np.uint64(position)]
            key = np.uint32((entry + 1) * _HASH_MULTIPLIER & 0xFFFFFFFF)
            slot = find_slot(keys, key)
            is_new = keys[slot] == 0
            row = np.uint64(rows[slot] + is_new * count)
            keys[slot], rows[slot], entries[row], count = key, row, entry, count + is_new
            vote = 1
            for length in range(1, MAX_PHRASE_LENGTH):
                vote += (lows[start, length] <= position) & (position < highs[start, length])
            votes[row] += vote * (last_starts[row] != start)
            last_starts[row] = start
    return entries[:count], votes, max_votes


@compile_kernel
def _rank_by_votes(sources: Words, rows: np.ndarray, index: MonolingualIndex, budget: int, count: int) -> np.ndarray:
    starts, candidates = index.concordance.starts, np.full((len(rows), count), -1)
    for row_index, row in enumerate(rows):
        query = sources.ids[sources.starts[row] : sources.starts[row + 1]]
        entries, votes, max_votes = _collect_votes(query, index, budget)
        levels, level_ends = np.empty(len(entries), np.uint32), np.zeros(_SCORE_LEVELS + 2, np.int64)
        for position, entry in enumerate(entries):
            longer_length = max(starts[entry + 1] - starts[entry], len(query))
            share = votes[position] * len(query) / (max_votes * longer_length)
            levels[position] = _SCORE_LEVELS - int(share * _SCORE_LEVELS)
            level_ends[levels[position] + 1] += 1
        for level in range(_SCORE_LEVELS):  # a counting sort
            level_ends[level + 1] += level_ends[level]
        for position, entry_level in enumerate(levels):
            if level_ends[entry_level] < count:
                candidates[row_index, level_ends[entry_level]] = entries[position]
                level_ends[entry_level] += 1
    return candidates


def find_candidates(sources: Words, rows: np.ndarray, index: MonolingualIndex, count: int) -> np.ndarray:
    """Return [rows, count]: the entries that are likeliest to match these `rows` of `sources`, padded with -1."""
    growth = max(1.0, len(index.concordance.starts) / _REFERENCE_ENTRY_COUNT) ** 0.5
    return _rank_by_votes(sources, rows, index, int(_READS_PER_CANDIDATE * count * growth), count)


# A phrase occurs in proportion to the size of the memory, so a share of it is compared with the source.
_COMPARED_SHARE, _MIN_COMPARED_COUNT = 0.0002, 500
_READ_PER_COMPARED = 25  # most occurrences are in entries of another length
_MIN_LENGTH_RATIO = 0.7  # a match is never more similar than the ratio of the two lengths


def find_entries_by_rare_phrases(query: np.ndarray, index: MonolingualIndex, count: int) -> np.ndarray:
    """Return the `count` entries most similar to `query` among those that share its rarest phrases.

    They supplement a vector search that looks at only some of its inverted lists.
    """
    side = index.concordance
    max_count = max(_MIN_COMPARED_COUNT, int(_COMPARED_SHARE * len(side.starts)))
    entries = np.unique(_find_entries_sharing_phrases(query, index, max_count))
    return entries[np.argsort(-compiled_similarities(query, side.ids, side.starts, entries), kind="stable")[:count]]


@compile_kernel
def _find_entries_sharing_phrases(query: np.ndarray, index: MonolingualIndex, max_count: int) -> np.ndarray:
    """Return up to `max_count` entries of about the length of `query` that share its rarest phrases, with repeats."""
    lows, highs = find_phrase_ranges(query, index)
    side, lows, highs = index.concordance, lows.ravel(), highs.ravel()
    entries, count, read_count = np.empty(max_count, np.int64), 0, 0
    for phrase in np.argsort(highs - lows, kind="mergesort"):
        for entry in side.owners[lows[phrase] : highs[phrase]]:
            if count == max_count or read_count == max_count * _READ_PER_COMPARED:
                return entries[:count]
            read_count += 1
            length = side.starts[entry + 1] - side.starts[entry]
            if min(length, len(query)) >= _MIN_LENGTH_RATIO * max(length, len(query)):
                entries[count] = entry
                count += 1
    return entries[:count]
