"""Corpus evidence: what the entries that contain each phrase of one side predict about the other side."""

from typing import NamedTuple

import numpy as np

from qe_data.evidence.overlap import find_phrase_masks, locate_bit
from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_statistics import MAX_EXACT_COUNT, Phrases, estimate_dice, sample_visible_entries
from qe_data.runtime.compiling import register_subroutine

MAX_PHRASE_RATE = 0.1  # occurrences per entry; a more frequent phrase predicts nothing
ORDER_COUNT = 3
_LOW_BITS = np.uint64(0x0101010101010101)  # of each byte


class PhraseSamples(NamedTuple):
    """The informative phrases of a segment. The sample of phrase i is `entries[bounds[i] : bounds[i + 1]]`."""

    starts: np.ndarray
    offsets: np.ndarray  # the length of each phrase, less 1
    bounds: np.ndarray
    entries: np.ndarray


class PhrasePredictions(NamedTuple):
    """What the phrases of one side say of the other side's."""

    # [measures, orders, other words], for the phrase that ends at each word: its best Dice coefficient, and its
    # probability given that phrase, given any phrase at most, and given those near its position, as a weighted sum.
    measures: np.ndarray
    aligned: np.ndarray  # [other words] this side's word that each is best associated with, or -1


@register_subroutine
def sample_phrases(
    phrases: Phrases, side: Concordance, entries: Entries, hidden: np.ndarray, sample_size: int
) -> PhraseSamples:
    """Sample up to `sample_size` entries for each word, each pair and each longest known phrase."""
    counts, max_count = phrases.counts, max(MAX_EXACT_COUNT, MAX_PHRASE_RATE * len(entries.keys))
    starts, offsets = np.empty(counts.size, np.int64), np.empty(counts.size, np.int64)
    bounds, sampled, count = np.zeros(counts.size + 1, np.int64), np.empty(counts.size * sample_size, np.int64), 0
    for start in range(len(counts) if sample_size else 0):
        for offset in range(MAX_PHRASE_LENGTH):
            if 0 < counts[start, offset] <= max_count and (offset != 2 or not counts[start, 3]):
                owners = side.owners[phrases.lows[start, offset] : phrases.highs[start, offset]]
                sample = sampled[bounds[count] : bounds[count] + sample_size]
                bounds[count + 1] = bounds[count] + sample_visible_entries(owners, entries, hidden, sample)
                starts[count], offsets[count], count = start, offset, count + 1
    return PhraseSamples(starts[:count], offsets[:count], bounds[: count + 1], sampled[: bounds[count]])


@register_subroutine(forceinline=True)
def _count_hits(masks: np.ndarray, first: int, end: int, byte_counts: np.ndarray, hit_counts: np.ndarray) -> None:
    """Write into `hit_counts` [orders, words] how many of the entries from `first` to `end` have each phrase.

    Eight bits are counted at once, each in one byte of a sum. So a sample has at most 255 entries.
    """
    for order in range(ORDER_COUNT):
        for window in range(len(masks)):
            for shift in range(8):
                total = np.uint64(0)
                for row in range(np.uint64(first), np.uint64(end)):
                    total += masks[window, order, row] >> np.uint64(shift) & _LOW_BITS
                byte_counts[window, shift] = total
        for index in range(hit_counts.shape[1]):
            window, bit = locate_bit(index)
            hit_counts[order, index] = byte_counts[window, bit & np.uint64(7)] >> (bit & np.uint64(56)) & np.uint64(255)


@register_subroutine
def predict_other_side(
    samples: PhraseSamples, counts: np.ndarray, words: np.ndarray, other_counts: np.ndarray, other_side: Concordance,
    averages_local_chance: bool,
) -> PhrasePredictions:  # fmt: skip
    """Return what `samples` predict about `words`. The counts are those of each side's `Phrases`."""
    length, masks = len(words), find_phrase_masks(words, other_side, samples.entries)
    measures, aligned = np.zeros((4, ORDER_COUNT, length)), np.full(length, -1)
    hit_counts, ending_counts = np.empty((ORDER_COUNT, length)), np.zeros((ORDER_COUNT, length))
    for order in range(ORDER_COUNT):
        for index in range(order, length):
            ending_counts[order, index] = other_counts[index - order, order]
    byte_counts, scratch = np.empty((len(masks), 8), np.uint64), np.zeros((5, length))
    nearness, weights, total_weights, dices, alignments = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    slope, decay = len(counts) / max(length, 1), 1 / (1.5 + len(counts) / 15)
    for phrase, start in enumerate(samples.starts):
        first, end, offset = samples.bounds[phrase], samples.bounds[phrase + 1], samples.offsets[phrase]
        _count_hits(masks, first, end, byte_counts, hit_counts)
        count, sample_count = counts[start, offset], end - first
        for index in range(length):  # these loops have no branches, so that they are vectorised
            nearness[index] = 1 / (1 + ((start + (offset + 1) / 2 - (index + 0.5) * slope) * decay) ** 2)
            weights[index] = (nearness[index] * (offset + 1)) ** 2 * sample_count / (sample_count + 2)
            total_weights[index] += weights[index]
        for order in range(ORDER_COUNT - 1, -1, -1):
            for index in range(length):
                hit_counts[order, index] /= sample_count + 0.5
                dices[index] = estimate_dice(hit_counts[order, index], count, ending_counts[order, index], 1.0)
            for index in range(length):
                share, dice, association = hit_counts[order, index], min(1.0, dices[index]), measures[0, order, index]
                measures[0, order, index] = dice if dice > association else association
                measures[1, order, index] = share if dice > association else measures[1, order, index]
                measures[2, order, index] = max(measures[2, order, index], share)
                measures[3, order, index] += weights[index] * share
        for index in range(0 if offset else length):
            alignment = min(1.0, dices[index]) * (1 + nearness[index])
            aligned[index] = start if alignment > alignments[index] else aligned[index]
            alignments[index] = max(alignments[index], alignment)
    for index in range(length if averages_local_chance else 0):
        for order in range(ORDER_COUNT):
            measures[3, order, index] /= total_weights[index] + 0.1
    return PhrasePredictions(measures, aligned)
