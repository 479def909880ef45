"""Edit similarity between hashed words: 1 - distance / longer length."""

import numpy as np

from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.intrinsics import prefetch
from qe_data.text.hashed_words import hash_words

_SLOT_COUNT = 1024
_WORDS_IN_A_CACHE_LINE = 16


@register_subroutine(forceinline=True)
def prefetch_segment(ids: np.ndarray, start: int, end: int) -> None:
    """Prefetch the first three cache lines of `ids[start:end]`, and the last."""
    for line in range(3):
        prefetch(ids, min(start + line * _WORDS_IN_A_CACHE_LINE, end - 1))
    prefetch(ids, end - 1)


@register_subroutine
def compute_distances(query: np.ndarray, ids: np.ndarray, starts: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Return the edit distance from `query` to each of `entries`, which are segments of `(ids, starts)`. No id is 0.

    This is Myers's bit-parallel algorithm, on blocks of 64 query words.
    """
    one = np.uint64(1)
    columns = 0
    for entry in entries:
        columns += starts[entry + 1] - starts[entry]
        prefetch_segment(ids, starts[entry], starts[entry + 1])
    carries = np.full(columns, 1, np.int8)  # how the distance grows along the last finished row of the table
    for block in range(0, len(query), 64):
        keys, masks = np.zeros(_SLOT_COUNT, np.uint32), np.zeros(_SLOT_COUNT, np.uint64)
        height = min(64, len(query) - block)
        for index in range(height):
            slot = find_slot(keys, query[block + index])
            keys[slot] = query[block + index]
            masks[slot] |= one << np.uint64(index)
        last = np.uint64(height - 1)
        column = 0
        for entry in entries:
            up, down = ~np.uint64(0), np.uint64(0)
            for position in range(starts[entry], starts[entry + 1]):
                rose, fell = np.uint64(carries[column] > 0), np.uint64(carries[column] < 0)
                equal = masks[find_slot(keys, ids[position])]
                vertical = equal | down
                equal |= fell
                horizontal = (((equal & up) + up) ^ up) | equal
                rises, falls = down | ~(horizontal | up), up & horizontal
                carries[column] = np.int8(rises >> last & one) - np.int8(falls >> last & one)
                rises, falls = rises << one | rose, falls << one | fell
                up, down = falls | ~(vertical | rises), rises & vertical
                column += 1
    entry_distances = np.full(len(entries), len(query))
    column = 0
    for index, entry in enumerate(entries):
        for _ in range(starts[entry], starts[entry + 1]):
            entry_distances[index] += carries[column]
            column += 1
    return entry_distances


@register_subroutine
def compute_similarities(query: np.ndarray, ids: np.ndarray, starts: np.ndarray, entries: np.ndarray) -> np.ndarray:
    entry_distances, scores = compute_distances(query, ids, starts, entries), np.empty(len(entries))
    for index, entry in enumerate(entries):
        scores[index] = 1 - entry_distances[index] / max(starts[entry + 1] - starts[entry], len(query), 1)
    return scores


compiled_similarities = compile_kernel(compute_similarities)  # for Python to call


def edit_similarity(one: str, other: str) -> float:
    """Return the fuzzy match score of two texts, from 0 to 1."""
    ids, starts = hash_words([one, other])
    return float(compiled_similarities(ids[: starts[1]], ids, starts, np.array([1]))[0])


@register_subroutine(forceinline=True)
def find_slot(keys: np.ndarray, word: int) -> np.uint64:
    """The slot that holds `word`, or else the free slot where it belongs."""
    mask = np.uint64(len(keys) - 1)  # an unsigned index needs no check for counting from the end
    slot = np.uint64(word) & mask
    while (keys[slot] != word) & (keys[slot] != 0):
        slot = (slot + np.uint64(1)) & mask
    return slot
