"""The order of the translations of one source: by flags, then by `qe_error`, then by the model's score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qe_data.checks.error_probability import LENGTH_FEATURE, compute_hazard, estimate_error_probability
from qe_data.io.columns import Row
from qe_data.text.codes import blank_codes
from qe_data.text.words import split_words

_TIE_MARGIN = 0.01  # of `qe_error` or `qe_score`: the rounding that a batch's composition may cause
_SCORE_MARGIN = 0.1  # the score decides between translations whose `qe_error` differs by at most this


class Quality(NamedTuple):
    """What a translation is ranked by. Lower is better in each field."""

    flag_level: tuple[int, ...]
    error_probability: float
    cost: float  # the model's score, negated if higher is better; 0 with no model


@dataclass(frozen=True)
class Ranking:
    """Compares checked translations of one source."""

    score_direction: int = 0  # 1 if a larger `qe_score` is worse, -1 if it is better, 0 with no model
    has_error_model: bool = True  # whether a meaning model or a memory has estimated `qe_error`

    def measure_quality(self, row: Row) -> Quality:
        """Return the quality of `row`, which has `mt` and the result columns."""
        is_missing = bool(row["src"].strip()) and not row["mt"].strip()
        critical_kinds = {finding["kind"] for finding in row["qe_findings"] if finding["severity"] == "critical"}
        probability = row["qe_error"]
        if not self.has_error_model:
            # `qe_error` then includes a prior that grows with length, which would favour omissions.
            prior = estimate_error_probability((), {LENGTH_FEATURE: len(split_words(blank_codes(row["mt"])))})
            probability = round(-math.expm1(compute_hazard(prior) - compute_hazard(probability)), 6)
        cost = self.score_direction * row["qe_score"] if self.score_direction else 0.0
        return Quality((is_missing, len(critical_kinds), len(row["qe_flags"])), probability, cost)

    def find_best(self, qualities: Sequence[Quality]) -> int:
        """Return the index of the best of `qualities`; of equal ones, the first."""
        best = min(qualities)
        max_probability = best.error_probability + (_SCORE_MARGIN if self.score_direction else 0)
        return min(
            (quality.cost, quality.error_probability, index)
            for index, quality in enumerate(qualities)
            if quality.flag_level == best.flag_level and quality.error_probability <= max_probability
        )[-1]

    def compare(self, first: Quality, second: Quality) -> int:
        """Return 1 if `first` is better, -1 if `second` is, and 0 if they differ only by rounding."""
        differences = first.error_probability - second.error_probability, first.cost - second.cost
        if first.flag_level == second.flag_level and max(map(abs, differences)) <= _TIE_MARGIN:
            return 0
        return -1 if self.find_best([first, second]) else 1
