"""Counts, samples and association measures of a memory's phrases, shared by the evidence and the checks.

Nothing is tabulated by pair of phrases. A few entries that contain a phrase are sampled from the concordance, and
their other sides are read. Entries that `hidden` names are neither counted nor sampled, so the leak rule holds.
"""

from typing import NamedTuple

import numpy as np

from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance
from qe_data.memory.pair_index import Entries, is_visible
from qe_data.memory.phrase_index import MonolingualIndex, find_phrase_ranges
from qe_data.runtime.compiling import register_subroutine
from qe_data.text.similarity import prefetch_segment

MAX_EXACT_COUNT = 512  # larger counts are rounded too coarsely for a hidden entry to show


class Phrases(NamedTuple):
    """[start, length - 1]: each phrase's range in the concordance, and its visible count."""

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray


@register_subroutine(forceinline=True)
def get_entry_words(side: Concordance, entry: int) -> np.ndarray:
    return side.ids[side.starts[entry] : side.starts[entry + 1]]


@register_subroutine(forceinline=True)
def prefetch_entries(side: Concordance, sample: np.ndarray) -> None:
    for entry in sample:
        prefetch_segment(side.ids, side.starts[entry], side.starts[entry + 1])


@register_subroutine(forceinline=True)
def _count_visible(owners: np.ndarray, low: int, high: int, entries: Entries, hidden: np.ndarray) -> int:
    keys, docs, count = entries.keys, entries.docs, high - low
    for index in range(low, high if hidden[0] else low):
        count -= not is_visible(keys, docs, owners[index], hidden)
    return count


@register_subroutine(forceinline=True)
def count_visible_occurrences(owners: np.ndarray, low: int, high: int, entries: Entries, hidden: np.ndarray) -> float:
    """Return how many of `owners[low:high]` are visible. Above `MAX_EXACT_COUNT`, return all in steps of 19%."""
    if high - low > MAX_EXACT_COUNT:
        return 2 ** (np.round(4 * np.log2(float(high - low))) / 4)
    return float(_count_visible(owners, low, high, entries, hidden))


@register_subroutine
def find_phrases(words: np.ndarray, index: MonolingualIndex, entries: Entries, hidden: np.ndarray) -> Phrases:
    """Look up every phrase of `words` of up to `MAX_PHRASE_LENGTH` words."""
    lows, highs = find_phrase_ranges(words, index)
    owners, counts = index.concordance.owners, np.empty(lows.shape)
    for start in range(len(words)):
        for offset in range(MAX_PHRASE_LENGTH):
            low, high = lows[start, offset], highs[start, offset]
            counts[start, offset] = count_visible_occurrences(owners, low, high, entries, hidden)
    return Phrases(lows, highs, counts)


@register_subroutine
def sample_visible_entries(owners: np.ndarray, entries: Entries, hidden: np.ndarray, sample: np.ndarray) -> int:
    """Fill `sample` with visible entries that are evenly spread over `owners`, and return how many."""
    keys, docs, hides_entries = entries.keys, entries.docs, hidden[0] != 0
    if hides_entries and len(owners) <= MAX_EXACT_COUNT:
        visible, count = np.empty(len(owners), np.uint32), 0
        for owner in owners:
            visible[count] = owner
            count += is_visible(keys, docs, owner, hidden)
        owners, hides_entries = visible[:count], False
    stratum_count, count, start = min(len(sample), len(owners)), 0, 0
    for stratum in range(stratum_count):
        end = np.int64(np.uint64((stratum + 1) * len(owners)) // np.uint64(stratum_count))
        while hides_entries and start < end and not is_visible(keys, docs, owners[start], hidden):
            start += 1
        if start < end:
            sample[count], count = owners[start], count + 1
        start = end  # type: ignore[assignment]
    distinct_count = min(count, 1)
    for index in range(1, count):
        sample[distinct_count] = sample[index]
        distinct_count += sample[distinct_count] != sample[distinct_count - 1]
    return distinct_count


@register_subroutine(forceinline=True)
def contains_word(words: np.ndarray, candidate: int) -> bool:
    count = np.uint32(0)
    for index in range(len(words)):  # without a branch, so that it is vectorised
        count = np.uint32(count + (words[index] == candidate))
    return count > 0  # type: ignore[return-value]


@register_subroutine(forceinline=True)
def contains_any(words: np.ndarray, candidates: np.ndarray) -> bool:
    index = 0
    while index < len(candidates) and not contains_word(words, candidates[index]):
        index += 1
    return index < len(candidates)


@register_subroutine
def count_entries_containing(sample: np.ndarray, side: Concordance, candidates: np.ndarray) -> int:
    """Return how many entries of `sample` have any of the words `candidates` on `side`."""
    prefetch_entries(side, sample)
    count = 0
    for entry in sample:
        count += contains_any(get_entry_words(side, entry), candidates)
    return count


@register_subroutine(forceinline=True)
def estimate_dice(share: float, count: float, other_count: float, smoothing: float) -> float:
    """Return the Dice coefficient of two phrases with these counts, where `share` of the first's entries have both."""
    return 2 * share * count / (count + other_count + smoothing)
