"""Correcting translations, and selecting the best of several."""
