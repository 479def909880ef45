"""Training: the recipe, the preparation of its rows, and the fitting of each predictor."""
