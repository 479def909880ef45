"""Word alignment by IBM Model 1, with a preference for the diagonal.

An iteration visits one source token at a time, with all the entries that hold it. Its counts then fit in a dense array
that stays in the CPU's cache, where visiting one entry at a time would need a hash lookup for every pair of tokens.
"""

from typing import NamedTuple

import numpy as np

from qe_data.corpus.tokens import VOCABULARY_SIZE, TokenSets
from qe_data.runtime.compiling import compile_kernel

UNALIGNED = -1
_ITERATION_COUNT = 2
_NULL_WEIGHT = 1.0  # of a token's frequency, as the probability that it translates nothing
_SMOOTHING = 2.0  # added to a source token's count, so that a rare token does not explain its whole entry
_DIAGONAL_SLOPE = 0.7  # the weight of a link falls by this from the diagonal to a corner
_MIN_EXPECTED_COUNT = 0.02  # a pair of tokens below this is pruned


class _Occurrences(NamedTuple):
    """The source tokens sorted by id. Those of the nth distinct id are at `starts[n]:starts[n + 1]`."""

    starts: np.ndarray
    token_indices: np.ndarray
    entries: np.ndarray
    positions: np.ndarray  # from 0 to 1


class _TranslationTable(NamedTuple):
    """The nth source id has the target ids and probabilities at `starts[n]:starts[n + 1]`."""

    starts: np.ndarray
    ids: np.ndarray
    probabilities: np.ndarray


def _locate_tokens(tokens: TokenSets) -> tuple[np.ndarray, np.ndarray]:
    """Return the entry of each token, and its relative position there."""
    sizes = np.diff(tokens.starts)
    entries = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return entries, ((np.arange(len(entries)) - tokens.starts[entries] + 0.5) / sizes[entries]).astype(np.float32)


@compile_kernel
def _list_cooccurrences(occurrences: _Occurrences, targets: TokenSets, id_count: int) -> _TranslationTable:
    """Return a uniform table of the pairs of tokens that share at least two entries."""
    starts, ids, size = np.zeros(len(occurrences.starts), np.int64), np.empty(id_count, np.uint32), 0
    counts, seen_ids = np.zeros(id_count, np.int32), np.empty(id_count + 1, np.uint32)
    for source in range(len(starts) - 1):
        seen_count = 0
        for entry in occurrences.entries[occurrences.starts[source] : occurrences.starts[source + 1]]:
            for target in targets.ids[targets.starts[entry] : targets.starts[entry + 1]]:
                seen_ids[seen_count] = target
                seen_count += counts[target] == 0
                counts[target] += 1
        if size + seen_count > len(ids):
            ids = np.concatenate((ids, ids))
        for target in seen_ids[:seen_count]:
            ids[size] = target
            size += int(counts[target] > 1)
            counts[target] = 0
        starts[source + 1] = size
    return _TranslationTable(starts, ids[:size], np.ones(size, np.float32))


@compile_kernel
def _run_iteration(
    occurrences: _Occurrences,
    targets: TokenSets,
    positions: np.ndarray,
    table: _TranslationTable,
    inverse_totals: np.ndarray,
    null_weights: np.ndarray,
    id_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Re-estimate `table` in place. Return each target token's total link weight, and its best source token."""
    totals, best_weights = null_weights.copy(), null_weights.copy()
    links, values = np.full(len(totals), UNALIGNED, np.int32), np.zeros(id_count, np.float32)
    ids, starts = targets
    one, slope = np.float32(1), np.float32(_DIAGONAL_SLOPE)
    for source in range(len(table.starts) - 1):
        first, last = table.starts[source], table.starts[source + 1]
        if first == last:
            continue
        occurrence_range = range(occurrences.starts[source], occurrences.starts[source + 1])
        for occurrence in occurrence_range:
            entry, position = occurrences.entries[occurrence], occurrences.positions[occurrence]
            for index in range(np.uint64(starts[entry]), np.uint64(starts[entry + 1])):
                values[ids[index]] += (one - slope * abs(positions[index] - position)) * inverse_totals[index]
        total_count = _SMOOTHING
        for cell in range(first, last):
            table.probabilities[cell] *= values[table.ids[cell]]
            total_count += table.probabilities[cell]
        if last - first > id_count // 64:
            values[:] = 0
        else:
            for occurrence in occurrence_range:
                entry = occurrences.entries[occurrence]
                for index in range(np.uint64(starts[entry]), np.uint64(starts[entry + 1])):
                    values[ids[index]] = 0
        for cell in range(first, last):
            count = table.probabilities[cell]
            values[table.ids[cell]] = table.probabilities[cell] = (count >= _MIN_EXPECTED_COUNT) * count / total_count
        for occurrence in occurrence_range:
            entry, position = occurrences.entries[occurrence], occurrences.positions[occurrence]
            for index in range(np.uint64(starts[entry]), np.uint64(starts[entry + 1])):
                weight = (one - slope * abs(positions[index] - position)) * values[ids[index]]
                totals[index] += weight
                if weight > best_weights[index]:
                    best_weights[index], links[index] = weight, occurrences.token_indices[occurrence]
        for cell in range(first, last):
            values[table.ids[cell]] = 0
    return totals, links


def align_tokens(sources: TokenSets, targets: TokenSets) -> np.ndarray:
    """Return, for each token of `targets`, the index in `sources.ids` of the token that it translates, or `UNALIGNED`.

    Ids are below `VOCABULARY_SIZE`.
    """
    if not (len(sources.ids) and len(targets.ids)):
        return np.full(len(targets.ids), UNALIGNED, np.int32)
    source_entries, source_positions = _locate_tokens(sources)
    # Sorting ids and indices as one integer is several times as fast as a stable `argsort`.
    order = np.sort(sources.ids.astype(np.int64) << 32 | np.arange(len(sources.ids))).astype(np.int32)
    starts = np.flatnonzero(np.diff(sources.ids[order], prepend=-1, append=-1))
    occurrences = _Occurrences(starts, order, source_entries[order], source_positions[order])

    frequencies = np.bincount(targets.ids, minlength=VOCABULARY_SIZE)
    dense_ids = (frequencies > 0).cumsum(dtype=np.uint32) - np.uint32(1)
    dense_targets, id_count = TokenSets(dense_ids[targets.ids], targets.starts), int(dense_ids[-1]) + 1
    null_weights = (_NULL_WEIGHT * frequencies / len(targets.ids)).astype(np.float32)[targets.ids]
    entries, positions = _locate_tokens(targets)
    totals = np.diff(sources.starts).astype(np.float32)[entries] + 1
    table = _list_cooccurrences(occurrences, dense_targets, id_count)
    for _ in range(_ITERATION_COUNT):
        totals, links = _run_iteration(occurrences, dense_targets, positions, table, 1 / totals, null_weights, id_count)
    return links
