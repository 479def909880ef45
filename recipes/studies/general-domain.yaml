# Tezcan (2022), Tables 7 and 8: three systems on MLQE-PE. Run it once with DA labels and once with HTER.
recipe: tezcan2022
baseline: src-mt
runs:
  linear: {architecture: linear, layout: src-mt}
  src-mt: {layout: src-mt, max_length: 200}
  src-mt-fmtgt: {layout: src-mt-fmtgt}

# What Precedent adds stays off, with any --recipe.
evidence: false
word_loss: 0
broken: 0
calibration_share: 0
