"""Finding the ranges of a segment's phrases in a concordance, through a cache that all users of a memory share.

The search, the familiarity test, the evidence and the checks all look up the same phrases. The first of them pays for
the binary searches, and frequent phrases stay cached from one batch to the next.
"""

from typing import NamedTuple

import numpy as np

from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance, find_upper_bound
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.forking import allocate_shared
from qe_data.runtime.intrinsics import prefetch

_MAX_CACHE_BITS = 18  # 10 MB for each language
_CACHE_WIDTH = MAX_PHRASE_LENGTH + 1
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class MonolingualIndex(NamedTuple):
    """One language of a memory. The range of `vocabulary[i]` in the concordance is `bounds[i]` to `bounds[i + 1]`."""

    concordance: Concordance
    vocabulary: np.ndarray
    bounds: np.ndarray
    bucket_starts: np.ndarray  # the first index in `vocabulary` for each of the equal intervals of 32-bit hashes
    # Direct-mapped. A slot has the packed ranges of the phrases that start at one word, then a checksum of those ranges
    # and the words. Threads and forks share it without a lock, as a torn slot fails its checksum.
    range_cache: np.ndarray

    @classmethod
    def build(cls, concordance: Concordance) -> MonolingualIndex:
        bounds = np.array(_find_word_bounds(concordance))
        vocabulary = concordance.ids[concordance.positions[bounds[:-1]]]
        bucket_count = len(vocabulary) + 1
        buckets = vocabulary.astype(np.int64) * bucket_count >> 32
        slot_count = 1 << min(_MAX_CACHE_BITS, len(concordance.ids).bit_length())
        cache = allocate_shared((slot_count * _CACHE_WIDTH,), np.uint64)
        return cls(concordance, vocabulary, bounds, np.searchsorted(buckets, np.arange(bucket_count + 1)), cache)


@compile_kernel
def _find_word_bounds(side: Concordance) -> list[int]:
    """Return where each word's range starts and the last one ends."""
    bounds, low = [0], 0
    while low < len(side.positions):
        low = find_upper_bound(side, low, len(side.positions), 0, side.ids[side.positions[low]])
        bounds.append(low)
    return bounds


@register_subroutine(forceinline=True)
def find_vocabulary_index(index: MonolingualIndex, word: int) -> int:
    """Return the index of `word` in `index.vocabulary`, or -1."""
    bucket = np.int64(word) * (len(index.bucket_starts) - 1) >> 32
    row, end = index.bucket_starts[bucket], index.bucket_starts[bucket + 1]
    while row < end and index.vocabulary[row] != word:
        row += 1
    return row if row < end else -1


@register_subroutine(forceinline=True)
def find_word_range(index: MonolingualIndex, word: int) -> tuple[int, int]:
    """Return the range of `word` in the concordance, which is empty for an unknown word."""
    row = find_vocabulary_index(index, word)
    return (index.bounds[row], index.bounds[row + 1]) if row >= 0 else (0, 0)


@register_subroutine(forceinline=True)
def _extend_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ value) * _HASH_MULTIPLIER + np.uint64(1)
    return state ^ (state >> np.uint64(32))


@register_subroutine
def _extend_ranges(
    side: Concordance, words: np.ndarray, starts: np.ndarray, offset: int, lows: np.ndarray, highs: np.ndarray
) -> None:
    """Fill in column `offset` of `lows` and `highs` for the phrases at `starts`, from the column before it.

    All binary searches advance in lockstep and without branches, so that their cache misses overlap.
    """
    ids, entry_starts, positions, owners = side
    # Each phrase has two searches: for its next word, and for the hash after that word.
    searches, search_count = np.empty((2 * len(starts), 5), np.int64), 0
    bounds = np.zeros(2 * len(words), np.int64)
    for start in starts:
        low, high = lows[start, offset - 1], highs[start, offset - 1]
        for is_upper in range(2 * (low < high and start + offset < len(words))):
            search = searches[search_count]
            search[0], search[1] = low, high - low
            search[2], search[3] = words[start + offset] + is_upper, 2 * start + is_upper
            search_count += 1
    while search_count:
        for row in range(search_count):
            middle = searches[row, 0] + (searches[row, 1] >> 1)
            searches[row, 4] = positions[middle] + offset
            prefetch(ids, searches[row, 4])
            prefetch(entry_starts, owners[middle] + 1)
        remaining_count = 0
        for row in range(search_count):
            low, size, word, target = searches[row, 0], searches[row, 1], searches[row, 2], searches[row, 3]
            half, position = size >> 1, searches[row, 4]
            is_past_end = position >= entry_starts[owners[low + half] + 1]
            is_before = is_past_end | (ids[min(position, len(ids) - 1)] < word)
            low, size = low + is_before * (half + 1), half - (is_before & ~size & 1)
            prefetch(positions, low + (size >> 1))
            prefetch(owners, low + (size >> 1))
            bounds[target] = searches[remaining_count, 0] = low
            searches[remaining_count, 1], searches[remaining_count, 2] = size, word
            searches[remaining_count, 3] = target
            remaining_count += size > 0
        search_count = remaining_count
    for start in starts:
        lows[start, offset], highs[start, offset] = bounds[2 * start], bounds[2 * start + 1]


@register_subroutine
def find_phrase_ranges(words: np.ndarray, index: MonolingualIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return the lows and highs in the concordance of the phrases of `words`, as [start, length - 1].

    A phrase that would run past the end of `words` has an empty range.
    """
    cache, shift = index.range_cache, np.uint64(32)
    lows, highs = (
        np.empty((len(words), MAX_PHRASE_LENGTH), np.int64),
        np.empty((len(words), MAX_PHRASE_LENGTH), np.int64),
    )
    keys, slots = np.empty(len(words), np.uint64), np.empty(len(words), np.int64)
    for start in range(len(words)):
        key = np.uint64(0)
        for position in range(start, min(start + MAX_PHRASE_LENGTH, len(words))):
            key = _extend_hash(key, np.uint64(words[position]))
        keys[start], slots[start] = key, (np.int64(key) & (len(cache) // _CACHE_WIDTH - 1)) * _CACHE_WIDTH
        prefetch(cache, slots[start])
        prefetch(cache, slots[start] + MAX_PHRASE_LENGTH)
    missed_starts, miss_count = np.empty(len(words), np.int64), 0
    for start in range(len(words)):
        checksum = keys[start]
        for offset in range(MAX_PHRASE_LENGTH):
            packed = cache[slots[start] + offset]
            lows[start, offset], highs[start, offset] = packed >> shift, packed & np.uint64(0xFFFFFFFF)
            checksum = _extend_hash(checksum, packed)
        if checksum != cache[slots[start] + MAX_PHRASE_LENGTH]:
            lows[start, 0], highs[start, 0] = find_word_range(index, words[start])
            missed_starts[miss_count], miss_count = start, miss_count + 1
    for offset in range(1, MAX_PHRASE_LENGTH if miss_count else 0):
        _extend_ranges(index.concordance, words, missed_starts[:miss_count], offset, lows, highs)
    for start in missed_starts[:miss_count]:
        checksum = keys[start]
        for offset in range(MAX_PHRASE_LENGTH):
            packed = np.uint64(lows[start, offset]) << shift | np.uint64(highs[start, offset])
            cache[slots[start] + offset], checksum = packed, _extend_hash(checksum, packed)
        cache[slots[start] + MAX_PHRASE_LENGTH] = checksum
    return lows, highs
