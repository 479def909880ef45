"""Precedent's model side: encoding, models, training, scoring and metrics."""

lazy from qe_models.corrections.fixing import fix
lazy from qe_models.corrections.selection import select
lazy from qe_models.evaluation.metrics import correlations, williams_test
lazy from qe_models.neural.network import export_model
lazy from qe_models.neural.registration import XLMRobertaForQE, XLMRobertaQEConfig
lazy from qe_models.pipeline.estimator import Estimator
lazy from qe_models.training.recipe import Recipe
lazy from qe_models.training.run import train

__all__ = [
    "Estimator",
    "Recipe",
    "XLMRobertaForQE",
    "XLMRobertaQEConfig",
    "correlations",
    "export_model",
    "fix",
    "select",
    "train",
    "williams_test",
]
