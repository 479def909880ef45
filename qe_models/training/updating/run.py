"""The steps of `qe update`: read, extend the memory, label, refit, recalibrate, compare and save."""

import logging
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.reading import build_dataset
from qe_data.io.tables import RowTable
from qe_data.labels.machine_text import copy_machine_text
from qe_data.labels.splits import compute_origin_keys, split_off
from qe_data.memory import entries, spill
from qe_data.memory.documents import RemovedText, encode_contributors, get_contributors
from qe_data.memory.familiarity import WRONG_LANGUAGE, orient_to_rows, require_familiar_rows
from qe_data.memory.memory import Memory, Sketch, count_lost_entries, verify_index_in_full
from qe_data.memory.retrievers import DEFAULT
from qe_data.pipeline import MAX_SAMPLE_ROWS
from qe_data.runtime.allocation import release_freed_memory
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.storage.checksums import DamagedFileError
from qe_data.storage.outputs import lock_output, write_directory_atomically
from qe_data.storage.overwrite import build_overwrite_error
from qe_data.storage.scratch import open_scratch_directory
from qe_data.text.words import compute_source_key
from qe_models.artifacts import labelled_rows, locating, past_edits
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import (
    MEMORY,
    METADATA,
    MODEL_FILES,
    OWN_FILES,
    WEIGHTS,
)
from qe_models.artifacts.recorded_encoder import record_encoder, resolve_encoder
from qe_models.evaluation.scores import ScoredRows, evaluate_scores, replace_nan_with_none
from qe_models.evaluation.tables import format_metrics_table
from qe_models.pipeline.calibration import explain_invalid_calibration
from qe_models.pipeline.resources import load_model_memory
from qe_models.training import edit_features
from qe_models.training.updating import UpdateOptions, refitting
from qe_models.training.updating.calibrating import (
    CalibrationExtension,
    copy_scores,
    load_estimator,
    score_labelled_rows,
    select_unseen_rows,
)
from qe_models.training.updating.deferring import try_deferring_refit
from qe_models.training.updating.delivery import Delivery
from qe_models.training.updating.removal import remove_documents
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

log = logging.getLogger(__name__)

_HELD_OUT_SHARE, _MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 0.2, 10, 1000


class _ModelUnchanged(Exception):
    """An update in place has nothing to add or remove."""


def update_model(options: UpdateOptions, read_options: ReadOptions) -> None:
    """Write the updated `options.model` to `options.output_dir`, atomically."""
    output = options.output_dir
    if locating.is_shipped(output):
        raise InputError(f"{output.name} is part of Precedent, and stays as it is; name another --output_dir")
    try:
        with (
            lock_output(output),
            open_scratch_directory(output) as scratch_directory,
            write_directory_atomically(output, METADATA, OWN_FILES, options.overwrite) as new_directory,
        ):
            # In a function of its own, so that no file of the previous model is still mapped when that is renamed.
            _write_updated_model(options, read_options, new_directory, scratch_directory)
    except _ModelUnchanged:
        log.info("Nothing is new, so %s stays as it is.", output)
    else:
        log.info("Saved the model in %s.", output)


@dataclass
class _Changes:
    """The data of the updated model, and how it differs from that of the previous one."""

    previous_model: TrainedModel
    previous_memory: Memory | None
    model: TrainedModel  # the previous model, with the encoder that the update uses
    memory: Memory | None
    rows: Dataset | None
    new_rows: Dataset | None
    has_removed_rows: bool
    removed_text: RemovedText
    segment_hashes: np.ndarray

    @property
    def has_new_encoder(self) -> bool:
        return self.model.metadata.encoder_checksum != self.previous_model.metadata.encoder_checksum


def _collect_changes(options: UpdateOptions, read_options: ReadOptions, scratch_directory: Path) -> _Changes:
    """Read the model and the jobs. No list of rows outlives this function, so that the refit has their memory."""
    model = locating.locate_model(options.model, options.revision, with_memory=True)
    if model.maker != "precedent":
        raise InputError(f"{options.model} is not one of Precedent's models; go on from it with `qe train`")
    delivery = Delivery.read(options, read_options, model.directory)
    stored_rows = labelled_rows.load_labelled_rows(model.directory)
    previous_memory = _load_previous_memory(model, options, read_options, delivery)
    previous_model = _complete_metadata(model, previous_memory, stored_rows)
    model = _select_encoder(previous_model, options.encoder)
    removal = remove_documents(options, previous_memory, stored_rows)
    memory = _extend_memory(model, removal.memory, options, delivery)
    all_rows, added_rows = _merge_labelled_rows(model, removal.rows, delivery.labelled_rows)
    is_unchanged = (all_rows, model) == (stored_rows, previous_model) and not options.refit
    if options.output_dir.resolve() != model.directory.resolve():
        _check_output_loses_nothing(options, memory, all_rows)
    elif is_unchanged and (memory is None or _is_saved_with(model, memory)):
        raise _ModelUnchanged
    if memory:
        log.info("The memory is %s; it had %s.", memory, f"{len(previous_memory or ()):,}")
    log.info("Labelled %s, for %s in all.", format_count(len(added_rows), "new row"), f"{len(all_rows):,}")
    if options.remove_doc:
        removal.report_remaining_copies(memory, all_rows)
        if (model.directory / WEIGHTS).is_file():
            log.info("The encoder's weights stay as they were trained; only `qe train` changes them.")
    rows = build_dataset(all_rows, scratch_directory) if all_rows else None
    new_rows = rows.select(range(len(rows) - len(added_rows), len(rows))) if rows and added_rows else None
    return _Changes(
        previous_model,
        previous_memory,
        model,
        memory,
        rows,
        new_rows,
        len(removal.rows) < len(stored_rows),
        removal.removed_text,
        delivery.segment_hashes,
    )


def _write_updated_model(
    options: UpdateOptions, read_options: ReadOptions, directory: Path, scratch_directory: Path
) -> None:
    with spill.use_directory(scratch_directory):
        changes = _collect_changes(options, read_options, scratch_directory)
    if len(changes.rows or ()) > refitting.MAX_REFIT_ROWS:
        release_freed_memory()
    model, memory = changes.model, changes.memory
    for name in MODEL_FILES:
        if (model.directory / name).is_file():
            shutil.copyfile(model.directory / name, directory / name)
    updated, held_out = TrainedModel(directory, "precedent", model.metadata), _split_held_out(model, changes.new_rows)
    meaning_check = CachedMeaningCheck(model.metadata) if model.metadata.encoder else None
    if meaning_check:
        meaning_check.load_outputs(model.directory)
    is_refitted = _update_predictor(changes, updated, held_out, options.refit, scratch_directory, meaning_check)
    _save_data(updated, changes)
    if held_out and not (changes.has_new_encoder and changes.previous_model.metadata.encoder):  # that may be gone
        previous_memory = changes.previous_memory or memory
        _compare_models(changes.previous_model, previous_memory, updated, memory, held_out, meaning_check)
    if meaning_check:
        meaning_check.save_outputs(directory, only_used=is_refitted or changes.has_removed_rows)
    for source_directory in {model.directory.resolve(), options.output_dir.resolve()}:
        copy_machine_text(source_directory, directory)
    updated.metadata.write(directory)


def _update_predictor(
    changes: _Changes,
    updated: TrainedModel,
    held_out: Dataset | None,
    is_refit_requested: bool,
    scratch_directory: Path,
    meaning_check: CachedMeaningCheck | None,
) -> bool:
    """Write the trees, past edits and calibration of `updated`, and return whether the trees are new."""
    model, memory, rows, new_rows = changes.model, changes.memory, changes.rows, changes.new_rows
    is_refit_due = is_refit_requested or changes.has_removed_rows or changes.has_new_encoder
    is_refit_due = is_refit_due or bool(explain_invalid_calibration(model, memory))
    if rows and new_rows and not is_refit_due:
        if try_deferring_refit(model, updated, rows, new_rows, held_out, memory, meaning_check):
            return False
        is_refit_due = True
    if is_refit_due:
        if not (obstacle := _try_refit(model, updated, rows, held_out, memory, scratch_directory, meaning_check)):
            return True
        if changes.has_new_encoder:
            raise InputError(f"--encoder needs new trees, and none can be fitted: {obstacle}; leave it out")
        log.info("No trees are refitted: %s.", obstacle)
    _carry_over_edits(changes, updated.directory)
    added_rows = new_rows if copy_scores(model, updated, memory) else rows
    if extension := CalibrationExtension.compute(updated, added_rows, memory, meaning_check):
        extension.save(updated, memory)
    return False


def _select_encoder(model: TrainedModel, name: str | None) -> TrainedModel:
    """Return `model` with `name` recorded as its encoder. Without `name`, its own encoder must be unchanged."""
    if name:
        return replace(model, metadata=record_encoder(model.metadata, name))
    if model.metadata.encoder:
        resolve_encoder(model.metadata, None)
    return model


def _is_saved_with(model: TrainedModel, memory: Memory) -> bool:
    """Return whether `memory` is exactly the one in the directory of `model`, and the one its metadata names."""
    return memory.directory == (model.directory / MEMORY).resolve() and model.metadata.was_trained_with(memory)


def _get_row_key(row: Row) -> tuple[int, str]:
    return compute_source_key(row["src"]), row["mt"]


def _check_output_loses_nothing(options: UpdateOptions, memory: Memory | None, rows: list[Row]) -> None:
    """Raise `InputError` if the output is another model, with entries or labels that `memory` and `rows` lack."""
    if options.overwrite:
        return
    output, kept_keys, lost_row_count = options.output_dir, set(map(_get_row_key, rows)), 0
    with suppress(DamagedFileError):  # damaged rows are lost already
        lost_row_count = sum(_get_row_key(row) not in kept_keys for row in labelled_rows.load_labelled_rows(output))
    if (lost_entry_count := count_lost_entries(output / MEMORY, memory)) or lost_row_count:
        raise build_overwrite_error(
            f"{output} holds {format_count(lost_row_count, 'labelled row')} and "
            f"{format_count(lost_entry_count, 'entry')} "
            "that the new model would lack",
            f"add to it with `qe update {output} {' '.join(options.files) or 'JOBS'} --output_dir {output}`",
        )


def _load_previous_memory(
    model: TrainedModel, options: UpdateOptions, read_options: ReadOptions, delivery: Delivery
) -> Memory | None:
    """Return the model's memory merged with `options.tm`, in the direction of the delivered jobs."""
    own_directories = [model.directory / MEMORY] * (model.directory / MEMORY).is_dir()
    for directory in own_directories:
        verify_index_in_full(directory)
    memory = load_model_memory(model, [*own_directories, *options.tm] if options.tm else None, read_options)
    if memory is None and model.metadata.needs_memory and (model.metadata.knows_scale or not delivery.entries):
        raise InputError(f"{options.model} needs a translation memory and has none; give yours with --tm")
    if memory and delivery.entries:
        sample = RowTable(delivery.entries).sample_rows(("src", "tgt", "lp"), MAX_SAMPLE_ROWS)
        sample["mt"] = sample.pop("tgt")
        if not own_directories:
            lps = set(filter(None, sample["lp"]))
            memory = memory.orient_to_language_pairs(lps) if lps else orient_to_rows(memory, sample)
        if not options.allow_unfamiliar:
            require_familiar_rows(sample, memory, WRONG_LANGUAGE)
    return memory


def _complete_metadata(model: TrainedModel, memory: Memory | None, stored_rows: list[Row]) -> TrainedModel:
    """Return `model` with corrected metadata: a published model has no rows, and format 1 no sketch of its memory."""
    metadata, directory = model.metadata, model.directory / MEMORY
    candidates = [] if metadata.calibrated_with else [memory, Memory.open(directory) if directory.is_dir() else None]
    if calibration_memory := next(filter(metadata.was_trained_with, candidates), None):
        metadata = replace(metadata, calibrated_with=asdict(Sketch.from_memory(calibration_memory)))
    return replace(model, metadata=replace(metadata, keeps_rows=metadata.keeps_rows and bool(stored_rows)))


def _extend_memory(
    model: TrainedModel, memory: Memory | None, options: UpdateOptions, delivery: Delivery
) -> Memory | None:
    if not delivery.entries or not (memory or model.metadata.needs_memory):
        return memory
    name = " + ".join(Path(file).name for file in options.files)
    table = entries.drop_empty_entries(entries.from_rows(delivery.entries, name), name)
    return memory.add_newer_entries(table) if memory else Memory.build(table, model.metadata.retriever or DEFAULT, name)


def _drop_forgotten_rows(model: TrainedModel, stored_rows: list[Row], rows: list[Row]) -> list[Row]:
    """Drop the `rows` that `model` trained on and no longer stores, as they could never be held out again."""
    is_forgotten = labelled_rows.are_seen(dataset := build_dataset(rows), model.directory)
    is_forgotten &= ~np.isin(
        compute_origin_keys(dataset), np.array([compute_source_key(row["src"]) for row in stored_rows], np.uint64)
    )
    if is_forgotten.any():
        log.info("No label for %s that the model has learnt from already.", format_count(is_forgotten.sum(), "segment"))
    return [row for row, is_dropped in zip(rows, is_forgotten, strict=True) if not is_dropped]


def _merge_labelled_rows(
    model: TrainedModel, stored_rows: list[Row], delivered_rows: list[Row]
) -> tuple[list[Row], list[Row]]:
    """Return all labelled rows, and the new ones, which are the last of them.

    A new post-edit of an MT replaces the earlier one. A repeated post-edit adds its document to the existing row.
    """
    if delivered_rows and not model.metadata.label.is_edit_rate:
        log.info("The model scores %s, which post-edits cannot give, so no label is added.", model.metadata.label)
        delivered_rows = []
    rows = [dict(row) for row in stored_rows]
    current_rows = {_get_row_key(row): row for row in rows}
    new_rows: dict[tuple[int, str], Row] = {}
    for row in _drop_forgotten_rows(model, stored_rows, delivered_rows) if delivered_rows else ():
        current = current_rows.get(key := _get_row_key(row))
        if current is None or current.get("ref") != row["ref"]:
            current_rows[key] = new_rows[key] = row
        elif row["doc"] not in (contributor.name for contributor in get_contributors(current)):
            columns = encode_contributors([*get_contributors(current), *get_contributors(row)])
            current[entries.OTHER_DOCUMENTS] = columns[entries.OTHER_DOCUMENTS]
    return [*(row for row in rows if _get_row_key(row) not in new_rows), *new_rows.values()], list(new_rows.values())


def _split_held_out(model: TrainedModel, rows: Dataset | None) -> Dataset | None:
    """Return a share of the `rows` that `model` has never seen. The next refit trains on them."""
    if (
        not (rows := select_unseen_rows(model, rows))
        or len(np.unique(compute_origin_keys(rows))) < 3 * _MIN_HELD_OUT_ROWS
    ):
        return None
    size = int(np.clip(_HELD_OUT_SHARE * len(rows), _MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS))
    return split_off(rows, size, seed=0)[1]


def _try_refit(
    model: TrainedModel,
    updated: TrainedModel,
    rows: Dataset | None,
    held_out: Dataset | None,
    memory: Memory | None,
    scratch_directory: Path,
    meaning_check: CachedMeaningCheck | None,
) -> str | None:
    """Refit the trees of `model` into `updated` and return None, or return why `rows` do not allow it."""
    held_out = held_out or _split_held_out(model, rows) or select_unseen_rows(model, rows)
    reason = refitting.get_refit_obstacle(model, rows)
    if reason or not (rows and held_out and memory) or len(held_out) == len(rows):
        return reason or "too few rows are new"
    updated.metadata = refitting.refit(
        model, rows, held_out, memory, updated.directory, scratch_directory, meaning_check
    )
    row_count = f"{updated.metadata.training['rows']:,} of {format_count(len(rows), 'row')}"
    log.info("Refitted the trees on %s, and calibrated on out-of-fold scores.", row_count)
    return None


def _carry_over_edits(changes: _Changes, directory: Path) -> None:
    """Keep the past edits of trees that are not refitted, without those of removed documents."""
    model, rows = changes.model, changes.rows
    if not (edits := past_edits.load_edits(model.directory)):
        return
    if not changes.has_removed_rows:
        # A model that kept its rows has none from the removed documents here, so its habits cannot come from them.
        removed_translations = () if model.metadata.keeps_rows else changes.removed_text.translations
        past_edits.copy_edits(model.directory, directory, removed_translations)
    elif rows:
        rows = edit_features.select_post_edited(rows)
        rows = rows.select(np.flatnonzero(labelled_rows.are_seen(rows, model.directory)))
        past_edits.save_edits(edit_features.get_edit_texts(rows), edits.has_several_languages, directory)


def _save_data(updated: TrainedModel, changes: _Changes) -> None:
    labelled_rows.save_segment_hashes(changes.segment_hashes, updated.directory)
    if changes.rows:
        labelled_rows.save_labelled_rows(changes.rows, updated.directory)
    if memory := changes.memory:
        memory.save(updated.directory / MEMORY)
        signature = updated.metadata.signature
        data_hashes = signature.get("data", {}) | {"memory": memory.fingerprint}
        updated.metadata = replace(updated.metadata, signature=signature | {"data": data_hashes})


def _compare_models(
    model: TrainedModel,
    previous_memory: Memory | None,
    updated: TrainedModel,
    memory: Memory | None,
    rows: Dataset,
    meaning_check: CachedMeaningCheck | None,
) -> None:
    versions = {"before": (model, previous_memory), "after": (updated, memory)}
    reports: dict[str, Any] = {}
    for name, version in versions.items():
        scored = ScoredRows.from_rows(score_labelled_rows(load_estimator(*version, rows, meaning_check), rows), name)
        reports[name] = replace_nan_with_none(evaluate_scores(scored, resamples=0))
    updated.metadata = replace(updated.metadata, metrics=updated.metadata.metrics | reports)
    log.info(
        "\nOn %s that neither version trained on, with their own documents hidden from the memory:\n\n%s\n",
        format_count(len(rows), "delivered row"),
        format_metrics_table("model", reports),
    )
