"""Fine-tuning the error heads of a meaning model on a team's rows: their labels, and their calibration."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from datasets import Dataset
from scipy.optimize import minimize
from scipy.special import expit

from qe_data.augmentation.corruptions import BREAKAGES
from qe_data.io.columns import Batch
from qe_data.io.reading import map_batches
from qe_data.io.tables import split_batch
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.evaluation.metrics import compute_binary_mcc
from qe_models.pipeline.error_labels import BAD, SPAN_COLUMNS
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.error_heads import predict_errors
lazy from qe_models.training.meaning import label_words

ERROR_INPUTS = {"error_label": pa.float32(), "span_labels": pa.list_(pa.float32())}
_MAX_CALIBRATION_ROWS = 2000
_PRIOR_PRECISION = 4.0  # keeps the calibration near the identity, which the heads were trained for, on few rows
_MAX_FALSE_ALARM_RATE, _MIN_ROWS_PER_CLASS = 0.1, 10


def _compute_error_inputs(batch: Batch) -> Batch:
    """A broken row is bad. Spans do not apply to it, nor to a source that was augmented."""
    columns: Batch = {name: [] for name in ERROR_INPUTS}
    for row in split_batch({name: batch[name] for name in batch}):
        is_broken = row.get("method") in BREAKAGES
        if is_broken or row.get("parent_src") not in (None, "", row["src"]):
            row |= dict.fromkeys(SPAN_COLUMNS if is_broken else ["src_spans"])
        word_labels = [
            label_words(row[side], json.loads(row.get(name) or "null")) for name, side in SPAN_COLUMNS.items()
        ]
        columns["span_labels"].append(np.concatenate(word_labels).ravel())
        columns["error_label"].append(1.0 if is_broken else np.nan if row.get(BAD) is None else float(row[BAD]))
    return columns


def add_error_inputs(rows: Dataset) -> Dataset:
    """Return `rows` with the columns `ERROR_INPUTS`, which are NaN where a row has no annotation."""
    return map_batches(rows, _compute_error_inputs, ERROR_INPUTS, "Labelling errors")


def _fit_logistic(logits: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Return the slope and intercept from `logits` to the log odds of `is_bad`."""

    def compute_loss(line: np.ndarray) -> float:
        log_odds = line[0] * logits + line[1]
        prior = _PRIOR_PRECISION / 2 * np.sum((line - (1, 0)) ** 2)
        return float(np.sum(np.logaddexp(0, log_odds) - is_bad * log_odds) + prior)

    return minimize(compute_loss, np.array([1.0, 0.0]), bounds=[(0.05, None), (None, None)]).x


def calibrate_error_heads(encoder: EncoderPredictor, metadata: ModelMetadata, dev: Dataset) -> ModelMetadata:
    """Return `metadata` with the calibration and the flagging threshold that fit the rows of `dev` that have `bad`.

    The threshold has the best MCC among those that flag at most `_MAX_FALSE_ALARM_RATE` of the good rows.
    """
    rows = [row for row in dev.select(range(min(len(dev), _MAX_CALIBRATION_ROWS))) if row.get(BAD) is not None]
    is_bad = np.array([row[BAD] for row in rows], bool)
    if min(is_bad.sum(), (~is_bad).sum()) < _MIN_ROWS_PER_CLASS:
        return metadata
    predictions = predict_errors(encoder, *([row[side] for row in rows] for side in ("src", "mt")))
    logits = np.array([prediction.logit for prediction in predictions])
    slope, intercept = _fit_logistic(logits, is_bad).tolist()
    probabilities = expit(slope * logits + intercept)
    thresholds = [step / 100 for step in range(1, 101)]
    threshold = max(
        (value for value in thresholds if np.mean(probabilities[~is_bad] > value) <= _MAX_FALSE_ALARM_RATE),
        key=lambda value: (compute_binary_mcc(probabilities >= value, is_bad), -abs(value - 0.5)),
    )
    return replace(metadata, error_calibration=(slope, 0.0, intercept), error_threshold=threshold)
