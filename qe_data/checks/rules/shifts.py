"""Runs of rows whose translations belong to the next or the previous source."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qe_data.checks.rules.completeness import measure_length
from qe_data.checks.rules.typography import get_terminator

# What a translation carries over: numbers, placeholders and tags.
_ANCHOR = re.compile(r"[0-9][0-9]*|\{\w+\}|%[sd@]|</\w+>")
_LENGTH_DEVIATION = 0.25  # of the log ratio of the lengths of a source and its translation
_LENGTH_SMOOTHING = 8
_PRIOR_ROWS = 10
_MAX_LENGTH_COST = 4.0
_QUESTION_COST, _TERMINATOR_COST, _ANCHOR_COST = 3.0, 1.0, 3.0
_MIN_SEED_COST = 2.5  # a run is searched for only around a row that fits its own source this badly
_MIN_GAIN = 6.0
_MIN_CLEAR_GAIN = 2.0  # of one row
_MAX_ROW_GAIN = 5.0  # so that no single row makes a run
_MAX_DRAWDOWN = 3.0
_MAX_MEAN_COST = 1.2  # of the rows of a run, against the sources that they are shifted to


class _Shape(NamedTuple):
    log_length: float
    terminator: str | None
    anchors: frozenset[str]


class ShiftedRun(NamedTuple):
    """The translation of each of `rows` belongs to the source `offset` rows further on."""

    rows: range
    offset: int
    is_open_ended: bool  # the row just past the run, whose source the run has taken, is probably wrong too


def _describe_shape(text: str) -> _Shape:
    return _Shape(
        math.log(measure_length(text) + _LENGTH_SMOOTHING), get_terminator(text), frozenset(_ANCHOR.findall(text))
    )


class _RowAligner:
    """Costs of pairing translations with sources: negative log likelihoods from length, punctuation and anchors."""

    def __init__(self, sources: Sequence[str], translations: Sequence[str]) -> None:
        self.sources, self.translations = list(map(_describe_shape, sources)), list(map(_describe_shape, translations))
        # A sum is nearly unchanged by a shift. For few rows it is shrunk towards equal lengths.
        log_surplus = sum(
            mt.log_length - src.log_length for src, mt in zip(self.sources, self.translations, strict=True)
        )
        self.log_ratio = log_surplus / (len(sources) + _PRIOR_ROWS)

    def compute_cost(self, row: int, offset: int = 0) -> float:
        src, mt = self.sources[row + offset], self.translations[row]
        cost = min(_MAX_LENGTH_COST, ((mt.log_length - src.log_length - self.log_ratio) / _LENGTH_DEVIATION) ** 2 / 2)
        if src.terminator != mt.terminator:
            cost += _QUESTION_COST if "?" in (src.terminator, mt.terminator) else _TERMINATOR_COST
        return cost + _ANCHOR_COST * (src.anchors != mt.anchors)

    def compute_gain(self, row: int, offset: int) -> float:
        return min(_MAX_ROW_GAIN, self.compute_cost(row) - self.compute_cost(row, offset))

    def extend_run(self, seed: int, offset: int, rows: range) -> tuple[int, float]:
        """Walk from `seed` over `rows`, and return the row at which the cumulative gain peaks, and that gain."""
        best_row, best_gain, gain = seed, 0.0, 0.0
        for row in rows:
            if (
                not 0 <= row + offset < len(self.sources)
                or (gain := gain + self.compute_gain(row, offset)) < best_gain - _MAX_DRAWDOWN
            ):
                break
            if gain > best_gain:
                best_row, best_gain = row, gain
        return best_row, best_gain


def find_shifted_runs(sources: Sequence[str], translations: Sequence[str]) -> Iterator[ShiftedRun]:
    """Yield the runs of at least two rows that fit the neighbouring sources much better than their own."""
    row_count, searched_until = len(sources), 0
    if row_count < 3:
        return
    aligner = _RowAligner(sources, translations)
    for seed in range(row_count):
        if seed < searched_until or aligner.compute_cost(seed) < _MIN_SEED_COST:
            continue
        for offset in (1, -1):
            if (
                not 0 <= seed + offset < row_count
                or (seed_gain := aligner.compute_gain(seed, offset)) < _MIN_CLEAR_GAIN
            ):
                continue
            first, gain_before = aligner.extend_run(seed, offset, range(seed - 1, searched_until - 1, -1))
            last, gain_after = aligner.extend_run(seed, offset, range(seed + 1, row_count))
            rows = range(first, last + 1)
            mean_cost = sum(aligner.compute_cost(row, offset) for row in rows) / len(rows)
            if gain_before + seed_gain + gain_after >= _MIN_GAIN and mean_cost <= _MAX_MEAN_COST:
                edge = last if offset > 0 else first
                is_open_ended = (
                    aligner.compute_gain(edge, offset) >= _MIN_CLEAR_GAIN
                    or aligner.compute_cost(edge + offset) > _MAX_MEAN_COST
                )
                yield ShiftedRun(rows, offset, is_open_ended)
                searched_until = last + 1
                break
            if len(rows) > 20:  # a long run that was rejected is not searched again from each of its rows
                searched_until = last + 1
