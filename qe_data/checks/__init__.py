"""Faults in a translation that can be found without a trained model."""
