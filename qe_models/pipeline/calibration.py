"""The labelled rows that back `--accept`: those stored with the model, or the user's own."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash
lazy from datasets import Dataset

from qe_data.checks.checker import Checker
from qe_data.checks.error_probability import load_weights
from qe_data.checks.registry import MODEL_KINDS
from qe_data.io.columns import ReadOptions, Row
from qe_data.io.rows import iter_rows
from qe_data.labels.scale import LabelScale, list_distinct_values
from qe_data.labels.splits import assign_groups
from qe_data.memory.memory import Memory, Sketch
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text.words import compute_source_key
from qe_models.artifacts import past_edits
from qe_models.artifacts.labelled_rows import are_seen
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import CALIBRATION, MEMORY, OUT_OF_FOLD
from qe_models.artifacts.recorded_encoder import locate_encoder
from qe_models.pipeline.acceptance import (
    CALIBRATION_COLUMNS,
    ERROR_SCALE,
    MAX_ERROR_LABEL,
    AcceptancePolicy,
    get_direction,
)
from qe_models.pipeline.error_labels import BAD, read_rows_labelled_bad
from qe_models.pipeline.estimator import Estimator
from qe_models.pipeline.resources import MIN_KEPT_SHARE
from qe_models.pipeline.score_options import NO_MAJOR_ERROR, ScoreOptions
lazy from qe_data.io.reading import map_batches, read

log = logging.getLogger(__name__)

MAX_GROWTH = 1.5  # a calibration holds for the same memory with at most this many times as many entries
_MAX_SPREAD_RATIO = 10  # between the standard deviations of labels that are on one scale
_REMEDY = "give labelled rows that the model never saw, with --calibration or `qe update`"
_CHECKS_REMEDY = "restore them, or calibrate with these checks by giving labelled rows with --calibration"


def calibrate_policy(estimator: Estimator, options: ScoreOptions, read_options: ReadOptions | None) -> AcceptancePolicy:
    """Return the policy for `options.accept` and `options.risk`. If no calibration holds, it accepts nothing."""
    if options.accept == NO_MAJOR_ERROR:
        return _calibrate_error_policy(estimator, options, read_options)
    metadata, accept = estimator.metadata, float(options.accept or 0)
    get_direction(metadata.label)
    metadata.label.check_threshold(accept)
    column, origins = "qe_score", metadata.label_origin or [metadata.label.origin]
    if options.calibration:
        rows = read(options.calibration, ("src", "mt", "label"), read_options)
        scale = _validate_scale(rows, metadata.label)
        if metadata.label.low is None:
            replace(scale, higher_is_better=metadata.label.higher_is_better).check_threshold(accept)
        scored = _score_user_rows(rows, estimator, options)
        origins = list_distinct_values(rows, "label_origin") or [scale.origin]
    else:
        scored, reason = _load_stored_rows(estimator)
        if reason:
            return AcceptancePolicy(metadata.label, accept, options.risk, reason=reason)
        column = "qe_evidence_score" if estimator.accepts_by_evidence else "qe_score"
    policy = AcceptancePolicy.calibrate(scored, metadata.label, accept, options.risk, metadata.needs_memory)
    return replace(policy, origins=origins, column=column)


def _calibrate_error_policy(
    estimator: Estimator, options: ScoreOptions, read_options: ReadOptions | None
) -> AcceptancePolicy:
    if options.calibration:
        scored = _score_user_rows(read_rows_labelled_bad(options.calibration, read_options), estimator, options)
    else:
        scored, reason = _load_stored_rows(estimator)
        if not find_stored_calibration(estimator.directory) or not (
            reason or any(row.get(BAD) is not None for row in scored)
        ):
            raise InputError(
                f"--accept {NO_MAJOR_ERROR} needs rows labelled `{BAD}`, and the model stores none; "
                "give such rows with --calibration, or train on them"
            )
        if reason := reason or _explain_changed_error_probability(estimator):
            return AcceptancePolicy(ERROR_SCALE, MAX_ERROR_LABEL, options.risk, reason=reason, column="qe_error")
    policy = AcceptancePolicy.calibrate_errors(scored, options.risk, estimator.metadata.needs_memory)
    return replace(policy, origins=[f"the column `{BAD}`"])


def _score_user_rows(rows: Dataset, estimator: Estimator, options: ScoreOptions) -> list[Row]:
    """Return the calibration columns and the group of each of the `rows` that neither model nor encoder has seen."""
    rows = _select_unseen_rows(rows, estimator, ", ".join(options.calibration))
    scored = map_batches(rows, estimator.score_held_out, estimator.get_output_schema(), "Calibrating", options)
    scored = scored.select_columns([name for name in CALIBRATION_COLUMNS if name in scored.column_names])
    return [row | {"group": group} for row, group in zip(scored, assign_groups(rows), strict=True)]


def _load_stored_rows(estimator: Estimator) -> tuple[list[Row], str | None]:
    """Return the rows of the stored calibration, or none and the reason why it does not hold."""
    metadata, directory = estimator.metadata, estimator.directory
    if reason := explain_invalid_calibration(TrainedModel(directory, "precedent", metadata), estimator.memory):
        return [], f"{reason}; {_REMEDY}"
    rows = list(iter_rows(str(find_stored_calibration(directory)), ()))
    if kinds := find_weakened_kinds(metadata.calibration_checks, rows, estimator.checker):
        return [], f"the calibration relied on checks that are now off or minor ({', '.join(kinds)}); {_CHECKS_REMEDY}"
    # A later release may make a kind minor by default. Rows that only such a kind flagged can now be accepted.
    severities = estimator.checker.get_enabled_kinds()
    for row in rows:
        row["qe_flags"] = [flag for flag in row["qe_flags"] or () if severities[flag] != "minor"]
    return rows, None


def hash_error_weights() -> str:
    """Return a hash of the weights from which this release computes `qe_error`."""
    return xxhash.xxh3_64_hexdigest(repr(load_weights()).encode())


def _explain_changed_error_probability(estimator: Estimator) -> str | None:
    """Return why `qe_error` may now be lower than in the stored calibration, or None if it may not."""
    metadata, enabled_kinds = estimator.metadata, estimator.checker.get_enabled_kinds().keys()
    recorded_kinds = metadata.calibration_checks.keys()
    # A model's probability replaces the one from the row's length, so adding one changes `qe_error` both ways.
    if kinds := (recorded_kinds - enabled_kinds) | ((enabled_kinds - recorded_kinds) & set(MODEL_KINDS)):
        return f"qe_error was calibrated with other checks ({', '.join(sorted(kinds))}); {_CHECKS_REMEDY}"
    if metadata.calibration_error_weights != hash_error_weights():
        return "qe_error was calibrated by a release with other weights; train again, or give --calibration"
    return None


def find_weakened_kinds(recorded_severities: Mapping[str, str], rows: Sequence[Row], checker: Checker) -> list[str]:
    """Return the kinds that could block a row of the calibration, and that cannot block one with `checker`.

    Args:
        recorded_severities: The severity of each kind when the calibration was made. Older models have none.
        rows: The calibration rows, whose flags show the kinds that it relied on.
        checker: The checks in use.
    """
    relied_kinds = {kind for kind, severity in recorded_severities.items() if severity != "minor"}
    relied_kinds.update(flag for row in rows for flag in row["qe_flags"] or ())
    enabled_kinds = checker.get_enabled_kinds()
    return sorted(kind for kind in relied_kinds if kind not in enabled_kinds or checker.severities.get(kind) == "minor")


def find_stored_calibration(directory: Path) -> Path | None:
    """Return the file of calibration rows in the model `directory`, if it has one."""
    return next((directory / name for name in (OUT_OF_FOLD, CALIBRATION) if (directory / name).is_file()), None)


def _get_calibrated_memory_sketch(model: TrainedModel) -> Sketch | None:
    """Return a sketch of the memory of the stored calibration. Format 1 stores none, but may have that memory."""
    if model.metadata.calibrated_with:
        return Sketch(**model.metadata.calibrated_with)
    memory = Memory.open(model.directory / MEMORY) if (model.directory / MEMORY).is_dir() else None
    return Sketch.from_memory(memory) if memory and model.metadata.was_trained_with(memory) else None


def explain_invalid_calibration(model: TrainedModel, memory: Memory | None) -> str | None:
    """Return why the stored calibration of `model` does not hold with `memory`, or None if it does."""
    metadata = model.metadata
    if not find_stored_calibration(model.directory):
        return "the model has no calibration"
    if metadata.uses_edits and not past_edits.has_stored_edits(model.directory):
        return "the model was calibrated with its editors' past edits, and was published without them"
    if not metadata.needs_memory or (not metadata.calibrated_with and metadata.was_trained_with(memory)):
        return None
    sketch = _get_calibrated_memory_sketch(model)
    kept_share, growth = sketch.compare(memory) if sketch and memory else (0, 0)
    if kept_share < MIN_KEPT_SHARE:
        detail = f" (this one lacks about {1 - kept_share:.0%} of the calibrated one's entries)" if kept_share else ""
        return f"another memory needs a new calibration{detail}"
    if growth > MAX_GROWTH:
        return f"the memory has grown by {growth - 1:.0%} since its calibration, and the limit is {MAX_GROWTH - 1:.0%}"
    return None


def _validate_scale(rows: Dataset, model_scale: LabelScale) -> LabelScale:
    """Return the scale of the labels of `rows`. Raises `InputError` if it is not `model_scale`."""
    scale = LabelScale.from_rows(rows)
    is_opposite = scale.higher_is_better not in (None, model_scale.higher_is_better)
    is_bounded = model_scale.low is not None
    if is_opposite or (is_bounded and not 1 / _MAX_SPREAD_RATIO < scale.std / model_scale.std < _MAX_SPREAD_RATIO):
        raise InputError(
            f"--calibration has the labels {scale}, and the model scores {model_scale}; bring them to one scale"
        )
    return scale


def _select_unseen_rows(rows: Dataset, estimator: Estimator, input_name: str) -> Dataset:
    """Return `rows` without training rows, whose scores are too accurate, and without repeats."""
    is_seen = are_seen(rows, estimator.directory)
    if encoder := estimator.checker.context.options.encoder:
        is_seen |= are_seen(rows, locate_encoder(encoder).directory)
    if is_seen.all():
        raise InputError(
            f"{input_name}: the model was trained on these rows; give --calibration rows that it never saw"
        )
    if is_seen.any():
        log.info("%s: left out %s that the model was trained on.", input_name, format_count(is_seen.sum(), "row"))
    pairs = zip(rows["src"][:], rows["mt"][:], strict=True)
    indices = {(compute_source_key(src), mt): index for index, (src, mt) in enumerate(pairs) if not is_seen[index]}
    if repeat_count := (~is_seen).sum() - len(indices):
        log.info("%s: left out %s.", input_name, format_count(repeat_count, "repeated row"))
    return rows.select(np.sort(list(indices.values())))
