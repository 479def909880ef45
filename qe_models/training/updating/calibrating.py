"""Adding rows to the calibration of a predictor that is not refitted."""

import logging
import shutil
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from qe_data.io.columns import Row
from qe_data.io.rows import iter_rows
from qe_data.io.spooling import BATCH_SIZE
from qe_data.io.tables import RowTable, split_batch
from qe_data.io.writing import write
from qe_data.labels.splits import assign_groups
from qe_data.memory.matches import Hide
from qe_data.memory.memory import Memory, Sketch
from qe_data.runtime.formatting import format_count
from qe_models.artifacts import labelled_rows
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import CALIBRATION, OUT_OF_FOLD, SCORES, SEEN_ROWS
from qe_models.pipeline.acceptance import CALIBRATION_COLUMNS
from qe_models.pipeline.calibration import explain_invalid_calibration, find_stored_calibration, hash_error_weights
from qe_models.pipeline.estimator import Estimator
from qe_models.training.data import attribute_to_documents
from qe_models.training.updating.refitting import merge_label_origins
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

log = logging.getLogger(__name__)


def select_unseen_rows(model: TrainedModel, rows: Dataset | None) -> Dataset | None:
    """Return the `rows` whose source `model` has not learnt from, or None if there is none."""
    return rows and (rows.select(np.flatnonzero(~labelled_rows.are_seen(rows, model.directory))) or None)


def load_estimator(
    model: TrainedModel, memory: Memory | None, rows: Dataset, meaning_check: CachedMeaningCheck | None
) -> Estimator:
    """Return an estimator that can hide the documents of `rows` in `memory`."""
    return Estimator.from_trained_model(
        model, memory and attribute_to_documents(memory, rows), meaning_check=meaning_check
    )


def score_labelled_rows(estimator: Estimator, rows: Dataset, hide: Hide = "document") -> list[Row]:
    """Return the calibration columns of `rows`; by default, as if each were from a new job."""
    names = (*CALIBRATION_COLUMNS, "qe_evidence_score")
    batches = (batch | estimator.score_batch(batch, hide) for batch in rows.iter(BATCH_SIZE))
    return [row for batch in batches for row in split_batch({name: batch[name] for name in names if name in batch})]


class CalibrationExtension(NamedTuple):
    """The stored calibration of a model, and the scores of labelled rows that it has never seen."""

    previous_scores: list[Row]
    added_scores: list[Row]
    added_rows: Dataset
    enabled_kinds: dict[str, str]

    @classmethod
    def compute(
        cls,
        model: TrainedModel,
        rows: Dataset | None,
        memory: Memory | None,
        meaning_check: CachedMeaningCheck | None,
    ) -> CalibrationExtension | None:
        """Score those `rows` that `model` has never seen. Return None if there is none, or if it has no scale."""
        if not (model.metadata.knows_scale and (rows := select_unseen_rows(model, rows))):
            return None
        path, estimator = find_stored_calibration(model.directory), load_estimator(model, memory, rows, meaning_check)
        previous_scores = list(iter_rows(path, ())) if path else []
        if path == model.directory / OUT_OF_FOLD:
            first_group = 1 + max(row.get("group") or 0 for row in previous_scores)
            groups = (first_group + assign_groups(rows)).tolist()
            added_scores = [
                row | {"qe_score": row.pop("qe_evidence_score", row["qe_score"]), "group": group, "hidden": hide}
                for hide in sorted({row["hidden"] for row in previous_scores})
                for row, group in zip(score_labelled_rows(estimator, rows, hide), groups, strict=True)
            ]
        else:
            added_scores = score_labelled_rows(estimator, rows)
        return cls(previous_scores, added_scores, rows, dict(estimator.checker.get_enabled_kinds()))

    def save(self, updated: TrainedModel, memory: Memory | None) -> None:
        """Write the extended calibration into `updated`, which has the result of `copy_scores`."""
        path, metadata = find_stored_calibration(updated.directory), updated.metadata
        write(RowTable([*self.previous_scores, *self.added_scores]), path or updated.directory / CALIBRATION)
        if not path:
            metadata = replace(
                metadata,
                calibrated_with=asdict(Sketch.from_memory(memory)) if memory else metadata.calibrated_with,
                calibration_checks=self.enabled_kinds,
                calibration_error_weights=hash_error_weights(),
            )
        updated.metadata = replace(metadata, label_origin=merge_label_origins(metadata, self.added_rows))
        log.info("Added %s to the calibration.", format_count(len(self.added_rows), "row"))


def copy_scores(model: TrainedModel, updated: TrainedModel, memory: Memory | None) -> bool:
    """Copy the stored scores of `model`, and return whether its calibration holds with `memory` and is among them."""
    invalid_reason, directory = explain_invalid_calibration(model, memory), updated.directory
    (directory / SCORES).mkdir()
    for file in (model.directory / SCORES).glob("*.*"):
        if not (invalid_reason and f"{SCORES}/{file.name}" in (CALIBRATION, OUT_OF_FOLD)):
            shutil.copyfile(file, directory / SCORES / file.name)
    np.save(directory / SEEN_ROWS, labelled_rows.load_seen_keys(model.directory))  # format 1 stores none
    if invalid_reason and find_stored_calibration(model.directory):
        log.info("Warning: the earlier calibration is dropped, as %s.", invalid_reason)
    return not invalid_reason
