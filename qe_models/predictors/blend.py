"""A weighted mean of an encoder and trees. The trees have no weight in a row that is unfamiliar to the memory."""

import numpy as np

from qe_data.io.columns import Batch
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.interface import Predictions, Predictor

_MIN_TREES_WEIGHT, _MAX_TREES_WEIGHT = 0.05, 0.95
# Only the trees learn that a post-edit is better than its MT. An encoder overfits few post-edits, and a dev set of
# that size is too small to show it reliably.
_MIN_TREES_WEIGHT_BY_POST_EDIT_COUNT = {1000: 0.95, 10_000: 0.75}


class BlendPredictor(Predictor):
    def __init__(self, encoder: EncoderPredictor, trees: Predictor, trees_weight: float) -> None:
        self.encoder, self.trees, self.trees_weight = encoder, trees, trees_weight
        self.metadata = encoder.metadata
        self.predicts_word_errors = encoder.predicts_word_errors or trees.predicts_word_errors
        self.parameter_count, self.batch_config = encoder.parameter_count, encoder.batch_config

    @property
    def evidence_predictor(self) -> Predictor:
        return self.trees

    def __call__(self, rows: Batch, by_word: bool = True) -> Predictions:
        encoder, trees = self.encoder(rows, by_word), self.trees(rows, by_word)
        weights = self.trees_weight * self.encoder.is_familiar(rows)
        word_probabilities = encoder.word_error_probabilities or trees.word_error_probabilities
        if encoder.word_error_probabilities and trees.word_error_probabilities:
            word_probabilities = list(
                map(
                    _interpolate, encoder.word_error_probabilities, trees.word_error_probabilities, weights, strict=True
                )
            )
        scores = _interpolate(encoder.scores, trees.scores, weights)
        return Predictions(scores, word_probabilities, encoder.is_truncated | trees.is_truncated, trees.scores)

    def fit_trees_weight(self, rows: Batch) -> float:
        """Return the weight of the trees that has the least squared error on the labelled `rows`."""
        encoder_scores = self.encoder(rows, by_word=False).scores
        differences = self.encoder.is_familiar(rows) * (self.trees(rows).scores - encoder_scores)
        weight = differences @ (rows["label"] - encoder_scores) / (differences @ differences + 1e-12)
        min_weight = _MIN_TREES_WEIGHT
        if self.metadata.uses_edits:
            counts, weights = zip(*_MIN_TREES_WEIGHT_BY_POST_EDIT_COUNT.items(), strict=True)
            min_weight = float(np.interp(self.metadata.training["rows"], counts, weights))
        return round(float(np.clip(weight, min_weight, _MAX_TREES_WEIGHT)), 2)


def _interpolate(start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Where `end` is longer, as the trees' word probabilities of a long row are, its remaining values are kept."""
    return np.append(start + weight * (end[: len(start)] - start), end[len(start) :])
