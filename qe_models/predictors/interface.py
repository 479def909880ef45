"""The interface of all predictors: their capabilities, their input and their output."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qe_data.io.columns import Batch
from qe_models.artifacts.layouts import reads_mt
from qe_models.artifacts.metadata import ModelMetadata


class Predictions(NamedTuple):
    scores: np.ndarray
    # For each word of each MT, the probability that an editor changes it.
    word_error_probabilities: list[np.ndarray] | None
    # For each row, whether some of its source or MT was not read.
    is_truncated: np.ndarray
    # The scores of the trees alone, where `scores` is a blend.
    evidence_scores: np.ndarray | None = None


class BatchConfig(NamedTuple):
    """How to divide a job. Batches overlap, so that a GPU or compiled code runs on one while Python runs on another."""

    batch_size: int
    max_workers: int


@dataclass(frozen=True)
class Capabilities:
    """What a kind of predictor can do. Callers read these fields, and never test the predictor's kind."""

    # The separately fitted parts, in the order in which they are trained.
    components: tuple[str, ...]
    # The score depends on the MT, so the overrides for an empty, looping or memorised MT apply to it.
    judges_mt: bool = True
    # A row that the memory does not cover still gets a usable score.
    scores_unfamiliar_rows: bool = False
    # `Predictions.evidence_scores` is set. Out-of-fold calibration then applies to those, not to the final scores.
    has_evidence_scores: bool = False
    # `qe update` can fit the evidence trees again from stored rows.
    can_refit: bool = False
    # The weights do not depend on the labels' mean and deviation, so an update may change the label scale.
    can_change_scale: bool = False
    # How many batches a service should score at once. A network already uses all cores for one.
    max_concurrent_batches: int = 2


_LINEAR = Capabilities(("linear",), judges_mt=False)
_TREES = Capabilities(("trees",), can_refit=True, can_change_scale=True)
_ENCODER = Capabilities(("encoder",), scores_unfamiliar_rows=True, max_concurrent_batches=1)
_BLEND = replace(_ENCODER, components=("encoder", "trees"), has_evidence_scores=True, can_refit=True)


def select_capabilities(architecture: str, layout: str, trees_weight: float) -> Capabilities:
    """Return the capabilities of a predictor with these settings, which a recipe or a model's metadata gives."""
    if architecture == "linear":
        return _LINEAR
    if architecture == "trees":
        return _TREES
    return replace(_BLEND if trees_weight else _ENCODER, judges_mt=reads_mt(layout))


def get_capabilities(metadata: ModelMetadata) -> Capabilities:
    """Return the capabilities of the predictor that `metadata` describes, without loading it."""
    return select_capabilities(metadata.architecture, metadata.layout, metadata.trees_weight)


class Predictor:
    metadata: ModelMetadata
    predicts_word_errors = False  # whether `Predictions.bad_chances` is set
    parameter_count = 0  # the size of the neural network
    batch_config = BatchConfig(512, 3)

    @property
    def capabilities(self) -> Capabilities:
        return get_capabilities(self.metadata)

    @property
    def evidence_predictor(self) -> Predictor:
        """The predictor that out-of-fold calibration applies to: a blend's trees, or else this one."""
        return self

    def __call__(self, rows: Batch, by_word: bool = True) -> Predictions:
        """Predict for `rows` that have been looked up in the memory. Without `by_word`, word outputs may be None."""
        raise NotImplementedError
