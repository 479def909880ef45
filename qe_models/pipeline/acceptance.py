"""The policy that decides which segments may skip review, at a stated risk.

Among segments of one score, those with poor matches are wrong more often. So each band of match score has its own
threshold, and the promise holds for a job of any size and any mix of matches.

A threshold comes from fixed-sequence binomial tests, as in Learn then Test (Angelopoulos et al., 2021): thresholds are
tried from strict to lenient, and the first that fails ends the search, so their number needs no correction.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy from scipy.special import betaincinv

from qe_data.io.columns import Batch, Row
from qe_data.labels.scale import LabelScale
from qe_data.runtime.errors import InputError

CONFIDENCE = 0.95
CALIBRATION_COLUMNS = ("qe_score", "qe_flags", "label", "fm_score", "fm_exact", "qe_error", "bad")
# The promise of no major error is that on a label of 0 or 1, with `qe_error` as the score.
ERROR_SCALE, MAX_ERROR_LABEL = LabelScale("major_error", False, 0, 1), 0.5
MATCH_BAND_EDGES = (0.3, 0.5, 0.7, 0.85)
# A first test on few rows would often fail at random, and end the search. It takes this share of the candidate rows,
# within the sizes at which the risk predicts these numbers of bad rows.
_INITIAL_SHARE, _INITIAL_BAD_COUNTS = 0.15, (10, 40)
_STEP_FACTOR, _MIN_STEP = 1.01, 10
_STRICTER_RISKS = (0.1, 0.05, 0.02, 0.01)


def get_direction(scale: LabelScale) -> int:
    """Return 1 if larger labels of `scale` are worse, and -1 if they are better."""
    if scale.higher_is_better is None:
        raise InputError("the model does not say which way its labels run; give --higher_is_better true or false")
    return -1 if scale.higher_is_better else 1


def describe_failure(scale: LabelScale, accept: float) -> str:
    """Return the predicate of a sentence about the rows that break the promise."""
    return "have a major error" if scale == ERROR_SCALE else f"are worse than {accept:g}"


class Calibration(NamedTuple):
    """Labelled rows, with the scores of a model that was not trained on them."""

    scores: np.ndarray
    labels: np.ndarray
    is_flagged: np.ndarray
    match_scores: np.ndarray  # NaN without a memory
    is_exact: np.ndarray
    groups: np.ndarray  # rows of one document share a number

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> Calibration:
        scores, labels, match_scores, is_exact = (
            np.array([row.get(name) for row in rows], float) for name in ("qe_score", "label", "fm_score", "fm_exact")
        )
        is_flagged = np.array([bool(row["qe_flags"]) for row in rows], bool)
        groups = [-1 - index if row.get("group") is None else row["group"] for index, row in enumerate(rows)]
        return cls(scores, labels, is_flagged, match_scores, is_exact == 1, np.array(groups, int))

    def select(self, indices: np.ndarray) -> Calibration:
        return Calibration(*(column[indices] for column in self))


def _compute_risk_bound(is_bad: np.ndarray, groups: np.ndarray) -> float:
    """Return the upper confidence bound of the share of bad rows. If they cluster in `groups`, they count as fewer."""
    deviations = is_bad - is_bad.mean()
    group_sums = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    design_effect = max(1.0, float(group_sums @ group_sums) / (float(deviations @ deviations) or 1))
    bad_count, row_count = is_bad.sum() / design_effect, len(is_bad) / design_effect
    return 1.0 if is_bad.all() else float(betaincinv(bad_count + 1, row_count - bad_count, CONFIDENCE))


def find_threshold(rows: Calibration, scale: LabelScale, accept: float, risk: float) -> tuple[float | None, str]:
    """Return the most lenient threshold that keeps the promise on `rows`, or None and the reason."""
    sign = get_direction(scale)
    # Many safe rows leave room, on average, for some that the model itself expects to fail. Those never pass.
    is_candidate = sign * rows.scores <= sign * accept if scale.low is not None else True
    rows = rows.select(~rows.is_flagged & is_candidate)
    rows = rows.select(np.argsort(sign * rows.scores, kind="stable"))
    scores, is_bad = sign * rows.scores, sign * rows.labels > sign * accept
    min_size = math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - risk))
    threshold = None
    reason = (
        f"it takes at least {min_size} unflagged calibration rows that score that well, and there are {len(scores)}"
    )
    min_bad_count, max_bad_count = _INITIAL_BAD_COUNTS
    initial_size = np.clip(_INITIAL_SHARE * len(scores), min_bad_count / risk, max_bad_count / risk)
    size = min(len(scores), max(min_size, math.ceil(initial_size)))
    while size >= min_size:
        size = int(np.searchsorted(scores, scores[size - 1], side="right"))  # rows that tie go together
        if (bound := _compute_risk_bound(is_bad[:size], rows.groups[:size])) > risk:
            alternative = "" if scale == ERROR_SCALE else " a more lenient --accept,"
            reason = (
                f"{is_bad[:size].sum()} of the {size} best-scored calibration rows {describe_failure(scale, accept)}; "
                f"it would take a --risk of about {math.ceil(100 * bound) / 100:g},{alternative} or more labelled rows"
            )
            break
        threshold = sign * float(scores[size - 1])
        size = min(len(scores), max(size + _MIN_STEP, math.ceil(size * _STEP_FACTOR))) if size < len(scores) else 0
    return threshold, reason


@dataclass(frozen=True, eq=False)
class AcceptancePolicy:
    """Accepts an unflagged row that scores no worse than the threshold of its band of match score."""

    scale: LabelScale
    accept: float
    risk: float
    thresholds: tuple[float | None, ...] = (None,)  # one for each band; None accepts nothing in that band
    band_edges: tuple[float, ...] = ()
    reason: str = ""  # why nothing is accepted, if no band has a threshold
    rows: Calibration | None = None  # that back the thresholds
    origins: Sequence[str] = ()  # of the calibration's labels
    column: str = "qe_score"  # the score that the thresholds apply to

    @classmethod
    def calibrate(
        cls, scored: Iterable[Row], scale: LabelScale, accept: float, risk: float, by_match: bool = True
    ) -> AcceptancePolicy:
        """Return the policy that the labelled rows in `scored` back. They must not have been used in training.

        A row may be from a new document, so rows scored with their document hidden are used where there are any.
        Without `by_match`, or without match scores, there is one band.
        """
        rows = [row for row in scored if row.get("label") is not None]
        calibration = Calibration.from_rows([row for row in rows if row.get("hidden") == "document"] or rows)
        has_bands = by_match and not np.isnan(calibration.match_scores).all()
        return cls(scale, accept, risk, band_edges=MATCH_BAND_EDGES if has_bands else ()).fit_thresholds(calibration)

    @classmethod
    def calibrate_errors(cls, scored: Iterable[Row], risk: float, by_match: bool = True) -> AcceptancePolicy:
        """Return the policy on `qe_error` that the rows of `scored` with a value of `bad` back. See `calibrate`."""
        rows = (row | {"qe_score": row.get("qe_error"), "label": row.get("bad")} for row in scored)
        return replace(cls.calibrate(rows, ERROR_SCALE, MAX_ERROR_LABEL, risk, by_match), column="qe_error")

    def fit_thresholds(self, rows: Calibration) -> AcceptancePolicy:
        """Return this policy with the threshold of each band fitted on `rows`.

        A band with few rows may take the threshold of its rows pooled with all worse matches, which is the stricter
        one where risk falls with the match score. It does not if its own rows break the promise at that threshold.
        """
        sign, bands = get_direction(self.scale), self._find_bands(rows.match_scores)
        is_bad, thresholds, reason = sign * rows.labels > sign * self.accept, [], ""
        for band in range(len(self.band_edges) + 1):
            band_threshold, _ = find_threshold(rows.select(bands == band), self.scale, self.accept, self.risk)
            pooled_threshold, reason = find_threshold(rows.select(bands <= band), self.scale, self.accept, self.risk)
            if pooled_threshold is not None:
                is_accepted = (bands == band) & ~rows.is_flagged & (sign * rows.scores <= sign * pooled_threshold)
                if is_bad[is_accepted].sum() > self.risk * is_accepted.sum():
                    pooled_threshold, reason = None, "no band of match scores keeps the promise; raise --risk"
            candidates = [threshold for threshold in (band_threshold, pooled_threshold) if threshold is not None]
            thresholds.append(max(candidates, key=lambda threshold: sign * threshold, default=None))
        return replace(self, thresholds=tuple(thresholds), reason=reason, rows=rows)

    def _find_bands(self, match_scores: np.ndarray) -> np.ndarray:
        return np.digitize(np.nan_to_num(match_scores), self.band_edges)

    def is_within_threshold(self, scores: np.ndarray, match_scores: np.ndarray) -> np.ndarray:
        """Return whether each of `scores` passes in the band of its match score."""
        sign, thresholds = get_direction(self.scale), np.array(self.thresholds, float)  # None becomes NaN, which fails
        return sign * scores <= sign * thresholds[self._find_bands(match_scores)]

    def __call__(self, scored: Batch) -> list[bool]:
        """Return `qe_accept` for each row of `scored`."""
        row_count, sign = len(scored["qe_score"]), get_direction(self.scale)
        match_scores = np.array(scored.get("fm_score", [0] * row_count), float)
        is_accepted = self.is_within_threshold(np.array(scored[self.column], float), match_scores)
        is_accepted &= np.array([not flags for flags in scored["qe_flags"]], bool)
        if self.column == "qe_evidence_score":  # the score that is shown must agree
            is_accepted &= sign * np.array(scored["qe_score"], float) <= sign * self.accept
        if "fm_exact" in scored and not self.accepts_exact:
            is_accepted &= ~np.array(scored["fm_exact"], bool)
        return is_accepted.tolist()

    @property
    def promises_no_error(self) -> bool:
        """Whether the promise is about major errors, and not about the model's label."""
        return self.scale == ERROR_SCALE

    @property
    def has_threshold(self) -> bool:
        return any(threshold is not None for threshold in self.thresholds)

    @property
    def calibration_row_count(self) -> int:
        return len(self.rows.scores) if self.rows else 0

    @property
    def accepts_exact(self) -> bool:
        """Whether the calibration has an unflagged exact match. Without one it cannot vouch for any."""
        return bool(self.rows and (self.rows.is_exact & ~self.rows.is_flagged).any())

    @property
    def unedited_share(self) -> float | None:
        """For edit rates, the share of the accepted calibration rows that needed no edit."""
        if not self.rows or not set(self.scale.kind.split("+")) <= {"ter", "hter"}:
            return None
        is_accepted = ~self.rows.is_flagged & self.is_within_threshold(self.rows.scores, self.rows.match_scores)
        return float(np.mean(self.rows.labels[is_accepted] == 0)) if is_accepted.any() else None

    @property
    def base_risk(self) -> float | None:
        """The share of all calibration rows that are worse than `accept`."""
        if not (self.rows and self.calibration_row_count):
            return None
        sign = get_direction(self.scale)
        return float(np.mean(sign * self.rows.labels > sign * self.accept))

    def find_stricter_risk(self) -> float | None:
        """Return a risk well below `base_risk` at which some segments still pass."""
        for risk in _STRICTER_RISKS:
            is_stricter = risk < 0.75 * (self.base_risk or 0)
            if self.rows and is_stricter and replace(self, risk=risk).fit_thresholds(self.rows).has_threshold:
                return risk
        return None
