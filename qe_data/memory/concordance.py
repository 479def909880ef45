"""Where each phrase of up to four words occurs on one side of a memory: a suffix array."""

from typing import NamedTuple

import numpy as np

from qe_data.memory import spill
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.iteration import track_progress
from qe_data.text.hashed_words import Words

MAX_PHRASE_LENGTH = 4
_PARTITION_COUNT = 16  # sorted one at a time, to bound the memory that sorting takes


class Concordance(NamedTuple):
    ids: np.ndarray  # as in `Words`
    starts: np.ndarray
    positions: np.ndarray  # every position in `ids`, ordered by the phrase that starts there
    owners: np.ndarray  # the entry of each of `positions`

    @classmethod
    def build(cls, words: Words) -> Concordance:
        positions, owners = spill.Spool(np.uint32), spill.Spool(np.uint32)
        for partition in track_progress(range(_PARTITION_COUNT), "Sorting phrases", unit="parts"):
            occurrences, order = _sort_phrases(words, partition)
            positions.append(occurrences[0][order])
            owners.append(occurrences[1][order])
            del occurrences, order  # before the next partition takes as much again
        spill.release_pages()
        return cls(*words, positions.finish(), owners.finish())

    def extend(self, kept: np.ndarray, words: Words) -> Concordance:
        """Return what `build` gives for the `kept` entries followed by `words`, without sorting the old ones again."""
        return Concordance(*map(spill.spill_array, _merge(self, kept, Concordance.build(words))))


def _sort_phrases(words: Words, partition: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and entry of each phrase in `partition`, [2, phrases], and the order that sorts them."""
    occurrences, first_keys, second_keys = _list_phrases(*words, partition)
    spill.release_pages()
    return occurrences, np.lexsort((second_keys, first_keys))


@register_subroutine(forceinline=True)
def _get_word(ids: np.ndarray, position: int, end: int) -> np.uint64:
    return np.uint64(ids[position] if position < end else 0)


@compile_kernel
def _list_phrases(ids: np.ndarray, starts: np.ndarray, partition: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the position, entry and two sort keys of each phrase whose first word falls in `partition`."""
    width, shift = 2**32 // _PARTITION_COUNT, np.uint64(32)
    count = 0
    for word in ids:
        count += word // width == partition
    occurrences, first_keys, second_keys = (
        np.empty((2, count), np.uint32),
        np.empty(count, np.uint64),
        np.empty(count, np.uint64),
    )
    count = 0
    for entry in range(len(starts) - 1):
        end = starts[entry + 1]
        for position in range(starts[entry], end):
            if ids[position] // width == partition:
                occurrences[0, count], occurrences[1, count] = position, entry
                first_keys[count] = _get_word(ids, position, end) << shift | _get_word(ids, position + 1, end)
                second_keys[count] = _get_word(ids, position + 2, end) << shift | _get_word(ids, position + 3, end)
                count += 1
    return occurrences, first_keys, second_keys


@register_subroutine
def _find_insertion_index(side: Concordance, new: Concordance, index: int, low: int) -> int:
    """Return the first index in `side.positions`, from `low` on, whose phrase sorts after `new.positions[index]`."""
    high, end = len(side.positions), new.starts[new.owners[index] + 1]
    while low < high:
        middle, difference = (low + high) // 2, np.int64(0)
        for offset in range(MAX_PHRASE_LENGTH):
            word = _get_word(side.ids, side.positions[middle] + offset, side.starts[side.owners[middle] + 1])
            difference = np.int64(word) - np.int64(_get_word(new.ids, new.positions[index] + offset, end))
            if difference:
                break
        low, high = (low, middle) if difference > 0 else (middle + 1, high)
    return low


@compile_kernel
def _merge(
    old: Concordance, kept: np.ndarray, new: Concordance
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    lengths, new_entries = np.diff(old.starts), np.cumsum(kept) - 1
    dropped_before = np.cumsum(lengths * ~kept)  # words
    old_words, old_entries = len(old.ids) - dropped_before[-1], new_entries[-1] + 1
    starts = np.concatenate(((old.starts[:-1] - dropped_before)[kept], new.starts + old_words))
    ids = np.empty(starts[-1], np.uint32)
    positions, owners = np.empty_like(ids), np.empty_like(ids)
    for entry in np.flatnonzero(kept):
        start = starts[new_entries[entry]]
        for offset in range(lengths[entry]):
            ids[start + offset] = old.ids[old.starts[entry] + offset]
    ids[old_words:] = new.ids
    written_count = old_start = 0
    for index in range(len(new.positions) + 1):
        old_end = (
            _find_insertion_index(old, new, index, old_start) if index < len(new.positions) else len(old.positions)
        )
        for old_index in range(old_start, old_end):
            owner = old.owners[old_index]
            if kept[owner]:
                positions[written_count], owners[written_count] = (
                    old.positions[old_index] - dropped_before[owner],
                    new_entries[owner],
                )
                written_count += 1
        if index < len(new.positions):
            positions[written_count], owners[written_count] = (
                new.positions[index] + old_words,
                new.owners[index] + old_entries,
            )
        written_count, old_start = written_count + 1, old_end
    return ids, starts, positions, owners


@register_subroutine(forceinline=True)
def _is_before(side: Concordance, index: int, offset: int, word: int) -> bool:
    """Return whether the phrase at `side.positions[index]` ends before `offset`, or has a hash below `word` there."""
    position = side.positions[index] + offset
    if position >= len(side.ids) or side.ids[position] < word:
        return True
    return offset > 0 and position >= side.starts[side.owners[index] + 1]


@register_subroutine(forceinline=True)
def _find_lower_bound(side: Concordance, low: int, high: int, offset: int, word: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _is_before(side, middle, offset, word) else (low, middle)
    return low


@register_subroutine
def find_upper_bound(side: Concordance, low: int, high: int, offset: int, word: int) -> int:
    """Return where the phrases that have `word` at `offset` end, if they start at `low`, by exponential search."""
    step = 1
    while low + step < high and _is_before(side, low + step, offset, np.int64(word) + 1):
        step *= 2
    return _find_lower_bound(side, low + step // 2, min(high, low + step), offset, np.int64(word) + 1)


@register_subroutine
def narrow_range(side: Concordance, low: int, high: int, offset: int, word: int) -> tuple[int, int]:
    """Return the part of `positions[low:high]`, which share their first `offset` words, that continues with `word`."""
    low = _find_lower_bound(side, low, high, offset, np.int64(word))
    return low, find_upper_bound(side, low, high, offset, word)
