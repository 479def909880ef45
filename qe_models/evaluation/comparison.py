"""The report of `qe evaluate`: every task that the files' annotations allow, beside baselines and peers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import xxhash

from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_models.evaluation import metrics
from qe_models.evaluation import scores as figures
from qe_models.evaluation.annotations import AnnotatedFile
from qe_models.evaluation.tasks import TASKS, Measurement, Prediction, Task

# The top-level keys that repeat a task's main figures: key -> (task, metric).
_SUMMARY_KEYS = {
    **{name: ("bad", name) for name in ("auroc", "mcc", "f1", "bad_in_best_30")},
    "span_f1": ("spans", "f1"),
    "src_span_f1": ("src_spans", "f1"),
    "word_mcc": ("tags", "mcc"),
    "word_f1": ("tags", "f1"),
}


def _align_files(files: Sequence[AnnotatedFile]) -> list[AnnotatedFile]:
    """Return `files` with common language pairs and source ids, so that they get the same bootstrap samples."""
    first = files[0]
    for file in files[1:]:
        if len(file.source_ids) != len(first.source_ids):
            raise InputError(
                f"{first.name} has {len(first.source_ids)} rows and {file.name} has {len(file.source_ids)}; "
                "compare systems on the same file"
            )
    with_sources = next((file for file in files if file.has_column("source_length")), first)
    pairs = next((file.language_pairs for file in files if any(file.language_pairs)), first.language_pairs)
    return [replace(file, source_ids=with_sources.source_ids, language_pairs=pairs) for file in files]


def _check_same_gold(task: Task, predictions: dict[str, Prediction]) -> None:
    (first_name, first), *others = predictions.items()
    for name, prediction in others:
        is_equal = np.isclose(prediction.values[:, 1], first.values[:, 1], atol=1e-6, equal_nan=True)
        if not is_equal.all():
            raise InputError(
                f"{name}, row {is_equal.argmin() + 1}: the {task.name} is not that of {first_name}; "
                "compare systems on the same rows, in the same order"
            )


def _build_scored(file: AnnotatedFile) -> figures.ScoredRows:
    scores, labels, match_scores, exact, hallucination = (file.columns[name] for name in figures.SCORE_COLUMNS)
    return figures.ScoredRows(
        file.name, scores, labels, file.language_pairs, match_scores, exact == 1, hallucination == 1, file.source_ids
    )


def _measure(task: Task, prediction: Prediction, file: AnnotatedFile, resamples: int) -> Measurement:
    measurement = Measurement(task, prediction, file)
    if resamples := metrics.limit_resamples(resamples, measurement.report["n"]):
        has_score_intervals = task.name == "label" and file.has_column("qe_score")  # from `figures.evaluate`
        measurement.add_intervals(resamples, prediction.role == "main" and not has_score_intervals)
    return measurement


def _evaluate_task(
    task: Task, files: Sequence[AnnotatedFile], reports: dict[str, dict[str, Any]], resamples: int
) -> list[dict[str, Any]]:
    """Add a section for `task` to the `reports` of the files that allow it. Return the paired tests between them."""
    predictions = {
        file.name: [item for item in task.get_predictions(file, task.name) if item.is_present.any()] for file in files
    }
    main_predictions = {name: items[0] for name, items in predictions.items() if items and items[0].role == "main"}
    for name, items in predictions.items():
        if name not in main_predictions and (items or main_predictions):
            reason = "the file has no qe_findings or qe_spans" if items else "the file has no such column"
            reports[name]["notes"].append(f"Not evaluated: {task.name}, as {reason}.")
    if not main_predictions:
        return []
    _check_same_gold(task, main_predictions)
    main_measurements: dict[str, Measurement] = {}
    cache: dict[int, Measurement] = {}  # the files usually share their baselines and peers
    for file in (file for file in files if file.name in main_predictions):
        main = main_measurements[file.name] = _measure(task, main_predictions[file.name], file, resamples)
        report = reports[file.name]
        section = report[task.name] = {"predictor": main.prediction.name, **main.report}
        section["unlabelled"] = int((~main.mask).sum())
        for prediction in predictions[file.name][1:]:
            if (key := xxhash.xxh3_64_intdigest(prediction.values.tobytes())) not in cache:
                cache[key] = _measure(task, prediction, file, resamples)
            other_report = cache[key].report | {"paired": main.compare(cache[key])}
            section.setdefault(prediction.role, {})[prediction.name] = other_report
        if section["unlabelled"]:
            noun = "label" if task.name == "label" else f"value in {task.name}"
            report["notes"].append(f"Left out {format_count(section['unlabelled'], 'row')} with no {noun}.")
        if main.defined_pairs and (undefined := sorted(main.pair_masks.keys() - main.defined_pairs)):
            report["notes"].append(
                f"The mean of pairs omits {', '.join(undefined)}, where {task.primary_metric} is undefined."
            )
    return [
        {"task": task.name, "a": first, "b": second, **paired}
        for first, second in combinations(main_measurements, 2)
        if (paired := main_measurements[first].compare(main_measurements[second]))
    ]


def _describe_assumptions(file: AnnotatedFile) -> list[str]:
    notes = []
    if not file.has_column("source_length"):
        notes.append("No length baseline: the file has no src column.")
    has_score, has_label = file.has_column("qe_score"), file.has_column("label")
    if has_score and file.has_column("bad") and file.score_is_higher_better is None:
        notes.append("The file has no qe_higher_is_better column, so a higher qe_score is taken as better.")
    if has_label and not has_score and file.label_is_higher_better is None:
        notes.append("The label's column does not name its direction, so a higher label is taken as better.")
    if has_label and {file.score_is_higher_better, file.label_is_higher_better} == {True, False}:
        notes.append("qe_score and the label run in opposite directions, so a negative correlation is agreement.")
    return notes


def _summarize(file: AnnotatedFile, report: dict[str, Any], resamples: int) -> dict[str, Any]:
    """Return the top-level figures of `report`. Without `qe_score`, the correlations are those of `qe_error`."""
    sections = [report[task.name] for task in TASKS if task.name in report]
    if not sections:
        reasons = " ".join(note for note in report["notes"] if note.startswith("Not evaluated"))
        raise InputError(
            f"{file.name}: no labels to evaluate against; give a file with a column label, bad, spans or tags, "
            f"or give --labels. {reasons}".rstrip()
        )
    gold = np.concatenate(
        [file.columns["label"], file.columns["bad"]]
        + [counts[:, 1] for overlaps in file.overlaps.values() for counts in list(overlaps.values())[-1:]]
    )
    return {
        "n": sections[0]["n"],
        **{name: report.get("label", {}).get(name, math.nan) for name in metrics.METRIC_NAMES},
        **{key: report[task][metric] for key, (task, metric) in _SUMMARY_KEYS.items() if task in report},
        "unlabelled": sections[0]["unlabelled"],
        "signature": {
            "labels": xxhash.xxh3_64_hexdigest(gold.tobytes()),
            "resamples": metrics.limit_resamples(resamples, sections[0]["n"]),
        },
    }


def evaluate_files(files: Sequence[AnnotatedFile], resamples: int) -> dict[str, Any]:
    """Return `systems`, a report for each of `files`, and the `williams` and `paired` tests between them."""
    files = _align_files(files)
    reports: dict[str, dict[str, Any]] = {
        file.name: {"notes": file.notes + _describe_assumptions(file)} for file in files
    }
    paired = [test for task in TASKS for test in _evaluate_task(task, files, reports, resamples)]
    scored = [_build_scored(file) for file in files if file.has_column("qe_score") and file.has_column("label")]
    match_source = next((system for system in scored if system.has_matches), None)
    score_reports = {system.name: figures.evaluate_scores(system, resamples, match_source) for system in scored}
    systems = {
        file.name: _summarize(file, reports[file.name], resamples)
        | score_reports.get(file.name, {})
        | reports[file.name]
        for file in files
    }
    return {"systems": systems, "williams": figures.run_williams_tests(scored), "paired": paired}
