"""Scores against numeric labels: overall, by language pair and by match band, and between systems."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import xxhash

from qe_data.io.columns import Row
from qe_data.runtime.errors import InputError
from qe_models.evaluation import metrics

SCORE_COLUMNS = ("qe_score", "label", "fm_score", "fm_exact", "hallucination")


@dataclass
class ScoredRows:
    """One system's scores and labels, with an array element for each row. A missing label or match score is NaN."""

    name: str
    scores: np.ndarray
    labels: np.ndarray
    language_pairs: np.ndarray
    match_scores: np.ndarray
    is_exact_match: np.ndarray
    is_hallucination: np.ndarray
    source_ids: np.ndarray  # equal for translations of one source, which the bootstrap draws together

    @classmethod
    def from_rows(cls, rows: Iterable[Row], name: str) -> ScoredRows:
        """Collect the `SCORE_COLUMNS` of `rows`. `name` identifies the system in reports and errors."""
        language_pairs, values = [], []
        for row_number, row in enumerate(rows, 1):
            if row.get("qe_score") is None:
                raise InputError(f"{name}, row {row_number}: no qe_score; score the file with `qe score` first")
            language_pairs.append(row.get("lp") or "")
            values.append([row.get(column) for column in SCORE_COLUMNS])
        scores, labels, match_scores, exact, hallucination = np.array(values, float).T
        if np.isnan(labels).all():
            raise InputError(
                f"{name}: no labels to evaluate against; score a file with a label column, or give --labels"
            )
        source_ids = np.arange(len(scores))
        return cls(
            name, scores, labels, np.array(language_pairs), match_scores, exact == 1, hallucination == 1, source_ids
        )

    @property
    def has_label(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def has_matches(self) -> bool:
        return not np.isnan(self.match_scores).all()

    def compute_metrics(self, mask: np.ndarray) -> dict[str, Any]:
        """Return `n` and the metrics over the labelled rows that `mask` selects."""
        mask = mask & self.has_label
        return {"n": int(mask.sum()), **metrics.correlations(self.scores[mask], self.labels[mask])}

    def bootstrap_metrics(self, resamples: int) -> dict[str, np.ndarray]:
        """Return each metric's values on `resamples` bootstrap samples of the labelled rows."""
        scores, labels = self.scores[self.has_label], self.labels[self.has_label]
        samples = [
            metrics.correlations(scores[indices], labels[indices])
            for indices in metrics.iter_bootstrap_indices(self.source_ids[self.has_label], resamples)
        ]
        return {name: np.array([sample[name] for sample in samples]) for name in metrics.METRIC_NAMES}


def _group_by_match_band(system: ScoredRows) -> dict[str, np.ndarray]:
    """Return a row mask for each tenth of the match score, and one for exact matches."""
    tenths = np.clip(np.floor(system.match_scores * 10 + 1e-9), 0, 9)
    bands = {f"0.{tenth}0-0.{tenth}9": (tenths == tenth) & ~system.is_exact_match for tenth in range(10)}
    return bands | {"exact": system.is_exact_match}


def evaluate_scores(
    system: ScoredRows, resamples: int = 1000, match_source: ScoredRows | None = None
) -> dict[str, Any]:
    """Return the report on `system`. Match bands come from `match_source` if given, so that systems share them."""

    def evaluate_groups(masks: dict[str, np.ndarray]) -> dict[str, Any]:
        return {name: system.compute_metrics(mask) for name, mask in masks.items() if (mask & system.has_label).any()}

    report = system.compute_metrics(system.has_label) | {"unlabelled": int((~system.has_label).sum())}
    if resamples := metrics.limit_resamples(resamples, report["n"]):
        samples = system.bootstrap_metrics(resamples)
        report["intervals"] = {name: metrics.compute_interval(values) for name, values in samples.items()}
    pairs, is_exact = system.language_pairs, system.is_exact_match
    report["by_pair"] = evaluate_groups({pair: pairs == pair for pair in np.unique(pairs).tolist() if pair})
    report["by_band"] = evaluate_groups(_group_by_match_band(match_source or system))
    if (is_exact & system.has_label).any():
        report["exact_apart"] = evaluate_groups({"exact matches": is_exact, "other rows": ~is_exact})
    if system.is_hallucination.any():  # WMT's labels rise with quality
        report["hallucination_auroc"] = metrics.compute_auroc(-system.scores, system.is_hallucination)
    report["signature"] = {"labels": xxhash.xxh3_64_hexdigest(system.labels.tobytes()), "resamples": resamples}
    return report


def run_williams_tests(systems: Sequence[ScoredRows]) -> list[dict[str, Any]]:
    """Return the Williams test on Pearson r for every two `systems`, which must have the same labels."""
    tests = []
    for first, second in combinations(systems, 2):
        first_scores, second_scores, labels = (
            values[first.has_label] for values in (first.scores, second.scores, first.labels)
        )
        r12, r13 = metrics.compute_pearson(first_scores, labels), metrics.compute_pearson(second_scores, labels)
        t, p = metrics.williams_test(r12, r13, metrics.compute_pearson(first_scores, second_scores), len(labels))
        tests.append({"a": first.name, "b": second.name, "difference": r12 - r13, "t": t, "p": p})
    return tests


def replace_nan_with_none(report: Any) -> Any:
    """Return `report` with None for every non-finite float, as strict JSON requires."""
    if isinstance(report, dict):
        return {key: replace_nan_with_none(value) for key, value in report.items()}
    if isinstance(report, list):
        return [replace_nan_with_none(value) for value in report]
    return None if isinstance(report, float) and not math.isfinite(report) else report
