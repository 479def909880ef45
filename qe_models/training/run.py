"""A whole training run: read, augment, match, fit, measure, save."""

import logging
import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
lazy from scipy import stats

from qe_data.labels.scale import list_distinct_values
from qe_data.runtime.errors import TrainingFailed
from qe_data.runtime.hub_names import is_probably_local_path
from qe_data.storage.outputs import get_work_directory, open_work_directory, write_directory_atomically
from qe_data.storage.scratch import open_scratch_directory
from qe_models.artifacts import labelled_rows
from qe_models.artifacts.locating import SHIPPED_MODELS, STARTER_DIRECTORY
from qe_models.artifacts.metadata import EDITS, MEMORY, METADATA, MODEL_FILES, OWN_FILES, ModelMetadata
from qe_models.artifacts.recorded_encoder import record_encoder
from qe_models.artifacts.verification import check_training_output
from qe_models.pipeline.sharding import get_process_count, is_main_process
from qe_models.training import validation
from qe_models.training.data import TrainingData, read_training_data
from qe_models.training.preparation import TrainingRows
from qe_models.training.recipe import Recipe
lazy from qe_data.hub.uploading import open_repository
lazy from qe_models.training import fit_encoder, fit_trees
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

log = logging.getLogger(__name__)

_SIGNATURE_PACKAGES = ("precedent-qe", "torch", "transformers", "datasets", "accelerate", "lightgbm", "scipy")
# Prefixes of the options that have no effect on the weights.
_UNSIGNED_OPTIONS = (
    *("output_dir", "overwrite", "resume_from_checkpoint", "disable_tqdm", "save_memory"),
    *("push_to_hub", "hub_"),
)
_DISTRIBUTED_COMPONENT = "encoder"  # all processes train it; only the main process fits the others


def train(recipe: Recipe) -> ModelMetadata | None:
    """Train the model that `recipe` describes, and save it to its `output_dir`.

    Under several processes each calls this. The main one gets the model's metadata, and the others None.
    """
    _check_output(recipe)
    components = [
        name for name in recipe.capabilities.components if name == _DISTRIBUTED_COMPONENT or is_main_process()
    ]
    if not components:
        return None
    # The directories are renamed into place after `_run` has returned and released its memory-mapped files, as
    # Windows cannot rename a directory that has any.
    with ExitStack() as directories:
        return _run(recipe, components, directories)


def _check_output(recipe: Recipe) -> None:
    options = recipe.data
    check_training_output(options.output_dir, options.overwrite, options.tm if options.save_memory else ())


def _run(recipe: Recipe, components: list[str], directories: ExitStack) -> ModelMetadata | None:
    start_time, output_directory = time.perf_counter(), recipe.data.output_dir
    scratch = directories.enter_context(open_scratch_directory(output_directory))
    data = read_training_data(recipe, scratch)
    metadata = _build_metadata(recipe, data)
    if recipe.builds_on_starter(len(data.train)):
        metadata = metadata.copy_features_from(ModelMetadata.read(STARTER_DIRECTORY))
    log.info("%d training and %d dev rows. Labels: %s.", len(data.train), len(data.dev), metadata.label)
    log.info("Memory: %s.", data.memory or "none")
    if not metadata.language_pairs:
        log.info("No language pair is named, so the model cannot flag others. To name it: --train en-de=FILE.")
    meaning_check = None
    if recipe.model.encoder and "trees" in components:
        metadata = record_encoder(metadata, recipe.model.encoder)
        meaning_check = CachedMeaningCheck(metadata)
        meaning_check.require_unseen_rows(data.train)
        metadata = meaning_check.record_features(metadata)
    identity = [metadata.signature, get_process_count()]
    if is_main_process():
        directories.enter_context(open_work_directory(output_directory, identity))
        if recipe.hub.push_to_hub:
            open_repository(recipe.hub.hub_model_id, "model", recipe.hub.hub_private_repo)
    training_rows = TrainingRows(recipe, data, get_work_directory(output_directory, identity), meaning_check)
    for name in components:
        metadata = _fit_component(name, training_rows, metadata, scratch)
    if not is_main_process():
        return None
    directory = directories.enter_context(
        write_directory_atomically(output_directory, METADATA, OWN_FILES, recipe.data.overwrite)
    )
    for name in (*MODEL_FILES, EDITS):
        if (scratch / name).exists():
            shutil.move(scratch / name, directory)
    metadata = validation.tune_and_measure(directory, metadata, training_rows)
    metadata = _save_data(directory, metadata, training_rows)
    duration = {"seconds": round(time.perf_counter() - start_time)}
    metadata = replace(metadata, training=metadata.training | training_rows.summarise_rows() | duration)
    metadata.write(directory)  # last, as it stores the other files' checksums
    _check_output(recipe)  # again, as `qe update` may have added to the previous model during training
    return metadata


def _fit_component(name: str, training_rows: TrainingRows, metadata: ModelMetadata, directory: Path) -> ModelMetadata:
    """Fit the component `name`, write its files to `directory`, and return the updated `metadata`."""
    match name:
        case "encoder":
            return fit_encoder.fit(training_rows, metadata, directory)
        case "trees":
            return fit_trees.fit(training_rows, metadata, directory)
        case _:
            return _fit_linear(training_rows, metadata)


def _fit_linear(training_rows: TrainingRows, metadata: ModelMetadata) -> ModelMetadata:
    rows = training_rows.get_train_rows(metadata)
    if not np.ptp(scores := rows["fm_score"][:]):
        raise TrainingFailed(f"every best match scores {scores[0]:g}, so there is no line to fit; check --tm")
    regression = stats.linregress(scores, rows["label"][:])
    return replace(metadata, line=(regression.slope, regression.intercept))


def _save_data(directory: Path, metadata: ModelMetadata, training_rows: TrainingRows) -> ModelMetadata:
    """Write the hashes of the training rows to `directory`, and with `save_memory` the memory and the rows too."""
    recipe, data = training_rows.recipe, training_rows.data
    labelled_rows.save_seen_keys(
        directory, [data.train, data.dev.select(data.selection_indices)], training_rows.initial_model
    )
    if not (data.memory_to_save and recipe.data.save_memory):
        return metadata
    data.memory_to_save.save(directory / MEMORY)
    if recipe.capabilities.can_refit:
        labelled_rows.save_labelled_rows(training_rows.labelled_rows, directory)
    if training_rows.meaning_check:
        training_rows.meaning_check.save_outputs(directory)
    return replace(metadata, keeps_rows=recipe.capabilities.can_refit)


def _list_hub_ids(recipe: Recipe, data: TrainingData) -> list[str]:
    """Return the models that came from the Hub. A later push could not tell them from private local paths."""
    retriever = data.memory.retriever.name if data.memory and data.memory.retriever.is_from_hub else None
    names = (recipe.model.model_name_or_path, retriever, recipe.augment.fill_model, *recipe.augment.bt_models)
    names += (None if recipe.model.encoder in SHIPPED_MODELS else recipe.model.encoder,)
    return sorted({name for name in names if name and not Path(name).exists() and not is_probably_local_path(name)})


def _build_metadata(recipe: Recipe, data: TrainingData) -> ModelMetadata:
    model = recipe.model
    settings = {key: value for key, value in recipe.to_dict().items() if not key.startswith(_UNSIGNED_OPTIONS)}
    versions = {package: version(package) for package in _SIGNATURE_PACKAGES}
    return ModelMetadata(
        architecture=model.architecture,
        layout=str(model.layout),
        evidence=bool(model.evidence),
        retriever=data.memory.retriever.name if data.memory else None,
        min_score=model.min_score,
        model_class=model.model_class,
        label=data.scale,
        label_origin=list_distinct_values(data.train, "label_origin"),
        language_pairs=list_distinct_values(data.train, "lp") or (data.memory.named_pairs if data.memory else []),
        trees_weight=recipe.initial_trees_weight,
        training={"rows": len(data.train), "hub_ids": _list_hub_ids(recipe, data)},
        signature={"data": data.hashes, "recipe": settings, "seed": recipe.data.seed, "versions": versions},
    )
