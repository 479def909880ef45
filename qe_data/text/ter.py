"""Translation edit rate (Snover et al., 2006), compiled. It gives sacreBLEU's count on every pair.

TER has no exact algorithm of practical cost, so agreeing takes the same search: the limits and the order of
preference below are Tercom's, as sacreBLEU applies them.
"""

import math
from collections.abc import Sequence

import numpy as np

from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.text.similarity import compute_distances

_MAX_SHIFT_LENGTH = 10
_MAX_SHIFT_DISTANCE = 50
_BEAM_WIDTH = 25
_MAX_CANDIDATES = 1000
_INFINITE_COST = 1 << 28
_MAX_WORDS_FOR_BOUND = 500  # the exact distance takes quadratic time; above this, the linear beam is quicker


def compute_ter(mt: Sequence[str], ref: Sequence[str]) -> tuple[float, np.ndarray]:
    """Return TER capped at 1, and for each word of `mt` whether it is wrong or had to move."""
    edits, is_bad = count_edits(mt, ref)
    return min(1.0, edits / max(len(ref), 1)), is_bad


def count_edits(mt: Sequence[str], ref: Sequence[str]) -> tuple[int, np.ndarray]:
    word_ids: dict[str, int] = {}
    ids = np.array([word_ids.setdefault(word, len(word_ids) + 1) for word in (*mt, *ref)], np.uint32)
    return count_id_edits(ids[: len(mt)], ids[len(mt) :])


@register_subroutine
def _compute_band(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of the edit table that each row explores: a beam around the diagonal."""
    slope = columns / rows
    beam = math.ceil(slope / 2 + _BEAM_WIDTH) if slope / 2 > _BEAM_WIDTH else _BEAM_WIDTH
    diagonal = np.floor(np.arange(rows + 1) * slope).astype(np.int64)
    lows, highs = np.maximum(0, diagonal - beam), np.minimum(columns + 1, diagonal + beam)
    highs[0] = min(columns + 1, highs[1] + 1)
    highs[rows] = columns + 1
    return lows, highs


@register_subroutine(forceinline=True)
def _get_cost(table: np.ndarray, lows: np.ndarray, highs: np.ndarray, row: int, column: int) -> int:
    return table[row, column - lows[row]] if lows[row] <= column < highs[row] else _INFINITE_COST


@register_subroutine
def _fill_table(table: np.ndarray, lows: np.ndarray, highs: np.ndarray, mt: np.ndarray, ref: np.ndarray) -> int:
    """Fill the table below its first row, and return the edit distance."""
    for row in range(1, len(mt) + 1):
        low, low_above, high_above, word, cost = lows[row], lows[row - 1], highs[row - 1], mt[row - 1], _INFINITE_COST
        diagonal = _get_cost(table, lows, highs, row - 1, low - 1)
        for column in range(low, highs[row]):
            above = table[row - 1, column - low_above] if column < high_above else _INFINITE_COST
            cost = min(min(above + 1, diagonal + (word != ref[column - 1])), cost + 1)
            table[row, column - low] = cost
            diagonal = above
    return _get_cost(table, lows, highs, len(mt), len(ref))


@register_subroutine
def _trace_alignment(
    table: np.ndarray, lows: np.ndarray, highs: np.ndarray, mt: np.ndarray, ref: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return which words of each side are unmatched, and the word of `mt` at or before each word of `ref`."""
    mt_wrong, ref_wrong, aligned = np.ones(len(mt), np.bool_), np.ones(len(ref), np.bool_), np.full(len(ref), -1)
    row, column = len(mt), len(ref)
    while row and column:
        cost, differ = _get_cost(table, lows, highs, row, column), mt[row - 1] != ref[column - 1]
        if cost == _get_cost(table, lows, highs, row - 1, column - 1) + differ:
            row, column = row - 1, column - 1
            mt_wrong[row] = ref_wrong[column] = differ
            aligned[column] = row
        elif cost == _get_cost(table, lows, highs, row - 1, column) + 1:
            row -= 1
        else:
            column -= 1
            aligned[column] = row - 1
    return mt_wrong, ref_wrong, aligned


@register_subroutine
def _apply_shifts(words: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return [shifts, words]: `words` with a phrase moved before a target; one inside it counts from its end."""
    moved = np.empty((len(shifts), len(words)), words.dtype)
    for shift in range(len(shifts)):
        start, length, target = shifts[shift, 0], shifts[shift, 1], shifts[shift, 2]
        new_start = min(target - length if target > start + length else target, len(words) - length)
        for index in range(len(words)):
            rest = index if index < new_start else index - length  # its index among the words that stay
            source_index = (
                start + index - new_start
                if new_start <= index < new_start + length
                else rest
                if rest < start
                else rest + length
            )
            moved[shift, index] = words[source_index]
    return moved


@register_subroutine
def _list_shifts(
    mt: np.ndarray, ref: np.ndarray, trace: tuple[np.ndarray, np.ndarray, np.ndarray], max_count: int
) -> np.ndarray:
    """Return the start, length and target of up to `max_count` shifts that align unmatched words with `ref`."""
    mt_wrong, ref_wrong, aligned = trace
    shifts, count = np.empty((max_count, 3), np.int64), 0
    for start in range(len(mt)):
        for ref_start in range(max(0, start - _MAX_SHIFT_DISTANCE), min(len(ref), start + _MAX_SHIFT_DISTANCE + 1)):
            mt_needs = ref_needs = False
            for length in range(1, min(_MAX_SHIFT_LENGTH, len(mt) - start, len(ref) - ref_start) + 1):
                if mt[start + length - 1] != ref[ref_start + length - 1]:
                    break
                mt_needs |= mt_wrong[start + length - 1]
                ref_needs |= ref_wrong[ref_start + length - 1]
                if not (mt_needs and ref_needs) or start <= aligned[ref_start] < start + length:
                    continue
                previous = -1
                for neighbour in range(ref_start - 1, ref_start + length):
                    target = aligned[neighbour] + 1 if neighbour >= 0 else 0
                    if target != previous and count < max_count:
                        shifts[count, 0], shifts[count, 1], shifts[count, 2] = start, length, target
                        previous, count = target, count + 1
    return shifts[:count]


@compile_kernel
def count_id_edits(mt: np.ndarray, ref: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the edit count and which words of `mt` are wrong, for word ids above 0."""
    size = len(mt)
    if not size or not len(ref):
        return size + len(ref), np.ones(size, np.bool_)
    lows, highs = _compute_band(size, len(ref))
    table = np.empty((size + 1, (highs - lows).max()), np.int32)
    table[0, : highs[0]] = np.arange(highs[0])
    trial = table.copy()
    origin, is_bad = np.arange(size), np.zeros(size, np.bool_)
    distance, shift_count, remaining_count = _fill_table(table, lows, highs, mt, ref), 0, _MAX_CANDIDATES
    while True:
        trace = _trace_alignment(table, lows, highs, mt, ref)
        shifts = _list_shifts(mt, ref, trace, remaining_count)
        remaining_count -= len(shifts)
        shifts = shifts if remaining_count else shifts[:0]  # the round that uses up the trials makes no shift
        moved = _apply_shifts(mt, shifts)
        # The beam can only lengthen a distance, so the exact one is a lower bound that spares most tables.
        lower_bounds = np.zeros(len(moved), np.int64)
        if size <= _MAX_WORDS_FOR_BOUND:
            lower_bounds = compute_distances(
                ref, moved.ravel(), np.arange(len(moved) + 1) * size, np.arange(len(moved))
            )
        preference = ((_MAX_SHIFT_LENGTH - shifts[:, 1]) * size + shifts[:, 0]) * (size + 1) + shifts[:, 2]
        unit = _MAX_SHIFT_LENGTH * (size + 1) ** 2  # above any preference: the lowest of these ranks wins
        ranks = lower_bounds * unit + preference
        best, best_rank = -1, distance * unit
        while len(ranks) and ranks.min() < best_rank:
            candidate = ranks.argmin()
            ranks[candidate] = best_rank
            rank = min(distance, _fill_table(trial, lows, highs, moved[candidate], ref)) * unit + preference[candidate]
            if rank < best_rank:
                best, best_rank, table, trial = candidate, rank, trial, table
        if best < 0:
            is_bad[origin[trace[0]]] = True
            return shift_count + distance, is_bad
        is_bad[origin[shifts[best, 0] : shifts[best, 0] + shifts[best, 1]]] = True
        mt, origin, distance, shift_count = (
            moved[best],
            _apply_shifts(origin, shifts[best : best + 1])[0],
            best_rank // unit,
            shift_count + 1,
        )
