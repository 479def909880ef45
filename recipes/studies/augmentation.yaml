# Wu et al. (2023), Tables 3 and 4 and Figure 1. The seeds, the intervals and the control are not in the paper.
recipe: wu2023
metric: spearman
baseline: none
seeds: [1, 2, 3]
top_methods: 11
keep_unchanged: true
runs:
  none: {}
  control: {methods: copy}  # as many steps as one method, on the original rows
  wss: {methods: wss}
  pss: {methods: pss}
  as: {methods: as}
  rs: {methods: rs}
  rd: {methods: rd}
  sms: {methods: sms}
  gss: {methods: gss}
  cwi: {methods: cwi}
  cws: {methods: cws}
  bt: {methods: bt}
  dp: {methods: dp}

# What Precedent adds stays off, with any --recipe.
evidence: false
word_loss: 0
broken: 0
calibration_share: 0
