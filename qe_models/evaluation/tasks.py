"""Evaluation tasks, one for each kind of gold annotation, and the bootstrap that compares systems on them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from qe_models.evaluation import metrics
from qe_models.evaluation.annotations import ALL_MARKED, AnnotatedFile

SOURCE_LENGTH = "source length"
ALL_ROWS, MEAN_OF_PAIRS = "all rows", "mean of pairs"
_NO_PAIR = "no pair"
_BEST_SHARE = 0.3

type Role = Literal["main", "alternatives", "baselines", "peers"]


@dataclass(frozen=True)
class Prediction:
    """What one predictor gives on a task: the values that its metrics are computed from, with NaN in a missing row."""

    name: str
    role: Role
    values: np.ndarray  # [row, value]; value 1 is the gold annotation

    @property
    def is_present(self) -> np.ndarray:
        return ~np.isnan(self.values[:, :2]).any(axis=1)


@dataclass(frozen=True)
class Task:
    """How to measure predictions against the gold column `name`."""

    name: str
    title: str
    primary_metric: str
    get_predictions: Callable[[AnnotatedFile, str], Iterator[Prediction]]
    compute_metrics: Callable[[np.ndarray], dict[str, float]]
    compute_primary: Callable[[np.ndarray], float]


def _find_long_sources(file: AnnotatedFile) -> np.ndarray:
    """Return the length baseline's decision: whether a row's source is longer than its language pair's median."""
    lengths, is_long = np.nan_to_num(file.columns["source_length"]), np.zeros(len(file.source_ids), bool)
    for pair in np.unique(file.language_pairs):
        mask = file.language_pairs == pair
        is_long[mask] = lengths[mask] > np.median(lengths[mask])
    return is_long


def _iter_risks(file: AnnotatedFile, own_columns: tuple[str, str]) -> Iterator[tuple[str, Role, np.ndarray]]:
    """Yield each predictor's values, signed so that higher is worse. The first of `own_columns` present is the main."""
    for index, column in enumerate(filter(file.has_column, own_columns)):
        sign = -1 if column == "qe_score" and file.score_is_higher_better is not False else 1
        yield column, "alternatives" if index else "main", sign * file.columns[column]
    if file.has_column("source_length"):
        yield SOURCE_LENGTH, "baselines", file.columns["source_length"]
    for name, scores in file.peer_scores.items():
        yield name, "peers", -scores


def _get_score_predictions(file: AnnotatedFile, column: str) -> Iterator[Prediction]:
    """`qe_score` is correlated as it is. Other predictors are signed to run in the labels' direction."""
    is_higher_better = file.label_is_higher_better
    if is_higher_better is None:
        is_higher_better = file.score_is_higher_better is not False
    for name, role, risks in _iter_risks(file, ("qe_score", "qe_error")) if file.has_column(column) else ():
        scores = file.columns[name] if (name, role) == ("qe_score", "main") else -risks if is_higher_better else risks
        yield Prediction(name, role, np.c_[scores, file.columns[column]])


def _compute_correlations(values: np.ndarray) -> dict[str, float]:
    correlations = metrics.correlations(*values.T)
    return {name: correlations[name] for name in ("pearson", "spearman", "kendall")}


def _get_error_predictions(file: AnnotatedFile, column: str) -> Iterator[Prediction]:
    """The values are the rank of the risk, the label, and the decision to flag the row if the predictor makes one."""
    for name, role, risks in _iter_risks(file, ("qe_error", "qe_score")) if file.has_column(column) else ():
        ranks = np.where(np.isnan(risks), np.nan, np.unique(risks, return_inverse=True)[1])
        decisions = {"main": file.columns["is_flagged"], "baselines": _find_long_sources(file)}
        yield Prediction(name, role, np.c_[ranks, file.columns[column], decisions.get(role, ranks * np.nan)])


def _build_histogram(values: np.ndarray) -> metrics.RankHistogram:
    return metrics.RankHistogram(values[:, 0].astype(int), values[:, 1])


def _compute_error_metrics(values: np.ndarray) -> dict[str, float]:
    histogram, (_, is_bad, is_flagged) = _build_histogram(values), values.T
    hits, bad_count, flagged_count = (is_bad * is_flagged).sum(), is_bad.sum(), is_flagged.sum()
    return {
        "auroc": histogram.compute_auroc(),
        "mcc": float(metrics.compute_mcc(hits, bad_count, flagged_count, len(values))),
        **metrics.compute_f1(hits, bad_count, flagged_count),
        "false_alarm_rate": metrics.divide(flagged_count - hits, len(values) - bad_count),
        "best_mcc": histogram.compute_best_mcc(),
        "bad_in_best_30": histogram.compute_bad_share(_BEST_SHARE),
        "bad_share": float(is_bad.mean()),
    }


def _get_overlap_predictions(file: AnnotatedFile, column: str) -> Iterator[Prediction]:
    """The values are `annotations.Counts`. `qe_spans` predicts edits, so it is the main predictor only of word tags."""
    overlaps = file.overlaps.get(column, {})
    preference = ("qe_spans", "qe_findings") if column == "tags" else ("qe_findings", "qe_spans")
    for index, name in enumerate(name for name in preference if name in overlaps):
        yield Prediction(name, "alternatives" if index else "main", overlaps[name])
    if (all_marked := overlaps.get(ALL_MARKED)) is not None:
        if file.has_column("source_length"):
            long_marked = np.where(_find_long_sources(file)[:, None], all_marked, all_marked * [0, 1, 0, 1])
            yield Prediction(SOURCE_LENGTH, "baselines", long_marked)
        yield Prediction(ALL_MARKED, "baselines", all_marked)


def _compute_span_metrics(values: np.ndarray) -> dict[str, float]:
    return metrics.compute_f1(*values.sum(axis=0)[:3])


def _compute_word_metrics(values: np.ndarray) -> dict[str, float]:
    hits, gold, predicted, total = values.sum(axis=0)
    bad = metrics.compute_f1(hits, gold, predicted)
    f1_ok = metrics.compute_f1(total - gold - predicted + hits, total - gold, total - predicted)["f1"]
    mcc = float(metrics.compute_mcc(hits, gold, predicted, total))
    return {"mcc": mcc, **bad, "f1_ok": f1_ok, "f1_mult": bad["f1"] * f1_ok}


def _create_overlap_task(name: str, title: str, primary: str, compute: Callable[..., dict[str, float]]) -> Task:
    return Task(name, title, primary, _get_overlap_predictions, compute, lambda values: compute(values)[primary])


TASKS = (
    Task(
        "label",
        "Scores",
        "pearson",
        _get_score_predictions,
        _compute_correlations,
        lambda values: metrics.compute_pearson(*values.T),
    ),
    Task(
        "bad",
        "Rows with an error",
        "auroc",
        _get_error_predictions,
        _compute_error_metrics,
        lambda values: _build_histogram(values).compute_auroc(),
    ),
    _create_overlap_task("spans", "Error spans in the MT, by character", "f1", _compute_span_metrics),
    _create_overlap_task("src_spans", "Error spans in the source, by character", "f1", _compute_span_metrics),
    _create_overlap_task("tags", "Word tags", "mcc", _compute_word_metrics),
)


def _average_defined(values: list[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return metrics.divide(sum(defined), len(defined))


class Measurement:
    """The metrics of one prediction: over all rows, for each language pair, and as the mean of the pairs."""

    def __init__(self, task: Task, prediction: Prediction, file: AnnotatedFile) -> None:
        self.task, self.prediction, self.mask = task, prediction, prediction.is_present
        self.values, self.source_ids = prediction.values[self.mask], file.source_ids[self.mask]
        pairs = file.language_pairs[self.mask]
        self.pair_masks = {pair or _NO_PAIR: pairs == pair for pair in np.unique(pairs).tolist() if any(pairs)}
        overall = task.compute_metrics(self.values)
        by_pair = {
            pair: {"n": int(mask.sum()), **task.compute_metrics(self.values[mask])}
            for pair, mask in self.pair_masks.items()
        }
        self.report: dict[str, Any] = {"n": len(self.values), **overall, "by_pair": by_pair}
        self.defined_pairs = [pair for pair in by_pair if not math.isnan(by_pair[pair][task.primary_metric])]
        if by_pair:
            self.report["mean_of_pairs"] = {
                name: _average_defined([report[name] for report in by_pair.values()]) for name in overall
            }
        # Pooling rewards a predictor for telling language pairs apart, so systems are compared on the mean.
        self.scope = MEAN_OF_PAIRS if len(by_pair) > 1 else ALL_ROWS
        self.headline = self.report.get("mean_of_pairs", overall)[task.primary_metric]
        self.headline_samples = np.empty(0)

    def add_intervals(self, resamples: int, for_all_metrics: bool) -> None:
        """Add 95% intervals of the primary metric to the report, and `for_all_metrics` of the others over all rows."""
        primary, compute_primary = self.task.primary_metric, self.task.compute_primary
        pair_masks = self.pair_masks if self.scope == MEAN_OF_PAIRS else {}
        overall_samples, pair_samples = [], {pair: list[float]() for pair in pair_masks}
        for indices in metrics.iter_bootstrap_indices(self.source_ids, resamples):
            sample = self.values.take(indices, axis=0)
            overall_samples.append(
                self.task.compute_metrics(sample) if for_all_metrics else {primary: compute_primary(sample)}
            )
            for pair, mask in pair_masks.items():
                pair_sample = sample.compress(mask.take(indices), axis=0)
                pair_samples[pair].append(compute_primary(pair_sample) if len(pair_sample) else math.nan)
        columns = {name: np.array([sample[name] for sample in overall_samples]) for name in overall_samples[0]}
        self.report["intervals"] = {name: metrics.compute_interval(samples) for name, samples in columns.items()}
        self.headline_samples = columns[primary]
        for pair, samples in pair_samples.items():
            self.report["by_pair"][pair]["intervals"] = {primary: metrics.compute_interval(samples)}
        if pair_samples and self.defined_pairs:
            self.headline_samples = np.mean([pair_samples[pair] for pair in self.defined_pairs], axis=0)
            self.report["mean_of_pairs"]["intervals"] = {primary: metrics.compute_interval(self.headline_samples)}

    def compare(self, other: Measurement) -> dict[str, Any] | None:
        """Return the paired difference from `other` in the primary metric, or None if they cover different rows."""
        if not np.array_equal(self.mask, other.mask):
            return None
        result = {"metric": self.task.primary_metric, "over": self.scope, "difference": self.headline - other.headline}
        if len(self.headline_samples):
            differences = self.headline_samples - other.headline_samples
            result |= {"interval": metrics.compute_interval(differences), "p": metrics.compute_bootstrap_p(differences)}
        return result
