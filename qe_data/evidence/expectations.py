"""The words that a side's phrases lead one to expect on the other side, whether it has them or not.

This counts every word of every sampled entry, and so costs more than all other evidence together.
"""

from typing import NamedTuple

import numpy as np

from qe_data.evidence.corpus import PhraseSamples
from qe_data.memory.concordance import Concordance
from qe_data.memory.phrase_statistics import prefetch_entries
from qe_data.runtime.compiling import register_subroutine
from qe_data.text.similarity import find_slot
from qe_data.text.words import MAX_SCORED_WORDS

_SLOT_COUNT = 1 << 13
_PRIOR_ENTRY_COUNT = 20


class Expectations(NamedTuple):
    strengths: np.ndarray  # [words, 4] how strongly each predicts a present or missing word: alone, in a phrase
    totals: np.ndarray  # the summed strength of all predicted words that are missing, and that are present


@register_subroutine
def find_expectations(
    samples: PhraseSamples, length: int, words: np.ndarray, side: Concordance, is_enabled: bool
) -> Expectations:
    """Return what `samples`, of a segment of `length` words, lead one to expect in `words`, which are on `side`."""
    expectations = Expectations(np.zeros((length, 4)), np.zeros(2))
    if not is_enabled:
        return expectations
    keys, is_present = np.zeros(_SLOT_COUNT, np.uint32), np.zeros(_SLOT_COUNT, np.bool_)
    for word in words:
        slot = find_slot(keys, word)
        keys[slot], is_present[slot] = word, True
    # For each word: the entries with it in this sample and in all samples, and the number of the last such entry.
    tallies = np.zeros((3, _SLOT_COUNT), np.uint16)
    sample_counts, total_counts, last_entries = tallies[0], tallies[1], tallies[2]
    ids, starts, touched_slots, slot_count = side.ids, side.starts, np.empty(_SLOT_COUNT, np.uint32), len(words)
    usual_words = [(0, np.int64(0), 0.0) for _ in range(0)]  # phrase, slot and share of the sample
    for phrase in range(len(samples.starts)):
        first, end, touched_count = samples.bounds[phrase], samples.bounds[phrase + 1], 0
        prefetch_entries(side, samples.entries[first:end])
        for number in range(first + 1, end + 1):
            entry = samples.entries[number - 1]
            word_count = min(starts[entry + 1] - starts[entry], MAX_SCORED_WORDS)
            has_room = slot_count + word_count < _SLOT_COUNT * 3 // 4
            for position in range(starts[entry], starts[entry] + word_count):
                slot = find_slot(keys, ids[position])
                if has_room:
                    slot_count += keys[slot] == 0
                    keys[slot] = ids[position]
                is_first = (last_entries[slot] != number) & (keys[slot] != 0)
                touched_slots[touched_count] = slot
                touched_count += is_first & (sample_counts[slot] == 0)
                sample_counts[slot] += is_first
                last_entries[slot] = number
        for touched_slot in touched_slots[:touched_count]:
            if sample_counts[touched_slot] >= max(2, (end - first) // 4):
                usual_words.append((phrase, np.int64(touched_slot), sample_counts[touched_slot] / (end - first + 1.0)))
            total_counts[touched_slot] += sample_counts[touched_slot]
            sample_counts[touched_slot] = 0
    strongest, (strengths, totals) = np.zeros(_SLOT_COUNT, np.float32), expectations
    for phrase, usual_slot, share in usual_words:
        # A word that comes with every phrase, such as an article, is predicted by none of them.
        strength = share - total_counts[usual_slot] / (len(samples.entries) + _PRIOR_ENTRY_COUNT)
        start, offset = samples.starts[phrase], samples.offsets[phrase]
        column = 2 * (offset > 0) + (not is_present[usual_slot])
        for index in range(start, start + offset + 1):
            strengths[index, column] = max(strengths[index, column], strength)
        gain = max(strength, 0) ** 2 - strongest[usual_slot]
        if gain > 0:
            strongest[usual_slot] += gain
            totals[int(is_present[usual_slot])] += gain
    return expectations
