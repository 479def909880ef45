# What broken translations in training do. WMT23's test sets, with their planted hallucinations, show it best.
recipe: small
metric: spearman
baseline: broken=0
seeds: [1, 2, 3]
calibration_share: 0
grid:
  broken: [0, 0.1]
