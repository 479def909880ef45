"""Metrics for scores, binary labels and error spans, their bootstrap intervals, and the Williams test."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import scipy  # it loads scipy.stats on first use, which takes a second
from numpy.typing import ArrayLike

METRIC_NAMES = ("pearson", "spearman", "kendall", "rmse", "mae")
_MAX_RESAMPLED_ROWS = 5_000_000  # summed over all resamples
_MIN_RESAMPLES = 100
_SEVERITY_MISMATCH_CREDIT = 0.5

type ErrorSpan = tuple[int, int, bool]  # start, end, and whether the error is major or critical


def divide(numerator: float, denominator: float) -> float:
    """Return the quotient, or NaN if `denominator` is zero."""
    return float(numerator / denominator) if denominator else math.nan


def compute_pearson(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return Pearson's r, or NaN if `scores` or `labels` is constant."""
    return float(np.corrcoef(scores, labels)[0, 1]) if len(scores) and np.ptp(scores) and np.ptp(labels) else math.nan


def correlations(scores: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    """Return Pearson r, Spearman ρ, Kendall τ-b, RMSE and MAE. A correlation with a constant is NaN."""
    scores, labels = np.asarray(scores, float), np.asarray(labels, float)
    if scores.shape != labels.shape:
        raise ValueError(f"{len(scores)} scores for {len(labels)} labels")
    errors = scores - labels
    values = dict.fromkeys(METRIC_NAMES, math.nan) | {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(abs(errors))}
    if not math.isnan(pearson := compute_pearson(scores, labels)):
        values["pearson"] = pearson
        values["spearman"] = compute_pearson(scipy.stats.rankdata(scores), scipy.stats.rankdata(labels))
        method = "asymptotic" if len(scores) > 2 else "auto"
        values["kendall"] = scipy.stats.kendalltau(scores, labels, method=method).statistic
    return {name: float(value) for name, value in values.items()}


def williams_test(r12: float, r13: float, r23: float, n: int) -> tuple[float, float]:
    """Return Williams's t and two-sided p for the hypothesis `r12 == r13`, where variable 1 is the labels."""
    if n <= 3:
        return math.nan, math.nan
    if math.isclose(r12, r13, abs_tol=1e-12):
        return 0.0, 1.0
    determinant = max(0.0, 1 - r12**2 - r13**2 - r23**2 + 2 * r12 * r13 * r23)
    variance = 2 * determinant * (n - 1) / (n - 3) + ((r12 + r13) / 2) ** 2 * (1 - r23) ** 3
    t = (r12 - r13) * math.sqrt((n - 1) * (1 + r23) / max(variance, 1e-300))
    return t, float(2 * scipy.stats.t.sf(abs(t), n - 3))


def limit_resamples(resamples: int, row_count: int) -> int:
    """Return `resamples`, reduced for a large `row_count` so that the bootstrap's time stays bounded."""
    return min(resamples, max(_MIN_RESAMPLES, _MAX_RESAMPLED_ROWS // row_count))


def iter_bootstrap_indices(cluster_ids: np.ndarray, resamples: int) -> Iterator[np.ndarray]:
    """Yield the row indices of `resamples` bootstrap samples, which draw rows with equal `cluster_ids` together.

    The seed is fixed, so every system gets the same samples and differences between systems are paired.
    """
    distinct_ids, clusters = np.unique(cluster_ids, return_inverse=True)
    generator, cluster_count = np.random.default_rng(0), len(distinct_ids)
    for _ in range(resamples):
        draw_counts = np.bincount(generator.integers(cluster_count, size=cluster_count), minlength=cluster_count)
        yield np.repeat(np.arange(len(clusters)), draw_counts[clusters])


def compute_interval(samples: ArrayLike) -> list[float]:
    """Return the 95% percentile interval of the finite `samples`."""
    finite = np.asarray(samples, float)[np.isfinite(samples)]
    return np.percentile(finite, [2.5, 97.5]).tolist() if len(finite) else [math.nan] * 2


def compute_bootstrap_p(differences: np.ndarray) -> float:
    """Return the two-sided p-value for a zero difference, from its bootstrap samples `differences`."""
    finite = differences[np.isfinite(differences)]
    tail_count = min((finite <= 0).sum(), (finite >= 0).sum())
    return min(1.0, 2 * float(tail_count + 1) / (len(finite) + 1)) if len(finite) else math.nan


class RankHistogram:
    """The counts of bad and good rows at each rank of predicted risk. Tied rows share a rank."""

    def __init__(self, ranks: np.ndarray, is_bad: np.ndarray) -> None:
        """`ranks` are non-negative integers that rise with the risk."""
        self.bad_counts = np.bincount(ranks, is_bad)
        self.good_counts = np.bincount(ranks) - self.bad_counts

    def compute_auroc(self) -> float:
        """Return the probability that a bad row ranks above a good one; a tie counts half."""
        good_below = np.cumsum(self.good_counts) - self.good_counts / 2
        return divide((self.bad_counts * good_below).sum(), self.bad_counts.sum() * self.good_counts.sum())

    def compute_bad_share(self, coverage: float) -> float:
        """Return the share of bad rows among the least risky `coverage` of rows. Ties at the cut count pro rata."""
        row_totals = np.cumsum(np.r_[0, self.bad_counts + self.good_counts])
        kept_count = coverage * row_totals[-1]
        return divide(np.interp(kept_count, row_totals, np.cumsum(np.r_[0, self.bad_counts])), kept_count)

    def compute_best_mcc(self) -> float:
        """Return the highest MCC over all thresholds. It is optimistic, as the labels choose the threshold."""
        hits, false_alarms = np.cumsum(self.bad_counts[::-1]), np.cumsum(self.good_counts[::-1])
        return float(compute_mcc(hits, hits[-1], hits + false_alarms, hits[-1] + false_alarms[-1]).max())


def compute_auroc(risks: np.ndarray, is_bad: np.ndarray) -> float:
    """Return the probability that a row with `is_bad` has higher `risks` than another; NaN without both classes."""
    return RankHistogram(np.unique(risks, return_inverse=True)[1], is_bad).compute_auroc()


def compute_mcc(hits: ArrayLike, gold: ArrayLike, predicted: ArrayLike, total: ArrayLike) -> np.ndarray:
    """Return MCC from the counts of true positives, gold positives, predicted positives and items; 0 if undefined."""
    hits, gold, predicted, total = (np.asarray(count, float) for count in (hits, gold, predicted, total))
    denominator = np.sqrt(gold * predicted * (total - gold) * (total - predicted))
    return (hits * total - gold * predicted) / np.where(denominator > 0, denominator, np.inf)


def compute_binary_mcc(predicted: ArrayLike, actual: ArrayLike) -> float:
    """Return the MCC of the boolean arrays `predicted` and `actual`; 0 if either is constant."""
    predicted, actual = np.asarray(predicted, bool), np.asarray(actual, bool)
    return float(compute_mcc((predicted & actual).sum(), actual.sum(), predicted.sum(), len(actual)))


def compute_f1(hits: float, gold: float, predicted: float) -> dict[str, float]:
    """Return F1, precision and recall from the counts of true positives, gold positives and predicted positives."""
    return {
        "f1": divide(2 * hits, gold + predicted),
        "precision": divide(hits, predicted),
        "recall": divide(hits, gold),
    }


def _count_span_coverage(spans: Iterable[ErrorSpan], length: int) -> np.ndarray:
    coverage = np.zeros((2, length))  # [minor or major, character]
    for start, end, is_major in spans:
        coverage[int(is_major), start:end] += 1
    return coverage


def count_span_overlap(
    gold: Iterable[ErrorSpan], predicted: Iterable[ErrorSpan], length: int
) -> tuple[float, float, float]:
    """Return the credited, gold and predicted character counts for a text of `length` characters.

    This is the character-level F1 of WMT25's error span task: a character counts once for each span that covers it,
    and earns full credit at the right severity and half credit at the other.
    """
    gold_coverage, predicted_coverage = _count_span_coverage(gold, length), _count_span_coverage(predicted, length)
    same_severity = np.minimum(gold_coverage, predicted_coverage).sum()
    any_severity = np.minimum(gold_coverage.sum(0), predicted_coverage.sum(0)).sum()
    credit = same_severity + _SEVERITY_MISMATCH_CREDIT * (any_severity - same_severity)
    return credit, gold_coverage.sum(), predicted_coverage.sum()
