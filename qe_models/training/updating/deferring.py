"""Deferring the refit of a large model while its new rows are few, and like those that it was fitted on.

A refit takes as long as training, and a few percent more rows barely change the trees. Refitting at each tenth of
growth keeps the total cost of all updates proportional to the rows. In between, new rows enter the memory, the past
edits and the calibration.
"""

import logging
from dataclasses import replace

import numpy as np
from datasets import Dataset

from qe_data.io.columns import Row
from qe_data.labels.scale import list_distinct_values
from qe_data.labels.splits import compute_origin_keys
from qe_data.memory.memory import Memory
from qe_data.runtime.formatting import format_count
from qe_models.artifacts import labelled_rows, past_edits
from qe_models.artifacts.locating import TrainedModel
from qe_models.pipeline.resources import is_unseen_pair
from qe_models.training import edit_features
from qe_models.training.updating.calibrating import CalibrationExtension, copy_scores
from qe_models.training.updating.refitting import DEFERRED_ROWS, get_refit_obstacle
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

log = logging.getLogger(__name__)

MIN_TRAINING_ROWS = 2000  # a smaller model is refitted in seconds, and gains from every row
MAX_DEFERRED_SHARE = 0.1  # of the rows that the trees were fitted on
_MIN_Z_SCORE = 3
_MAX_BIAS_SHIFT = 0.25  # in units of the stored calibration's root mean squared error
_MAX_SQUARED_ERROR_GROWTH = 0.25


def _get_errors(scores: list[Row], hide: str | None) -> np.ndarray:
    rows = (row for row in scores if row.get("hidden") == hide and row.get("label") is not None)
    return np.array([row["qe_score"] - row["label"] for row in rows])


def _are_errors_shifted(previous_errors: np.ndarray, errors: np.ndarray) -> bool:
    """Return whether `errors` have another mean or a larger mean square, by a margin and beyond sampling noise."""
    previous_squares, noise_factor = previous_errors**2, _MIN_Z_SCORE / len(errors) ** 0.5
    max_bias_shift = max(_MAX_BIAS_SHIFT * previous_squares.mean() ** 0.5, noise_factor * previous_errors.std())
    max_growth = max(_MAX_SQUARED_ERROR_GROWTH * previous_squares.mean(), noise_factor * previous_squares.std())
    has_bias_shift = abs(errors.mean() - previous_errors.mean()) > max_bias_shift
    return bool(has_bias_shift or np.mean(errors**2) - previous_squares.mean() > max_growth)


def has_drifted(previous_scores: list[Row], added_scores: list[Row]) -> bool:
    """Return whether the model errs differently on the added rows, under each way of hiding memory entries."""
    return all(
        _are_errors_shifted(_get_errors(previous_scores, hide), _get_errors(added_scores, hide))
        for hide in {row.get("hidden") for row in added_scores}
    )


def _extend_edits(model: TrainedModel, updated: TrainedModel, rows: Dataset, added_keys: np.ndarray) -> None:
    """Count the past edits again, with those of the `rows` whose source is in `added_keys`."""
    if edits := past_edits.load_edits(model.directory):
        is_counted = labelled_rows.are_seen(rows, model.directory) | np.isin(compute_origin_keys(rows), added_keys)
        rows = edit_features.select_post_edited(rows.select(np.flatnonzero(is_counted)))
        past_edits.save_edits(edit_features.get_edit_texts(rows), edits.has_several_languages, updated.directory)
        labelled_rows.save_seen_keys(updated.directory, [rows], model.directory)


def try_deferring_refit(
    model: TrainedModel,
    updated: TrainedModel,
    rows: Dataset,
    new_rows: Dataset,
    held_out: Dataset | None,
    memory: Memory | None,
    meaning_check: CachedMeaningCheck | None,
) -> bool:
    """Update the calibration and past edits of `updated` and return True, or return False if a refit is due.

    The stored calibration must hold with `memory`. `rows` include `new_rows`, which include `held_out`.
    """
    metadata = model.metadata
    training_count = metadata.training.get("rows", 0)
    deferred_count = metadata.training.get(DEFERRED_ROWS, 0) + len(new_rows)
    max_deferred_count = int(MAX_DEFERRED_SHARE * training_count)
    if (
        not (metadata.keeps_rows and training_count >= MIN_TRAINING_ROWS and deferred_count < max_deferred_count)
        or get_refit_obstacle(model, rows)
        or any(is_unseen_pair(lp, metadata) for lp in list_distinct_values(new_rows, "lp"))
    ):
        return False
    # These scores come from the previous edits, which do not include the rows' own.
    extension = CalibrationExtension.compute(model, new_rows, memory, meaning_check)
    if extension and has_drifted(extension.previous_scores, extension.added_scores):
        log.info("The model's errors on the new rows differ from those in its calibration, so it is refitted.")
        return False
    copy_scores(model, updated, memory)
    if extension:
        extension.save(updated, memory)
    held_out_keys = compute_origin_keys(held_out) if held_out else np.empty(0, np.uint64)
    _extend_edits(model, updated, rows, np.setdiff1d(compute_origin_keys(new_rows), held_out_keys))
    updated.metadata = replace(updated.metadata, training=metadata.training | {DEFERRED_ROWS: deferred_count})
    log.info(
        "The trees stay as they are, with %s since they were fitted. They are refitted at %s, or with --refit.",
        format_count(deferred_count, "new row"),
        f"{max_deferred_count:,}",
    )
    return True
