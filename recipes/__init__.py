"""Precedent's commands: one short script for each job, and the YAML that drives it."""
