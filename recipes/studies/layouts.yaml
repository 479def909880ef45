# Tezcan (2022), Tables 5 and 6 and Figure 4: the six layouts and both baselines, r by match band, match scores.
recipe: tezcan2022
baseline: src-mt
runs:
  linear: {architecture: linear, layout: src-mt}
  src-mt: {layout: src-mt, max_length: 200}
  src-mt-fmsrc: {layout: src-mt-fmsrc}
  src-mt-fmtgt: {layout: src-mt-fmtgt}
  src-fmsrc: {layout: src-fmsrc, max_length: 200}
  src-fmtgt: {layout: src-fmtgt, max_length: 200}
  src-fmsrc-fmtgt: {layout: src-fmsrc-fmtgt}

# What Precedent adds stays off, with any --recipe.
evidence: false
word_loss: 0
broken: 0
calibration_share: 0
