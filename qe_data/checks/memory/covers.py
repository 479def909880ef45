"""The cover of a word: the few words of the other language that account for its translations in the memory.

Up to 64 entries that contain the word are sampled. The word on their other side that is best associated with it comes
first, and each further one must occur in entries that the earlier ones lack. So "Finance" gets "Finances" and not
"ministre".
"""

from typing import NamedTuple

import numpy as np

from qe_data.evidence.overlap import find_phrase_masks, locate_bit
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_index import MonolingualIndex, find_vocabulary_index, find_word_range
from qe_data.memory.phrase_statistics import (
    count_entries_containing,
    estimate_dice,
    get_entry_words,
    prefetch_entries,
    sample_visible_entries,
)
from qe_data.runtime.compiling import register_subroutine
from qe_data.runtime.forking import allocate_shared
from qe_data.runtime.loops import copy_into
from qe_data.text.similarity import find_slot

COVER_SIZE = 8
FUNCTION_WORD = -1  # the sample size of a word that is too frequent to have a cover
_COVER_SAMPLE_SIZE, _PHRASE_SAMPLE_SIZE, _ASSOCIATION_SAMPLE_SIZE = 64, 24, 48
_MAX_ENTRY_WORDS, _MAX_SLOT_COUNT = 90, 8192
_MAX_CONTENT_WORD_RATE = 0.12  # occurrences per entry
_MIN_ASSOCIATION = 0.08


class Covers(NamedTuple):
    """A row for each word."""

    words: np.ndarray  # [words, COVER_SIZE], padded with 0
    sample_counts: np.ndarray  # entries sampled: 0 for an unknown word, or `FUNCTION_WORD`
    miss_counts: np.ndarray  # sampled entries that contain none of `words`
    associations: np.ndarray  # the Dice coefficient of the first of `words`
    collocates: np.ndarray  # a word that mostly accompanies the first, as "permis" in "titulaire de permis"; or 0
    collocate_surprises: np.ndarray


class CoverCache(NamedTuple):
    """A row for each word of one side's vocabulary. Threads and forks share it, as they can only write equal values."""

    covers: Covers
    is_filled: np.ndarray

    @classmethod
    def allocate(cls, index: MonolingualIndex) -> CoverCache:
        count = len(index.vocabulary)
        columns = (allocate_shared((count, *column.shape[1:]), column.dtype) for column in _allocate_covers(0))
        return cls(Covers(*columns), allocate_shared((count,), bool))


@register_subroutine(forceinline=True)
def compute_surprise(sample_count: int, miss_count: int) -> float:
    """Return the smoothed negative log probability of `miss_count` misses in `sample_count` entries."""
    return -np.log((miss_count + 2) / (sample_count + 3))


@register_subroutine(forceinline=True)
def _get_max_frequency(entries: Entries) -> float:
    return max(_MAX_CONTENT_WORD_RATE * len(entries.keys), 2.0 * _COVER_SAMPLE_SIZE)


@register_subroutine
def _allocate_covers(count: int) -> Covers:
    words, collocates = np.zeros((count, COVER_SIZE), np.uint32), np.zeros(count, np.uint32)
    sample_counts, miss_counts = np.zeros(count, np.int64), np.zeros(count, np.int64)
    return Covers(words, sample_counts, miss_counts, np.zeros(count), collocates, np.zeros(count))


@register_subroutine
def _copy_cover(target: Covers, target_row: int, source: Covers, source_row: int) -> None:
    copy_into(target.words[target_row], source.words[source_row])
    target.sample_counts[target_row] = source.sample_counts[source_row]
    target.miss_counts[target_row] = source.miss_counts[source_row]
    target.associations[target_row] = source.associations[source_row]
    target.collocates[target_row] = source.collocates[source_row]
    target.collocate_surprises[target_row] = source.collocate_surprises[source_row]


@register_subroutine
def _count_bits(mask: np.uint64) -> int:
    count = 0
    while mask:
        mask &= mask - np.uint64(1)
        count += 1
    return count


@register_subroutine
def _collect_candidates(sample: np.ndarray, other: MonolingualIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return the words on the other side of `sample`, and for each a mask of the entries that contain it."""
    prefetch_entries(other.concordance, sample)
    slot_count = min(_MAX_SLOT_COUNT, 256 << int(np.log2(len(sample) + 1)))
    keys, slot_masks = np.zeros(slot_count, np.uint32), np.zeros(slot_count, np.uint64)
    used_slots, count = np.empty(slot_count, np.int64), 0
    for bit, entry in enumerate(sample):
        for word in get_entry_words(other.concordance, entry)[:_MAX_ENTRY_WORDS]:
            slot = find_slot(keys, word)
            used_slots[count], count = slot, count + (keys[slot] == 0)
            keys[slot] = word
            slot_masks[slot] |= np.uint64(1) << np.uint64(bit)
    words, masks = np.empty(count, np.uint32), np.empty(count, np.uint64)
    for index in range(count):
        words[index], masks[index] = keys[used_slots[index]], slot_masks[used_slots[index]]
    return words, masks


@register_subroutine
def _compute_cover(
    word: int, side: MonolingualIndex, other: MonolingualIndex, entries: Entries, hidden: np.ndarray,
    covers: Covers, row: int,
) -> None:  # fmt: skip
    """Write the cover of `word` into `row` of `covers`."""
    low, high = find_word_range(side, word)
    max_frequency = _get_max_frequency(entries)
    if high - low > max_frequency:
        covers.sample_counts[row] = FUNCTION_WORD
        return
    sample = np.empty(_COVER_SAMPLE_SIZE, np.int64)
    sample_count = sample_visible_entries(side.concordance.owners[low:high], entries, hidden, sample)
    candidates, masks = _collect_candidates(sample[:sample_count], other)
    frequency = sample_count if high - low <= _COVER_SAMPLE_SIZE else high - low
    frequencies, count = np.empty(len(candidates)), 0
    for index in range(len(candidates)):  # a candidate that is in only one of several entries is dropped
        if sample_count < 4 or masks[index] & (masks[index] - np.uint64(1)):
            other_low, other_high = find_word_range(other, candidates[index])
            candidates[count], masks[count], frequencies[count] = (
                candidates[index],
                masks[index],
                other_high - other_low,
            )
            count += 1
    candidates, covered, miss_count = candidates[:count], np.uint64(0), sample_count
    for rank in range(COVER_SIZE):
        best_index, best_association = -1, _MIN_ASSOCIATION
        for index in range(len(candidates)):
            hit_count = _count_bits(masks[index] & ~covered)
            if hit_count and hit_count >= min(2, sample_count):
                # Dice among the uncovered entries. It is low for a candidate that also translates other words.
                share = hit_count / miss_count
                association = estimate_dice(share, frequency * miss_count / sample_count, frequencies[index], 0.0)
                if share >= 0.3 and share > 6 * frequencies[index] / len(entries.keys):
                    association = max(association, _MIN_ASSOCIATION * (1 + share))
                if association > best_association:
                    best_index, best_association = index, association
        if best_index < 0:
            break
        covers.words[row, rank] = candidates[best_index]
        if not rank:
            covers.associations[row] = min(1.0, best_association)
        covered |= masks[best_index]
        miss_count = sample_count - _count_bits(covered)
    covers.sample_counts[row], covers.miss_counts[row] = sample_count, miss_count
    for index in range(len(candidates)):
        is_eligible = frequencies[index] < max_frequency and candidates[index] != covers.words[row, 0]
        hit_count = _count_bits(masks[index]) if is_eligible else 0
        if hit_count > 0.6 * sample_count:
            association = estimate_dice(hit_count / sample_count, float(frequency), frequencies[index], 0.0)
            surprise = compute_surprise(sample_count, sample_count - hit_count)
            if association > 0.3 * covers.associations[row] and surprise > covers.collocate_surprises[row]:
                covers.collocates[row], covers.collocate_surprises[row] = candidates[index], surprise


@register_subroutine
def _is_sample_changed(word: int, side: MonolingualIndex, entries: Entries, hidden: np.ndarray) -> bool:
    low, high = find_word_range(side, word)
    if high - low > _get_max_frequency(entries):
        return False
    owners, samples = side.concordance.owners[low:high], np.zeros((2, _COVER_SAMPLE_SIZE), np.int64)
    count = sample_visible_entries(owners, entries, hidden, samples[0])
    is_changed = count != sample_visible_entries(owners, entries, np.zeros(3, np.uint64), samples[1])
    for index in range(count):
        is_changed |= samples[0, index] != samples[1, index]
    return is_changed


@register_subroutine
def find_covers(
    words: np.ndarray, side: MonolingualIndex, other: MonolingualIndex, entries: Entries, hidden: np.ndarray,
    cache: CoverCache,
) -> Covers:  # fmt: skip
    """Return the covers of `words`. `cache` serves the words whose samples `hidden` does not change."""
    covers = _allocate_covers(len(words))
    for index, word in enumerate(words):
        cache_row = find_vocabulary_index(side, word)
        if hidden[0] and _is_sample_changed(word, side, entries, hidden):
            cache_row = -1
        if cache_row >= 0 and cache.is_filled[cache_row]:
            _copy_cover(covers, index, cache.covers, cache_row)
            continue
        _compute_cover(word, side, other, entries, hidden, covers, index)
        if cache_row >= 0:
            _copy_cover(cache.covers, cache_row, covers, index)
            cache.is_filled[cache_row] = True
    return covers


@register_subroutine
def compute_phrase_surprise(
    owners: np.ndarray, cover: np.ndarray, other: MonolingualIndex, entries: Entries, hidden: np.ndarray
) -> float:
    """Return the surprise at a missing `cover` among the entries `owners` of a phrase, or NaN if they are too few.

    It is low in an idiom that the memory translates freely.
    """
    sample = np.empty(_PHRASE_SAMPLE_SIZE, np.int64)
    sample_count = sample_visible_entries(owners, entries, hidden, sample)
    miss_count = sample_count - count_entries_containing(sample[:sample_count], other.concordance, cover)
    if sample_count < 3 and not miss_count:
        return np.nan
    return -np.log((miss_count + 0.5) / (sample_count + 1))


@register_subroutine
def compute_associations(
    word: int, other_words: np.ndarray, side: MonolingualIndex, other: MonolingualIndex, entries: Entries,
    hidden: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the association of `word` with each of `other_words`, from 0 to 1, for translations that a cover lacks."""
    low, high = find_word_range(side, word)
    sample, associations = np.empty(_ASSOCIATION_SAMPLE_SIZE, np.int64), np.zeros(len(other_words))
    sample_count = sample_visible_entries(side.concordance.owners[low:high], entries, hidden, sample)
    masks = find_phrase_masks(other_words, other.concordance, sample[:sample_count])
    for index in range(len(other_words)):
        (window, bit), hit_count = locate_bit(index), 0
        for row in range(sample_count):
            hit_count += np.int64(masks[window, 0, row] >> bit & np.uint64(1))  # type: ignore[assignment]
        if hit_count:
            other_low, other_high = find_word_range(other, other_words[index])
            excess_share = max(0.0, hit_count / sample_count - 2 * (other_high - other_low) / len(entries.keys))
            dice = estimate_dice(excess_share, float(high - low), float(other_high - other_low), 0.0)
            associations[index] = np.sqrt(dice)
    return associations
