"""Finding the phrases of a segment that an entry contains. All evidence is built on this comparison."""

import numpy as np

from qe_data.memory.concordance import MAX_PHRASE_LENGTH, Concordance
from qe_data.runtime.compiling import register_subroutine
from qe_data.text.similarity import find_slot, prefetch_segment
from qe_data.text.words import MAX_SCORED_WORDS

_SLOT_COUNT = 1024
_LEAD = MAX_PHRASE_LENGTH - 1
_WINDOW = 64 - _LEAD  # words that one 64-bit mask covers, after the few that lead into them
_PREFETCH_DISTANCE = 8  # entries


@register_subroutine(forceinline=True)
def locate_bit(index: int) -> tuple[int, np.uint64]:
    """Return the window of the word at `index`, and its bit in the masks of that window."""
    return index // _WINDOW, np.uint64(index % _WINDOW + _LEAD)


@register_subroutine
def find_phrase_masks(words: np.ndarray, side: Concordance, entries: np.ndarray) -> np.ndarray:
    """Return [windows, length - 1, entries]: a bit for each of `words` that ends a phrase which the entry contains."""
    ids, starts, one = side.ids, side.starts, np.uint64(1)
    masks = np.empty((-(-len(words) // _WINDOW), MAX_PHRASE_LENGTH, len(entries)), np.uint64)
    bounds = np.zeros((len(entries) + _PREFETCH_DISTANCE, 2), np.uint64)
    # The samples of neighbouring phrases overlap. An entry that was seen lately gets empty bounds, and copied masks.
    recent_rows, first_rows = np.zeros(_SLOT_COUNT, np.uint32), np.empty(len(entries), np.uint32)
    for row, entry in enumerate(entries):
        recent_row = recent_rows[entry & (_SLOT_COUNT - 1)]
        first_rows[row] = recent_rows[entry & (_SLOT_COUNT - 1)] = recent_row if entries[recent_row] == entry else row
        length = min(starts[entry + 1] - starts[entry], MAX_SCORED_WORDS) * (first_rows[row] == row)
        bounds[row, 0], bounds[row, 1] = starts[entry], starts[entry] + length
    for window in range(len(masks)):
        keys, positions = np.zeros(_SLOT_COUNT, np.uint32), np.zeros(_SLOT_COUNT, np.uint64)
        first = window * _WINDOW - _LEAD
        for index in range(max(0, first), min(len(words), first + 64)):
            slot = find_slot(keys, words[index])
            keys[slot] = words[index]
            positions[slot] |= one << np.uint64(index - first)
        for row in range(-_PREFETCH_DISTANCE, len(entries)):
            prefetch_segment(
                ids, np.int64(bounds[row + _PREFETCH_DISTANCE, 0]), np.int64(bounds[row + _PREFETCH_DISTANCE, 1])
            )
            if row < 0:
                continue
            word = pair = triple = singles = pairs = triples = fours = np.uint64(0)
            for position in range(bounds[row, 0], bounds[row, 1]):
                mask = positions[find_slot(keys, ids[position])]
                fours |= triple << one & mask
                word, pair, triple = mask, word << one & mask, pair << one & mask
                singles, pairs, triples = singles | word, pairs | pair, triples | triple
            masks[window, 0, row], masks[window, 1, row] = singles, pairs
            masks[window, 2, row], masks[window, 3, row] = triples, fours
        for offset in range(MAX_PHRASE_LENGTH):
            for row, first_row in enumerate(first_rows):
                masks[window, offset, row] = masks[window, offset, first_row]
    return masks


@register_subroutine
def find_endings(words: np.ndarray, side: Concordance, entries: np.ndarray) -> np.ndarray:
    """Return [words, entries]: the length of the longest phrase that ends at each word and occurs in each entry."""
    masks, endings = find_phrase_masks(words, side, entries), np.empty((len(words), len(entries)), np.uint8)
    one = np.uint64(1)
    for index in range(len(words)):
        window, bit = locate_bit(index)
        for row in range(len(entries)):
            length = np.uint64(0)
            for offset in range(MAX_PHRASE_LENGTH):
                length += masks[window, offset, row] >> bit & one
            endings[index, row] = length
    return endings


@register_subroutine
def find_longest_around(endings: np.ndarray) -> np.ndarray:
    """Return the length of the longest shared phrase that contains each word, given those that end at each word."""
    longest = np.zeros(endings.shape, np.uint8)
    for ahead in range(MAX_PHRASE_LENGTH):
        for index in range(len(endings) - ahead):
            lengths, later_endings = longest[index], endings[index + ahead]
            for row in range(len(lengths)):
                ending = later_endings[row] if later_endings[row] > np.uint8(ahead) else np.uint8(0)
                lengths[row] = max(lengths[row], ending)
    return longest
