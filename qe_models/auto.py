"""Import this module to register `XLMRobertaForQE` with transformers' Auto classes."""

import qe_models.neural.registration  # noqa: F401
