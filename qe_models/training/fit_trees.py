"""Fitting the tree predictor on a training run's rows."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import Dataset

from qe_data.runtime.formatting import format_count
from qe_models.artifacts import past_edits
from qe_models.artifacts.locating import STARTER_DIRECTORY
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.trees import TreePredictor
from qe_models.training import edit_features
from qe_models.training.boosting import BoostingBudget, PostEditPairs, TreeBooster, TreeExamples, build_tree_inputs
from qe_models.training.preparation import TrainingRows, look_up_rows, mark_originals

log = logging.getLogger(__name__)

_MAX_ROWS, _MAX_PAIRS = 100_000, 20_000


def fit(
    training_rows: TrainingRows, metadata: ModelMetadata, directory: Path, base: TreePredictor | None = None
) -> ModelMetadata:
    """Fit trees on top of `base`, if given, save them in `directory`, and return the updated `metadata`.

    The trees of each fold are left in `training_rows.fold_predictors`.
    """
    seed, data = training_rows.recipe.data.seed, training_rows.data
    if not base and training_rows.recipe.builds_on_starter(len(data.train)):
        starter = ModelMetadata.read(STARTER_DIRECTORY)
        if metadata.copy_features_from(starter) == metadata:  # a fine-tuned encoder keeps the features that it had
            base = TreePredictor.load(STARTER_DIRECTORY, starter)
    rows = training_rows.get_train_rows(metadata)
    indices = np.arange(len(rows))
    if len(rows) > _MAX_ROWS:
        log.info("The trees learn from %s of the rows, drawn at random.", f"{_MAX_ROWS:,}")
        rows = rows.select(indices := np.random.default_rng(seed).permutation(indices)[:_MAX_ROWS])
    folds, edits, pairs, edit_columns = training_rows.get_folds(rows), None, None, {}
    if _should_use_edits(training_rows, metadata):
        metadata, edited_rows = replace(metadata, uses_edits=True), edit_features.select_rows_to_store(data)
        log.info("The trees also learn what editors changed in %s.", format_count(len(edited_rows), "post-edit"))
        is_multilingual = len(metadata.language_pairs) > 1
        past_edits.save_edits(edit_features.get_edit_texts(edited_rows), is_multilingual, directory)
        edits = edit_features.OutOfFoldEdits(edited_rows, training_rows.get_folds(edited_rows), is_multilingual)
        edit_columns = edits(rows, folds)
        pairs = _build_pairs(training_rows, metadata, rows, indices < len(training_rows.views[0].rows), edits)
    budget = BoostingBudget.from_row_count(len(data.train), bool(base), metadata.uses_edits if base else bool(pairs))
    added_columns = edit_columns | training_rows.compute_encoder_features(rows)
    examples = replace(TreeExamples.from_rows(rows, metadata, folds, added_columns), pairs=pairs)
    trees, fold_trees = TreeBooster(examples, metadata, seed, budget, base).fit(training_rows.calibrates_out_of_fold)
    training_rows.fold_predictors = [
        replace(predictor, edits=edits.by_fold[fold] if edits else None) for fold, predictor in enumerate(fold_trees)
    ]
    trees.save(directory)
    base_rounds = base.tree_counts if base else None
    return replace(metadata, rescale=trees.rescale, encoder_term=trees.encoder_term, base_rounds=base_rounds)


def _should_use_edits(training_rows: TrainingRows, metadata: ModelMetadata) -> bool:
    """Trees that already read past edits keep doing so. Without `save_memory`, the edits could not be stored."""
    recipe, data = training_rows.recipe, training_rows.data
    is_enabled = recipe.model.past_edits and recipe.data.save_memory
    return metadata.uses_edits or (is_enabled and edit_features.has_post_edits(data.train, data.scale))


def _build_pairs(
    training_rows: TrainingRows,
    metadata: ModelMetadata,
    rows: Dataset,
    is_candidate: np.ndarray,
    edits: edit_features.OutOfFoldEdits,
) -> PostEditPairs | None:
    """Look up the post-edit of each changed row in `is_candidate` as if it were the MT."""
    is_original = mark_originals(rows)
    indices = np.flatnonzero(is_candidate & is_original & edit_features.mark_changed(rows))[:_MAX_PAIRS]
    if not len(indices):
        return None
    columns = [name for name in ("src", "ref", "lp") if name in rows.column_names]
    corrections = rows.select(indices).select_columns(columns).rename_column("ref", "mt")
    corrections = look_up_rows(corrections, metadata, training_rows.data.memory)
    edit_columns = edits(corrections, training_rows.get_folds(corrections))
    inputs = build_tree_inputs(
        corrections, metadata, edit_columns | training_rows.compute_encoder_features(corrections)
    )
    return PostEditPairs(inputs, indices, is_original)
