# What learning word tags does to the sentence scores. Each run's precedent.json has its word-level MCC.
recipe: small
baseline: word_loss=0
seeds: [1, 2, 3]
grid:
  word_loss: [0, 1, 4]
