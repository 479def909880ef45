"""Predictors turn looked-up rows into scores: trees, an encoder, their blend, or a linear baseline."""
