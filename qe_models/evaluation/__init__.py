"""Metrics for scores, errors and spans, with their intervals and tables."""
