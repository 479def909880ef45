"""Tuning, measuring and calibrating a fitted model on held-out rows, with their own memory entries hidden."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np
from datasets import Dataset

from qe_data.io.columns import Batch, Row
from qe_data.io.reading import build_dataset
from qe_data.io.spooling import BATCH_SIZE
from qe_data.io.tables import split_batch
from qe_data.io.writing import write
from qe_data.labels.edit_rates import find_token_spans, remap_tags, tag_bad_words
from qe_data.labels.scale import list_distinct_values
from qe_data.labels.splits import assign_groups, compute_origin_keys
from qe_data.memory.matches import Hide
from qe_data.memory.memory import Memory, Sketch
from qe_data.runtime.errors import TrainingFailed
from qe_data.text.words import compute_source_key, find_word_spans
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import CALIBRATION, OUT_OF_FOLD, SCORES, ModelMetadata
from qe_models.evaluation.metrics import compute_binary_mcc
from qe_models.evaluation.scores import ScoredRows, evaluate_scores, replace_nan_with_none
from qe_models.pipeline.acceptance import CALIBRATION_COLUMNS
from qe_models.pipeline.calibration import hash_error_weights
from qe_models.pipeline.estimator import Estimator
from qe_models.pipeline.resources import build_checker
from qe_models.predictors.interface import Predictor
from qe_models.predictors.loading import load_predictor
from qe_models.training.preparation import TrainingRows, format_evidence_as_arrays, look_up_rows, mark_originals
lazy from qe_models.predictors.blend import BlendPredictor
lazy from qe_models.predictors.encoder import EncoderPredictor
lazy from qe_models.training.error_heads import calibrate_error_heads

_TEXT_FREE_COLUMNS = (*CALIBRATION_COLUMNS, "lp", "hallucination")
_WORD_LEVEL_COLUMNS = ("mt", "ref", "word_tags", "qe_spans")
_MAX_THRESHOLD_ROWS, _MAX_OUT_OF_FOLD_ROWS = 500, 30_000
_MIN_STEPS_FOR_COLLAPSE = 200  # after fewer steps, a new head is still nearly constant
_MAX_PEARSON_LOSS = 0.05  # of a blend's trees against the blend, for `--accept` to use the trees


def tune_and_measure(
    directory: Path, metadata: ModelMetadata, training_rows: TrainingRows, always_out_of_fold: bool = False
) -> ModelMetadata:
    """Tune the model in `directory` on dev, and return `metadata` with its settings and its dev and test metrics.

    The scores that calibrate `--accept` are written to `directory`, without any text. With `always_out_of_fold`, a
    blend is calibrated on its trees even if they are much less accurate than the blend.
    """
    estimator, data, metrics = _tune_on_dev(directory, metadata, training_rows), training_rows.data, {}
    is_dev_in_memory = data.memory and data.memory.contains_sources(compute_origin_keys(data.dev)).mean() > 0.5
    for split, rows in (("dev", data.dev), ("test", data.test)):
        if rows is None:
            continue
        for hide in _list_hide_modes(rows, metadata, data.memory):
            name = split if hide == "source" else f"{split}_document_hidden"
            if split == "dev":
                scored = _score_split(estimator, training_rows.get_dev_rows(metadata, hide), hide)
            else:
                scored = _score_split(estimator, look_up_rows(rows, metadata, data.memory, hide), hide)
            text_free = scored.select_columns(
                [column for column in _TEXT_FREE_COLUMNS if column in scored.column_names]
            )
            system = ScoredRows.from_rows(text_free, name)
            metrics[name] = replace_nan_with_none(evaluate_scores(system, resamples=0))
            if estimator.predictor.predicts_word_errors:
                metrics[name]["word_mcc"] = _compute_word_mcc(scored)
            write(text_free, directory / SCORES / f"{name}.jsonl")
            if name == "dev":
                _check_not_collapsed(system.scores, metrics[name]["pearson"], metadata)
            # Dev documents that are in the memory match themselves, unlike a new job, so the hidden view overwrites.
            if split == "dev" and len(data.calibration_indices) and (hide == "source" or is_dev_in_memory):
                indices = data.calibration_indices[
                    training_rows.mark_unseen_by_encoder(data.dev)[data.calibration_indices]
                ]
                if len(indices):
                    write(text_free.select(indices), directory / CALIBRATION)
    _calibrate_out_of_fold(estimator, training_rows, None if always_out_of_fold else metrics["dev"]["pearson"])
    sketch = asdict(Sketch.from_memory(data.memory)) if data.memory else None
    checks = dict[str, str](estimator.checker.get_enabled_kinds())
    return replace(
        estimator.metadata,
        metrics=metrics,
        calibrated_with=sketch,
        calibration_checks=checks,
        calibration_error_weights=hash_error_weights(),
    )


def _tune_on_dev(directory: Path, metadata: ModelMetadata, training_rows: TrainingRows) -> Estimator:
    """Load the model in `directory`, with the trees' weight and the bad-word threshold that are best on dev.

    Error heads are calibrated there too.
    """
    model, data = TrainedModel(directory, "precedent", metadata), training_rows.data
    predictor = load_predictor(model, True, "auto", None)
    dev = training_rows.get_dev_rows(metadata)

    def build_batch(indices: np.ndarray) -> Batch:
        rows = dev.select(indices)
        return format_evidence_as_arrays(rows)[:] | training_rows.compute_encoder_features(rows)

    if predictor.capabilities.has_evidence_scores and training_rows.recipe.model.trees_weight is None:
        blend = cast("BlendPredictor", predictor)
        blend.trees_weight = blend.fit_trees_weight(build_batch(data.selection_indices[:BATCH_SIZE]))
        metadata = replace(metadata, trees_weight=blend.trees_weight)
    if predictor.predicts_word_errors:
        batch = build_batch(np.arange(min(len(dev), _MAX_THRESHOLD_ROWS)))
        metadata = replace(metadata, bad_word_threshold=_fit_word_threshold(predictor, batch))
    if metadata.training.get("error_heads"):
        encoder = cast("EncoderPredictor", predictor)
        metadata = calibrate_error_heads(encoder, metadata, dev.select(data.selection_indices))
    checker = build_checker(model, data.memory, meaning_check=training_rows.meaning_check)
    return Estimator(directory, metadata, data.memory, predictor, checker)


def _fit_word_threshold(predictor: Predictor, batch: Batch) -> float:
    """Return the threshold on word error probabilities that has the best MCC on `batch`."""
    tagged_rows = [
        np.stack([probabilities[: len(is_bad)], is_bad[: len(probabilities)]])
        for probabilities, is_bad in zip(
            predictor(batch).word_error_probabilities or (), tag_bad_words(batch), strict=True
        )
        if is_bad is not None
    ]
    if not tagged_rows:
        return ModelMetadata.bad_word_threshold
    probabilities, is_bad = np.concatenate(tagged_rows, axis=1)
    return max(
        (step / 20 for step in range(2, 17)),
        key=lambda threshold: compute_binary_mcc(probabilities > threshold, is_bad),
    )


def _compute_word_mcc(scored: Dataset) -> float | None:
    """Return the MCC of `qe_spans` over space-separated words, as the WMT shared tasks count them."""
    predicted, expected = [], []
    for batch in scored.iter(1000):
        for mt, spans, is_bad in zip(batch["mt"], batch["qe_spans"], tag_bad_words(batch), strict=True):
            if is_bad is not None:
                predicted += remap_tags(np.ones(len(spans), bool), spans, find_token_spans(mt)).tolist()
                expected += remap_tags(is_bad, find_word_spans(mt), find_token_spans(mt)).tolist()
    return compute_binary_mcc(predicted, expected) if expected else None


def _check_not_collapsed(dev_scores: np.ndarray, pearson: float | None, metadata: ModelMetadata) -> None:
    step_count = metadata.training.get("steps", 0)
    has_not_learnt = step_count >= _MIN_STEPS_FOR_COLLAPSE and abs(pearson or 0) < 0.1
    if len(dev_scores) > 1 and not dev_scores.std() / metadata.label.std > (0.01 if has_not_learnt else 1e-6):
        remedy = "lower --learning_rate, or try another --seed" if step_count else "give more rows"
        raise TrainingFailed(
            f"the model collapsed: it scores every dev row {dev_scores.mean():.3g}, and was not saved; {remedy}"
        )


def _list_hide_modes(rows: Dataset, metadata: ModelMetadata, memory: Memory | None) -> list[Hide]:
    has_documents = metadata.needs_memory and memory and memory.has_documents and list_distinct_values(rows, "doc")
    return ["source", "document"] if has_documents else ["source"]


def _iter_scored_batches(estimator: Estimator, rows: Dataset, hide: Hide) -> Iterator[Batch]:
    """Yield batches of `rows`, which were looked up under `hide`, with the `qe_` columns added."""
    for batch in format_evidence_as_arrays(rows).iter(BATCH_SIZE):
        yield batch | estimator.score_retrieved(batch, hide)


def _score_split(estimator: Estimator, rows: Dataset, hide: Hide) -> Dataset:
    return build_dataset(
        row
        for batch in _iter_scored_batches(estimator, rows, hide)
        for row in split_batch(
            {name: batch[name] for name in (*_TEXT_FREE_COLUMNS, *_WORD_LEVEL_COLUMNS) if name in batch}
        )
    )


def _calibrate_out_of_fold(estimator: Estimator, training_rows: TrainingRows, dev_pearson: float | None) -> None:
    """Write the out-of-fold scores of the trees, unless their dev correlation is well below `dev_pearson`.

    An encoder is too expensive to train for each fold, so a blend is calibrated on its trees.
    """
    if not training_rows.fold_predictors:
        return
    metadata, tree_estimator = estimator.metadata, replace(estimator, predictor=estimator.predictor.evidence_predictor)
    if estimator.predictor.capabilities.has_evidence_scores and dev_pearson is not None:
        system = ScoredRows.from_rows(
            _score_split(tree_estimator, training_rows.get_dev_rows(metadata), "source"), "dev"
        )
        if not evaluate_scores(system, resamples=0)["pearson"] >= dev_pearson - _MAX_PEARSON_LOSS:
            return
    hide_modes = _list_hide_modes(training_rows.labelled_rows, metadata, training_rows.data.memory)
    rows = (row for hide in hide_modes for row in _score_out_of_fold(tree_estimator, training_rows, hide))
    write(build_dataset(rows), estimator.directory / OUT_OF_FOLD)


def _score_out_of_fold(tree_estimator: Estimator, training_rows: TrainingRows, hide: Hide) -> list[Row]:
    """Score training rows with the trees of their fold, and dev with `tree_estimator`. A repeated row counts once."""
    data, metadata, labelled = training_rows.data, tree_estimator.metadata, training_rows.labelled_rows
    group_by_source = dict(zip(compute_origin_keys(labelled).tolist(), assign_groups(labelled).tolist(), strict=True))
    scored_rows: dict[tuple[int, str], Row] = {}

    def add_scores(rows: Dataset, predictor: Predictor) -> None:
        rows = (
            rows.select(np.flatnonzero(training_rows.mark_unseen_by_encoder(rows)))
            if training_rows.meaning_check
            else rows
        )
        for batch in _iter_scored_batches(replace(tree_estimator, predictor=predictor), rows, hide):
            results = split_batch({name: batch[name] for name in CALIBRATION_COLUMNS if name in batch})
            for key, mt, result in zip(map(compute_source_key, batch["src"]), batch["mt"], results, strict=True):
                scored_rows[key, mt] = result | {"group": group_by_source.get(key), "hidden": hide}

    for rows in training_rows.iter_original_rows(metadata, hide, min(1.0, _MAX_OUT_OF_FOLD_ROWS / len(labelled))):
        folds = training_rows.get_folds(rows)
        for fold, predictor in enumerate(training_rows.fold_predictors):
            add_scores(rows.select(np.flatnonzero(folds == fold)), predictor)
    is_unseen = mark_originals(data.dev) & ~np.isin(compute_origin_keys(data.dev), compute_origin_keys(data.train))
    add_scores(training_rows.get_dev_rows(metadata, hide).select(np.flatnonzero(is_unseen)), tree_estimator.predictor)
    return list(scored_rows.values())
