# What each of Precedent's additions is worth, by leaving it out.
recipe: small
baseline: default
runs:
  default: {}
  no-evidence: {layout: src-mt, evidence: false}
  no-encoder: {architecture: trees}
  no-trees: {trees_weight: 0}
  no-word-loss: {word_loss: 0}
  no-broken: {broken: 0}
  no-evidence-dropout: {evidence_dropout: 0}
