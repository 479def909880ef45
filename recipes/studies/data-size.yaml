# Tezcan (2022), Figure 3: each training set is a random half of the one before.
recipe: tezcan2022
curve: train_share
runs:
  src-mt: {layout: src-mt, max_length: 200}
  src-mt-fmtgt: {layout: src-mt-fmtgt}
grid:
  train_share: [0.015625, 0.03125, 0.0625, 0.125, 0.25, 0.5, 1.0]

# What Precedent adds stays off, with any --recipe.
evidence: false
word_loss: 0
broken: 0
calibration_share: 0
