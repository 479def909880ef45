"""Reading and validating the inputs of a training run, before any long work starts."""

import logging
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from datasets import Dataset

from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.reading import build_dataset, concatenate, hash_content
from qe_data.io.rows import iter_labels, iter_rows
from qe_data.labels.scale import LabelScale, list_distinct_values
from qe_data.labels.splits import compute_origin_keys, split_off
from qe_data.memory.familiarity import (
    EXPLANATIONS,
    WRONG_LANGUAGE,
    orient_to_rows,
    require_familiar_rows,
    sample_job_rows,
)
from qe_data.memory.memory import Memory
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_models.evaluation.joining import join_labels
from qe_models.pipeline.error_labels import BAD, SPAN_COLUMNS, read_labelled_rows
from qe_models.training.recipe import Recipe

log = logging.getLogger(__name__)

_REQUIRED_COLUMNS = ("src", "mt", "label")
_OPTIONAL_COLUMNS = (
    *("ref", "lp", "doc", "word_tags", "label_kind", "label_origin", "parent_src", "method"),
    *(BAD, *SPAN_COLUMNS),
)
_MAX_DEVIATION_RATIO = 10  # between the labels of two files
_MIN_DEV_ROWS_TO_SPLIT = 400


@dataclass
class TrainingData:
    train: Dataset
    dev: Dataset
    test: Dataset | None
    scale: LabelScale
    memory: Memory | None  # with its entries attributed to the documents of the rows
    memory_to_save: Memory | None
    hashes: dict[str, str]
    selection_indices: np.ndarray  # the dev rows that select the checkpoint
    calibration_indices: np.ndarray  # the dev rows that calibrate `--accept`; none has a source of the training rows


def _get_labels(rows: Dataset) -> np.ndarray:
    return np.asarray(rows.with_format("arrow")["label"], float)


def _read_labelled(name: str, recipe: Recipe, scratch: Path) -> Dataset:
    rows = read_labelled_rows(name, recipe.reading, scratch, with_spans=recipe.can_train_error_heads)
    is_augmented = "parent_src" in rows.column_names  # else a `method` column is the user's own
    columns = [column for column in (*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS) if is_augmented or column != "method"]
    rows = rows.select_columns([column for column in columns if column in rows.column_names])
    has_label = ~np.isnan(_get_labels(rows))
    if not has_label.all():
        log.info("%s: left out %s with no label", name, format_count((~has_label).sum(), "planted hallucination"))
        rows = rows.select(np.flatnonzero(has_label))
    return rows


def _check_same_scale(files: dict[str, Dataset]) -> None:
    spreads = {name: spread for name, rows in files.items() if len(rows) >= 20 and (spread := _get_labels(rows).std())}
    if spreads and max(spreads.values()) > _MAX_DEVIATION_RATIO * min(spreads.values()):
        narrow, *_, wide = sorted(spreads, key=spreads.__getitem__)
        raise InputError(
            f"the labels of {wide} (spread {spreads[wide]:.3g}) and {narrow} ({spreads[narrow]:.3g}) "
            "are on different scales; bring them to one, or name a column that both have with --label_column"
        )


def _drop_augmented_rows(rows: Dataset) -> Dataset:
    """Return the `rows` that `qe augment` did not add. Only training rows may be augmented."""
    if "parent_src" not in rows.column_names:
        return rows
    return rows.select([index for index, row in enumerate(rows) if row["parent_src"] in (None, "", row["src"])])


def _read_test(recipe: Recipe, scratch: Path) -> Dataset | None:
    data = recipe.data
    if not data.test or not data.test_labels:
        names = group_inputs(data.test, recipe.reading)
        parts = [read_labelled_rows(name, recipe.reading, scratch) for name in names]
        if len(parts) > 1:  # their columns may differ in type
            return build_dataset(chain.from_iterable(parts), scratch)
        return parts[0] if parts else None
    rows = (row for name in data.test for row in iter_rows(name, options=recipe.reading))
    return build_dataset(
        join_labels(rows, iter_labels(data.test_labels, recipe.reading.encoding), data.test_labels), scratch
    )


def read_training_data(recipe: Recipe, scratch: Path) -> TrainingData:
    data = recipe.data
    files = {name: _read_labelled(name, recipe, scratch) for name in (*data.train, *data.dev)}
    test = _read_test(recipe, scratch)
    _check_same_scale(files)
    LabelScale.from_rows(concatenate(list(files.values())), data.label_kind)  # raises if dev has the opposite direction
    train = concatenate([files[name] for name in data.train])
    scale = LabelScale.from_rows(train, data.label_kind, data.higher_is_better)
    hashes = {
        split: " ".join(hash_content(files[name]) for name in names)
        for split, names in (("train", data.train), ("dev", data.dev))
        if names
    }
    if data.dev:
        dev = concatenate([files[name] for name in data.dev])
        if shared_count := np.isin(compute_origin_keys(dev), compute_origin_keys(train)).sum():
            log.info("%d of %d dev sources also occur in train.", shared_count, len(dev))
    else:
        train, dev = split_off(train, max(2, min(2000, len(train) // 10)), data.seed)
        dev = _drop_augmented_rows(dev)
        log.info("No --dev given: %d rows that share no source with the rest are set aside.", len(dev))
    if data.train_share < 1:  # a smaller share is a subset of every larger one
        order = np.random.default_rng(data.seed).permutation(len(train))
        train = train.select(np.sort(order[: max(2, round(data.train_share * len(train)))]))
    memory = Memory.load(data.tm, recipe.model.retriever, recipe.reading) if data.tm else None
    if memory:
        lps, sample = list_distinct_values(train, "lp"), sample_job_rows(train)
        memory = memory.orient_to_language_pairs(lps) if lps else orient_to_rows(memory, sample)
        if recipe.model.evidence and not data.allow_unfamiliar:
            causes = WRONG_LANGUAGE if recipe.capabilities.scores_unfamiliar_rows else EXPLANATIONS
            require_familiar_rows(sample, memory, causes)
        hashes["memory"] = memory.fingerprint
        for lp in lps:
            if memory.orient_to_language_pairs([lp]).get_pair_index(lp) is None:
                log.info("The memory has no entries for %s.", lp)
    if test:
        hashes["test"] = hash_content(test)
    attributed = memory and attribute_to_documents(memory, concatenate([train, dev]))
    return TrainingData(train, dev, test, scale, attributed, memory, hashes, *_split_dev(recipe, train, dev))


def attribute_to_documents(memory: Memory, rows: Dataset) -> Memory:
    """Return `memory` with each entry whose source is in `rows` attributed to that row's document."""
    return (
        memory.assign_documents(compute_origin_keys(rows), rows["doc"][:])
        if list_distinct_values(rows, "doc")
        else memory
    )


def _split_dev(recipe: Recipe, train: Dataset, dev: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the `dev` rows that select the checkpoint, and of those that calibrate."""
    keys, has_checkpoints = compute_origin_keys(dev), "encoder" in recipe.capabilities.components
    share = (len(dev) >= _MIN_DEV_ROWS_TO_SPLIT) * recipe.data.calibration_share if has_checkpoints else 1
    is_held_out = keys % 1000 < 1000 * share
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out & ~np.isin(keys, compute_origin_keys(train)))
