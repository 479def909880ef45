"""Fitting a model's trees again on all its labelled rows, which also calibrates it anew."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import Dataset

from qe_data.io.reading import concatenate, hash_content
from qe_data.io.rows import iter_rows
from qe_data.labels.scale import LabelScale, list_distinct_values
from qe_data.labels.splits import compute_origin_keys
from qe_data.memory.memory import Memory
from qe_models.artifacts import labelled_rows
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import OUT_OF_FOLD, WORD_TREES, ModelMetadata
from qe_models.pipeline.calibration import find_stored_calibration
from qe_models.predictors.interface import get_capabilities
from qe_models.predictors.trees import TreePredictor
from qe_models.training import fit_trees, validation
from qe_models.training.boosting import truncate_trees
from qe_models.training.data import TrainingData, attribute_to_documents
from qe_models.training.preparation import TrainingRows
from qe_models.training.recipe import DataOptions, ModelOptions, Recipe
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

MIN_REFIT_ROWS = 60
# The evidence of a row takes about 20 kB while trees are fitted. Past edits are still counted on all rows.
MAX_REFIT_ROWS = 25_000  # unless the previous trees had more
DEFERRED_ROWS = "deferred_rows"  # the key in `ModelMetadata.training` that counts the rows added since the last fit


def get_refit_obstacle(model: TrainedModel, rows: Dataset | None) -> str | None:
    """Return why the trees of `model` cannot be refitted on `rows`, or None if they can."""
    metadata, directory, count = model.metadata, model.directory, len(rows or ())
    capabilities = get_capabilities(metadata)
    if not capabilities.can_refit:
        return "the model has no trees"
    if capabilities.has_evidence_scores and not (directory / OUT_OF_FOLD).is_file():
        return "the model is calibrated on its blend with the encoder, which only `qe train` fits"
    if not (metadata.keeps_rows or (directory / WORD_TREES).is_file()):
        return "the model did not keep its training rows"
    # New trees invalidate the calibration. If its rows are not stored, as many new rows must replace them.
    stored = None if metadata.keeps_rows else find_stored_calibration(directory)
    min_count = max(
        MIN_REFIT_ROWS, sum(row.get("hidden") != "document" for row in iter_rows(stored, ())) if stored else 0
    )
    if rows is None or count < min_count:
        return f"that takes {min_count:,} labelled rows, and there are {count:,}"
    return None if np.ptp(rows["label"][:]) else "all labels are the same"


def _load_base_trees(model: TrainedModel) -> TreePredictor | None:
    """Return the trees of `model` that were fitted on rows which it does not store."""
    metadata, trees = model.metadata, TreePredictor.load(model.directory, model.metadata)
    if not metadata.keeps_rows:
        return trees
    return truncate_trees(trees, *metadata.base_rounds) if metadata.base_rounds else None


def _extend_scale(metadata: ModelMetadata, rows: Dataset) -> LabelScale:
    old = metadata.label
    if not get_capabilities(metadata).can_change_scale or old.low is None or old.high is None:
        return old
    new = LabelScale.from_rows(rows, old.kind if metadata.knows_scale else None, old.higher_is_better)
    return replace(new, low=min(old.low, new.low or 0), high=max(old.high, new.high or 0))


def refit(
    model: TrainedModel,
    rows: Dataset,
    held_out: Dataset,
    memory: Memory,
    directory: Path,
    work_directory: Path,
    meaning_check: CachedMeaningCheck | None,
) -> ModelMetadata:
    """Write new trees and scores into `directory`, which has the model's other files. `rows` include `held_out`."""
    metadata, previous_recipe = model.metadata, model.metadata.signature.get("recipe", {})
    train = rows.select(np.flatnonzero(~np.isin(compute_origin_keys(rows), compute_origin_keys(held_out))))
    recipe = Recipe(
        DataOptions(
            directory,
            **{name: previous_recipe[name] for name in ("broken", "breakages", "seed") if name in previous_recipe},
        ),
        model=ModelOptions(
            metadata.architecture,  # type: ignore[arg-type]
            layout=metadata.layout,
            evidence=True,
            word_loss=previous_recipe.get("word_loss", 1.0),
            past_edits=previous_recipe.get("past_edits", True),
            trees_weight=metadata.trees_weight,
        ),
    )
    scale, attributed = _extend_scale(metadata, rows), attribute_to_documents(memory, concatenate([train, held_out]))
    hashes = {"train": hash_content(train), "dev": hash_content(held_out)}
    data = TrainingData(
        train, held_out, None, scale, attributed, memory, hashes, np.arange(0), np.arange(len(held_out))
    )
    source, is_starter = TrainingRows(recipe, data, work_directory, meaning_check), not metadata.knows_scale
    previous_row_count = 0 if is_starter else metadata.training.get("rows", 0)
    source.max_row_count = min(len(train), max(MAX_REFIT_ROWS, previous_row_count))
    if meaning_check:
        meaning_check.require_unseen_rows(train)
        metadata = meaning_check.record_features(metadata)
    metadata = replace(
        metadata,
        label=scale,
        knows_scale=True,
        keeps_rows=True,
        label_origin=merge_label_origins(metadata, rows),
        language_pairs=sorted({*metadata.language_pairs, *list_distinct_values(rows, "lp")}),
        training=({} if is_starter else metadata.training) | {"rows": source.max_row_count, DEFERRED_ROWS: 0},
        signature=metadata.signature | {"data": hashes} | ({"recipe": {}} if is_starter else {}),
    )
    metadata = fit_trees.fit(source, metadata, directory, _load_base_trees(model))
    metadata = validation.tune_and_measure(directory, metadata, source, always_out_of_fold=True)
    labelled_rows.save_seen_keys(directory, [train], model.directory)
    return replace(metadata, training=metadata.training | source.summarise_rows())


def merge_label_origins(metadata: ModelMetadata, rows: Dataset) -> list[str]:
    """Return the label origins in `metadata` together with those of `rows`."""
    origins = (metadata.label_origin or [metadata.label.origin]) if metadata.knows_scale else []
    return sorted({*origins, *list_distinct_values(rows, "label_origin")})
