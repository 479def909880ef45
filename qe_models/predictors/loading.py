"""Loading a model's predictor, with only the libraries that it needs. The linear baseline needs none."""

from dataclasses import dataclass

import numpy as np

from qe_data.io.columns import Batch
from qe_models.artifacts.locating import TrainedModel
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.predictors.interface import Predictions, Predictor, get_capabilities
lazy from qe_models.predictors.blend import BlendPredictor
lazy from qe_models.predictors.encoder import EncoderPredictor
lazy from qe_models.predictors.trees import TreePredictor


@dataclass(eq=False)
class LinearPredictor(Predictor):
    """Tezcan's baseline: a linear regression on the best match's score."""

    metadata: ModelMetadata

    def __call__(self, rows: Batch, by_word: bool = True) -> Predictions:
        assert self.metadata.line
        slope, intercept = self.metadata.line
        scores = slope * np.array(rows["fm_score"]) + intercept
        return Predictions(scores, None, np.zeros(len(scores), bool))


def load_predictor(model: TrainedModel, has_own_memory: bool, precision: str, device: str | None) -> Predictor:
    """Load the predictor of `model`.

    Args:
        model: A located model directory.
        has_own_memory: Whether rows are looked up in the memory that the model was trained with.
        precision: `auto`, `int8`, `fp32`, `bf16` or `fp16`, for an encoder.
        device: A torch device name for an encoder, or None for the fastest one.
    """
    metadata = model.metadata
    match get_capabilities(metadata).components:
        case ("linear",):
            return LinearPredictor(metadata)
        case ("trees",):
            return TreePredictor.load(model.directory, metadata)
        case ("encoder",):
            return EncoderPredictor(model, has_own_memory, precision, device)
        case _:
            trees = TreePredictor.load(model.directory, metadata)  # first, as damaged trees are detected much sooner
            encoder = EncoderPredictor(model, has_own_memory, precision, device)
            return BlendPredictor(encoder, trees, metadata.trees_weight)
