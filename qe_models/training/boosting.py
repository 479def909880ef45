"""Boosting the word forest and the row forest, from scratch or on top of earlier trees, and again for each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from datasets import Dataset
from scipy.special import expit

from qe_data.evidence import edits
from qe_data.io.columns import Batch
from qe_data.labels.splits import FOLDS
from qe_data.runtime.forest import Forest
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.trees import (
    NEIGHBOUR_FEATURES,
    NEIGHBOUR_SHIFTS,
    SHARED_ROW_FEATURES,
    WORD_SUMMARY_FEATURES,
    TreeInputs,
    TreePredictor,
    compute_encoder_term,
    fit_line,
)

_COMMON_PARAMS: dict[str, Any] = {"verbosity": -1, "max_bin": 63, "deterministic": True, "force_col_wise": True}
_COMMON_PARAMS["bin_construct_sample_cnt"] = 30_000  # enough for 63 bins, and much quicker to sort than the default
_WORD_PARAMS = {"objective": "cross_entropy", "learning_rate": 0.12, "num_leaves": 48, "feature_fraction": 0.4}
_ROW_PARAMS = {"learning_rate": 0.04, "num_leaves": 15, "feature_fraction": 0.3, "lambda_l2": 10, "extra_trees": True}
_CONTINUED_WORD_PARAMS = {"lambda_l2": 100, "min_data_in_leaf": 100}
_CONTINUED_ROW_PARAMS = {"lambda_l2": 30, "min_data_in_leaf": 20}
_PAIR_LOSS_WEIGHT = 2.5
_PAIR_LOSS_MARGIN = 0.2  # in standard deviations of the labels
_SYNTHETIC_ROW_WEIGHT = 0.1  # beside the small edits of strong MT, broken translations would dominate the loss
_ENCODER_RIDGE_PENALTY, _EVIDENCE_RIDGE_PENALTY = 100, 3000  # on standardised columns, so in units of rows


class PostEditPairs(NamedTuple):
    """Post-edits, each of which should score better than the MT that it corrects."""

    inputs: TreeInputs
    mt_indices: np.ndarray  # for each post-edit, the index of the example that it corrects
    is_original: np.ndarray  # for each example, whether it was neither broken nor augmented


class BoostingBudget(NamedTuple):
    word_rounds: int = 120
    row_rounds: int = 600
    max_words: int = 400_000

    @classmethod
    def from_row_count(cls, row_count: int, has_base: bool, has_post_edits: bool) -> BoostingBudget:
        """Return the rounds that `row_count` rows support.

        With `has_base`, long boosting on few rows would overwrite what the base trees have learnt, but those have not
        seen post-edits. With `has_post_edits`, most words are unchanged, so the word forest overfits early.
        """
        word_rounds, pair_rounds = round(row_count**0.5 * 0.6), min(900, round(13 * row_count**0.5))
        if has_base:
            return cls(min(60, word_rounds), pair_rounds if has_post_edits else min(300, row_count // 15))
        return cls(min(120, word_rounds), pair_rounds) if has_post_edits else cls()


def build_tree_inputs(rows: Dataset, metadata: ModelMetadata, added_columns: Batch) -> TreeInputs:
    """Return the inputs of `rows`. `added_columns` has the features from past edits and from the encoder."""
    evidence = rows.with_format("numpy", ["word_evidence", "row_evidence"])[:]
    return TreeInputs.from_batch(evidence | added_columns, metadata)


@dataclass
class TreeExamples:
    inputs: TreeInputs
    labels: np.ndarray
    tags: np.ndarray  # for each word of each MT: 1 for BAD, 0 for OK, NaN where there is no tag
    folds: np.ndarray  # for each row
    word_offsets: np.ndarray | None = None  # for each word, the initial log odds, which the trees do not learn
    pairs: PostEditPairs | None = None

    @classmethod
    def from_rows(
        cls, rows: Dataset, metadata: ModelMetadata, folds: np.ndarray, added_columns: Batch | None = None
    ) -> TreeExamples:
        batch = rows.with_format("numpy", [name for name in ("label", "word_labels") if name in rows.column_names])[:]
        inputs = build_tree_inputs(rows, metadata, added_columns or {})
        if "word_labels" not in batch:
            return cls(inputs, batch["label"], np.full(len(inputs.row_indices), np.nan), folds)
        return cls(inputs, batch["label"], np.concatenate(batch["word_labels"])[inputs.is_mt], folds)


def _make_pair_objective(
    labels: np.ndarray, is_original: np.ndarray, mt_indices: np.ndarray, pair_offsets: np.ndarray
) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """Return a LightGBM objective over the labelled rows followed by one post-edit for each of `mt_indices`.

    Labelled rows have a squared error. A post-edit has a logistic loss on its score minus that of its MT,
    plus its entry in `pair_offsets`.
    """
    deviation, weights = max(labels[is_original].std(), 1e-6), np.where(is_original, 1, _SYNTHETIC_ROW_WEIGHT)

    def compute_derivatives(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        mt_scores, post_edit_scores = np.split(scores, [len(labels)])
        differences = post_edit_scores - mt_scores[mt_indices] + pair_offsets
        misorder_probability = expit(differences / (_PAIR_LOSS_MARGIN * deviation))
        pair_gradient = _PAIR_LOSS_WEIGHT * deviation * misorder_probability
        pair_hessian = _PAIR_LOSS_WEIGHT / _PAIR_LOSS_MARGIN * misorder_probability * (1 - misorder_probability)
        gradient, hessian = weights * (mt_scores - labels), weights.copy()
        gradient[mt_indices] -= pair_gradient
        hessian[mt_indices] += pair_hessian
        return np.append(gradient, pair_gradient), np.append(hessian, pair_hessian + 1e-3)

    return compute_derivatives


def _fit_encoder_term(row_inputs: np.ndarray, labels: np.ndarray, feature_count: int) -> list[list[float]]:
    """Return the means and the weights of the last `feature_count` columns, in a ridge regression on all columns.

    Trees on few labels spread their splits over the many columns of evidence, and make little of these few. The other
    columns are in the regression so that the weights cover only what the evidence does not.
    """
    columns = np.ma.masked_invalid(row_inputs.astype(float))
    means, deviations = columns.mean(0).filled(0), columns.std(0).filled(0).clip(min=1e-6)
    standardised = ((columns - means) / deviations).filled(0)
    penalties = np.full(len(means), _EVIDENCE_RIDGE_PENALTY)
    penalties[-feature_count:] = _ENCODER_RIDGE_PENALTY
    gram_matrix = standardised.T @ standardised + np.diag(penalties)
    weights = np.linalg.solve(gram_matrix, standardised.T @ (labels - labels.mean())) / deviations
    return [means[-feature_count:].tolist(), weights[-feature_count:].tolist()]


def _build_out_of_fold_inputs(inputs: TreeInputs, folds: np.ndarray, word_forests: list[Forest | None]) -> np.ndarray:
    """Return the row forest's inputs, with each row's words judged by the one of `word_forests` that never saw them."""
    if not any(word_forests):
        return inputs.build_row_inputs(None)
    partitions = folds[inputs.row_indices] % len(word_forests)
    probabilities = np.empty(len(partitions))
    for partition, forest in enumerate(filter(None, word_forests)):
        probabilities[partitions == partition] = forest(inputs.word_features[partitions == partition])
    return inputs.build_row_inputs(probabilities)


@dataclass
class TreeBooster:
    examples: TreeExamples
    metadata: ModelMetadata
    seed: int
    budget: BoostingBudget
    base: TreePredictor | None = None  # trees to continue from; they must have a word forest

    def fit(self, with_folds: bool = True) -> tuple[TreePredictor, list[TreePredictor]]:
        """Return the trees, and for each fold the trees that saw none of its rows.

        The list is empty without `with_folds`, or if a fold has no rows.
        """
        inputs, folds, pairs = self.examples.inputs, self.examples.folds, self.examples.pairs
        tagged_words = np.flatnonzero(~np.isnan(self.examples.tags))
        tagged_words = np.random.default_rng(self.seed).permutation(tagged_words)[: self.budget.max_words]
        fits_folds = with_folds and len(np.unique(folds)) == FOLDS
        # Two partitions are faster, but fold trees fitted on half of the rows would calibrate too strictly.
        partition_count = FOLDS if fits_folds else 2
        partitions = folds[inputs.row_indices[tagged_words]] % partition_count
        word_forest = self.base.word_forest if self.base else None
        held_out_forests = [word_forest] * partition_count
        if len(np.unique(partitions)) > 1:
            word_forest = self._fit_words(tagged_words)
            held_out_forests = [self._fit_words(tagged_words[partitions != index]) for index in range(partition_count)]
        mt_inputs = _build_out_of_fold_inputs(inputs, folds, held_out_forests)
        post_edit_inputs = mt_inputs[:0]
        if pairs:
            post_edit_inputs = _build_out_of_fold_inputs(pairs.inputs, folds[pairs.mt_indices], held_out_forests)
        fold_trees = [
            replace(self._fit_rows(mt_inputs, post_edit_inputs, folds != fold), word_forest=held_out_forests[fold])
            for fold in range(FOLDS * fits_folds)
        ]
        trees = self._fit_rows(mt_inputs, post_edit_inputs, np.ones(len(folds), bool))
        return replace(trees, word_forest=word_forest), fold_trees

    def _fit_words(self, word_indices: np.ndarray) -> Forest:
        inputs, offsets = self.examples.inputs, self.examples.word_offsets
        neighbour_names = [f"{side}_{name}" for side in NEIGHBOUR_SHIFTS for name in NEIGHBOUR_FEATURES]
        edit_names = edits.WORD_FEATURES * self.metadata.uses_edits
        dataset = lightgbm.Dataset(
            inputs.word_features[word_indices],
            self.examples.tags[word_indices],
            weight=20 / inputs.mt_lengths[inputs.row_indices[word_indices]],  # rows weigh the same, as in the row loss
            init_score=None if offsets is None else offsets[word_indices],
            feature_name=[*self.metadata.word_features, *neighbour_names, *SHARED_ROW_FEATURES, *edit_names],
        )
        if self.base:
            params = _WORD_PARAMS | _CONTINUED_WORD_PARAMS
            return self._boost(params, dataset, self.budget.word_rounds, self.base.word_forest)
        params = _WORD_PARAMS | {"min_data_in_leaf": min(200, len(word_indices) // 50 + 1)}
        return self._boost(params, dataset, self.budget.word_rounds, None)

    def _fit_rescale(self, row_inputs: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
        """Return the slope and intercept from the row forest's output to `labels`."""
        has_pairs = self.examples.pairs is not None
        if not self.base:  # with a custom objective, LightGBM starts from 0 and not from the mean
            return 1.0, float(labels.mean()) if has_pairs else 0.0
        base_scores = self.base.row_forest(row_inputs)  # new trees are added on this scale
        slope, _ = fit_line(base_scores, labels)
        slope = abs(slope) if has_pairs else slope  # a negative slope would invert the pair loss
        return slope, float(labels.mean() - slope * base_scores.mean())

    def _fit_rows(self, mt_inputs: np.ndarray, post_edit_inputs: np.ndarray, is_selected: np.ndarray) -> TreePredictor:
        inputs, labels, pairs = mt_inputs[is_selected], self.examples.labels[is_selected], self.examples.pairs
        regularisation = _CONTINUED_ROW_PARAMS if self.base else {"min_data_in_leaf": min(30, len(inputs) // 20 + 1)}
        params: dict[str, Any] = _ROW_PARAMS | regularisation
        is_original = pairs.is_original[is_selected] if pairs else np.ones(len(labels), bool)
        encoder_names, term = self.metadata.encoder_features, None
        if encoder_names:  # the forest learns what the linear term leaves
            term = _fit_encoder_term(inputs[is_original], labels[is_original], len(encoder_names))
        offsets = compute_encoder_term(inputs, term)
        labels = labels - offsets.astype(labels.dtype)
        slope, intercept = self._fit_rescale(inputs[is_original], labels[is_original])
        targets = (labels - intercept) / slope
        if pairs:
            is_pair_selected = is_selected[pairs.mt_indices]
            mt_indices = (is_selected.cumsum() - 1)[pairs.mt_indices[is_pair_selected]]
            pair_offsets = compute_encoder_term(post_edit_inputs[is_pair_selected], term) - offsets[mt_indices]
            params["objective"] = _make_pair_objective(targets, is_original, mt_indices, pair_offsets / slope)
            inputs = np.vstack([inputs, post_edit_inputs[is_pair_selected]])
            targets = np.pad(targets, (0, is_pair_selected.sum()))
        added_names = (*edits.ROW_FEATURES * bool(self.metadata.uses_edits or encoder_names), *encoder_names)
        names = (*self.metadata.row_features, *WORD_SUMMARY_FEATURES)[: inputs.shape[1] - len(added_names)]
        dataset = lightgbm.Dataset(inputs, targets, feature_name=[*names, *added_names])
        row_forest = self._boost(params, dataset, self.budget.row_rounds, self.base.row_forest if self.base else None)
        return TreePredictor(self.metadata, row_forest, None, (slope, intercept), encoder_term=term)

    def _boost(self, params: dict[str, Any], dataset: lightgbm.Dataset, rounds: int, base: Forest | None) -> Forest:
        if base and not rounds:
            return base
        # The shape check is off because `base` may read only the first columns.
        params = _COMMON_PARAMS | params | {"predict_disable_shape_check": True, "seed": self.seed}
        initial_model = lightgbm.Booster(model_str=base.text) if base else None
        return Forest(lightgbm.train(params, dataset, rounds, init_model=initial_model).model_to_string())


def truncate_trees(trees: TreePredictor, word_rounds: int, row_rounds: int) -> TreePredictor:
    """Return `trees` with only the first `word_rounds` word trees and the first `row_rounds` row trees."""

    def truncate_forest(forest: Forest, tree_count: int) -> Forest:
        return Forest(lightgbm.Booster(model_str=forest.text).model_to_string(tree_count))

    assert trees.word_forest
    word_forest = truncate_forest(trees.word_forest, word_rounds)
    return replace(trees, word_forest=word_forest, row_forest=truncate_forest(trees.row_forest, row_rounds))
