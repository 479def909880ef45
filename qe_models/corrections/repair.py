"""Fuzzy match repair. One forest predicts the edits that each hunk saves, and a second chooses among the candidates."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qe_data.memory.matches import Search
from qe_data.memory.memory import Memory
from qe_data.runtime.forest import Forest
from qe_models.corrections.alternatives import (
    ALTERNATIVE_FEATURES,
    Alternative,
    DescribedAlternatives,
    describe_alternatives,
)
from qe_models.corrections.hunks import Hunk, apply_edits

HUNK_TREES_PATH = Path(__file__).with_name("hunk_trees.txt")
CHOOSER_TREES_PATH = Path(__file__).with_name("chooser_trees.txt")
MIN_PREDICTED_GAIN = 0.04  # in TER; a smaller gain is not worth an editor's attention
_MIN_HUNK_GAIN = 0.05  # edits saved for each word of a hunk
CANDIDATE_FEATURES = (
    *("is_whole", "match_count", "gain", "gain_rate", "taken_count", "taken_share", "worst_gain", "best_gain"),
    *("growth", "whole_gain_rate", "positive_gain_rate", "mean_hunk_gain", "row_best_gain_rate", "alternative_count"),
    *ALTERNATIVE_FEATURES,
)


class _ScoredHunk(NamedTuple):
    gain: float  # the predicted number of edits saved
    hunk: Hunk
    alternative: Alternative


class Repair(NamedTuple):
    """A candidate for the row at `row_index`: its MT with the `hunks` of one or more matches."""

    row_index: int
    hunks: list[_ScoredHunk]

    def build_text(self) -> str:
        edits = (hunk.to_edit(alternative.mt, alternative.tgt) for _, hunk, alternative in self.hunks)
        return apply_edits(self.hunks[0].alternative.mt.text, edits)


@cache
def _load_forest(path: Path) -> Forest:
    return Forest(path.read_text(encoding="utf-8"))


def _sum_gains(hunks: Sequence[_ScoredHunk]) -> float:
    return sum(scored.gain for scored in hunks)


def _combine_hunks(base: list[_ScoredHunk], others: Sequence[_ScoredHunk]) -> list[_ScoredHunk]:
    """Return `base` with the best of `others` that neither overlap nor touch a hunk that is taken."""
    taken = list(base)
    for scored in sorted(others, key=lambda scored: -scored.gain):
        if all(scored.hunk.start > hunk.end + 1 or scored.hunk.end + 1 < hunk.start for _, hunk, _ in taken):
            taken.append(scored)
    return taken


def _iter_row_candidates(
    hunks_by_alternative: dict[int, list[_ScoredHunk]],
) -> Iterator[tuple[int, list[_ScoredHunk], list[float]]]:
    """Yield the index of each candidate's main alternative, its hunks, and its features but that alternative's."""
    helpful = {
        index: [scored for scored in hunks if scored.gain > _MIN_HUNK_GAIN * scored.hunk.size]
        for index, hunks in hunks_by_alternative.items()
    }
    best_index = max(helpful, key=lambda index: _sum_gains(helpful[index]))
    other_hunks = [scored for index, hunks in helpful.items() if index != best_index for scored in hunks]
    for index, hunks in hunks_by_alternative.items():
        length, variants = len(hunks[0].alternative.mt.words), [helpful[index]]
        if helpful[index] and len(helpful[index]) < len(hunks):
            variants.append(hunks)
        if index == best_index and len(combined := _combine_hunks(helpful[index], other_hunks)) > len(helpful[index]):
            variants.append(combined)
        for taken in filter(None, variants):
            rates = [scored.gain / scored.hunk.size for scored in taken]
            growth = sum(hunk.new_end - hunk.new_start - hunk.end + hunk.start for _, hunk, _ in taken)
            features = [
                *(taken == hunks, len({scored.alternative.rank for scored in taken})),
                *(_sum_gains(taken), _sum_gains(taken) / (length + growth + 1), len(taken)),
                *(sum(scored.hunk.size for scored in taken) / length, min(rates), max(rates), growth / length),
                *(_sum_gains(hunks) / length, _sum_gains(helpful[index]) / length),
                _sum_gains(hunks) / sum(scored.hunk.size for scored in hunks),
                *(_sum_gains(helpful[best_index]) / length, len(helpful)),
            ]
            yield index, taken, features


def build_repairs(described: DescribedAlternatives, gain_rates: np.ndarray) -> tuple[list[Repair], np.ndarray]:
    """Return the candidates and their `CANDIDATE_FEATURES`. `gain_rates` has the edits saved per word of each hunk."""
    repairs, alternative_indices, features, rates = [], [], [], iter(gain_rates.tolist())
    for row_index, alternatives in groupby(enumerate(described.alternatives), lambda pair: pair[1].row_index):
        hunks_by_alternative = {
            index: [_ScoredHunk(next(rates) * hunk.size, hunk, alternative) for hunk in alternative.hunks]
            for index, alternative in alternatives
        }
        for index, hunks, candidate_features in _iter_row_candidates(hunks_by_alternative):
            repairs.append(Repair(row_index, hunks))
            alternative_indices.append(index)
            features.append(candidate_features)
    if not repairs:
        return [], np.zeros((0, len(CANDIDATE_FEATURES)))
    return repairs, np.hstack([features, described.features[alternative_indices]])


def propose_repairs(memory: Memory, search: Search, mts: Sequence[str | None]) -> dict[int, list[Repair]]:
    """Return, by row index, the candidates that are predicted to need clearly less editing than `mts`, best first."""
    if not (described := describe_alternatives(memory, search, mts)):
        return {}
    repairs, features = build_repairs(described, _load_forest(HUNK_TREES_PATH)(described.hunk_features))
    gains = _load_forest(CHOOSER_TREES_PATH)(features)
    repairs_by_row: dict[int, list[Repair]] = {}
    for index in np.argsort(-gains, kind="stable")[: (gains >= MIN_PREDICTED_GAIN).sum()]:
        repairs_by_row.setdefault(repairs[index].row_index, []).append(repairs[index])
    return repairs_by_row
