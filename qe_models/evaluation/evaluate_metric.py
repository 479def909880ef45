"""The metrics as an `evaluate` metric, which needs no network."""

import uuid
from pathlib import Path
from typing import Any

import evaluate
from datasets import Features, Value

from qe_models.evaluation.metrics import correlations


class QEMetric(evaluate.Metric):
    """Pearson, Spearman, Kendall, RMSE and MAE. Give it all predictions, as `Trainer` does, not one process's share."""

    def __init__(self, cache_dir: Path | str | None = None) -> None:
        # In memory and under its own id, so that runs side by side share no cache file.
        super().__init__(keep_in_memory=True, experiment_id=uuid.uuid4().hex, cache_dir=cache_dir and str(cache_dir))

    def _info(self) -> evaluate.MetricInfo:
        features = Features({"predictions": Value("float64"), "references": Value("float64")})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)

    def _compute(self, *, predictions: Any = None, references: Any = None) -> dict[str, float]:
        return correlations(list(predictions), list(references))
