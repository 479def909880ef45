"""The model's stages of `qe_data.pipeline`: retrieval, prediction, overrides and acceptance."""
