"""A study: a grid of trainings, and the report on them."""
