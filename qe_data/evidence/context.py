"""Context evidence: how entries translate each word where they share the words around it.

The best matches of a long source seldom cover all of it. So they are joined by entries that hold each of its longest
known phrases, and an entry's weight for a word grows with how much it shares near that word's counterpart.
"""

import numpy as np

from qe_data.evidence.corpus import MAX_PHRASE_RATE
from qe_data.evidence.names import WORD
from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance
from qe_data.memory.pair_index import Entries
from qe_data.memory.phrase_statistics import Phrases, sample_visible_entries
from qe_data.runtime.compiling import register_subroutine
from qe_data.runtime.loops import copy_into, sort_distinct

_MIN_PHRASE_COUNT, _MIN_MAX_COUNT = 3, 8
_CONTEXT_RADIUS = 2  # words on either side


@register_subroutine
def find_supporting_entries(
    matches: np.ndarray, phrases: Phrases, side: Concordance, entries: Entries, hidden: np.ndarray, sample_size: int
) -> np.ndarray:
    """Return `matches`, followed by other visible entries that contain the source's longest phrases."""
    sample, count = np.empty(len(phrases.counts) * MAX_PHRASE_LENGTH * sample_size, np.int64), 0
    for start, counts in enumerate(phrases.counts):
        for offset in range(MAX_PHRASE_LENGTH):
            is_longest = offset == MAX_PHRASE_LENGTH - 1 or counts[offset + 1] < _MIN_PHRASE_COUNT
            if is_longest and 0 < counts[offset] < max(_MIN_MAX_COUNT, MAX_PHRASE_RATE * len(entries.keys)):
                owners = side.owners[phrases.lows[start, offset] : phrases.highs[start, offset]]
                count += sample_visible_entries(owners, entries, hidden, sample[count : count + sample_size])
    supporting_entries, size = np.empty(len(matches) + count, np.int64), len(matches)
    copy_into(supporting_entries, matches)
    for entry in sort_distinct(sample[:count]):
        supporting_entries[size], is_new = entry, True
        for match in matches:
            is_new &= entry != match
        size += is_new
    return supporting_entries[:size]


@register_subroutine
def weigh_entries(
    longest: np.ndarray, phrases: Phrases, side: Concordance, supporting_entries: np.ndarray
) -> np.ndarray:
    """Return each entry's weight, by how much of the source it shares. Rare words count for more."""
    rarity, weights, total_rarity = np.empty(len(phrases.counts)), np.empty(len(supporting_entries)), 1e-6
    for index in range(len(rarity)):
        rarity[index] = np.log(len(side.starts) / (phrases.counts[index, 0] + 1) + 1)
        total_rarity += 3 * rarity[index]
    for row, entry in enumerate(supporting_entries):
        shared = 0.0
        for index in range(len(rarity)):
            shared += rarity[index] * min(longest[index, row], 3)
        fit = min(1.0, len(rarity) / max(side.starts[entry + 1] - side.starts[entry], 1))
        weights[row] = np.exp(4 * shared / total_rarity * np.sqrt(fit))
    return weights


@register_subroutine(fastmath=True)
def describe_context(
    out: np.ndarray, longest: np.ndarray, other_longest: np.ndarray, aligned: np.ndarray, weights: np.ndarray
) -> None:
    """Fill in the context features of `out`.

    `longest` and `other_longest` are [words, entries]: the longest shared phrase around each word of each side.
    """
    length, overlaps = len(other_longest), np.empty(len(weights), np.uint8)
    tallies = np.empty((MAX_PHRASE_LENGTH * (2 * _CONTEXT_RADIUS + 1) + 1, MAX_PHRASE_LENGTH + 1))
    for index in range(len(out) if length else 0):
        centre = aligned[index] if aligned[index] >= 0 else int((index + 0.5) * length / len(out))
        low, high = max(0, centre - _CONTEXT_RADIUS), min(length, centre + _CONTEXT_RADIUS + 1)
        # The entries' weight, by how much they share near the counterpart and then by how much of this word's phrase.
        tally, max_length = tallies[: MAX_PHRASE_LENGTH * (high - low) + 1], np.uint8(0)
        tally.fill(0)
        overlaps.fill(0)
        for other in range(low, high):
            for entry in range(len(weights)):
                overlaps[entry] += other_longest[other, entry]
        for entry in range(len(weights)):
            tally[overlaps[entry], longest[index, entry]] += weights[entry] * (other_longest[centre, entry] > 0)
            max_length = max(max_length, longest[index, entry])
        out[index, WORD.context_longest] = max_length
        for first, sharpness in ((WORD.context_broad_word, 1.2), (WORD.context_sharp_word, 2.5)):
            shares, total, weight, growth = (
                out[index, first : first + MAX_PHRASE_LENGTH - 1],
                0.3,
                1.0,
                np.exp(sharpness / (high - low)),
            )
            for overlap in range(len(tally)):
                weight_sum = 0.0
                for size in range(MAX_PHRASE_LENGTH, -1, -1):
                    weight_sum += weight * tally[overlap, size]
                    if 0 < size < MAX_PHRASE_LENGTH:
                        shares[size - 1] += weight_sum
                if weight_sum:
                    out[index, WORD.context_nearness] = overlap / (high - low)
                total, weight = total + weight_sum, weight * growth
            for size in range(len(shares)):
                shares[size] /= total
            out[index, first + len(shares)] = np.log(total)
