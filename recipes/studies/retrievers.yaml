# The paper's best layout with its own retriever, a sentence-transformers one, and the default.
recipe: tezcan2022
layout: src-mt-fmtgt
baseline: tfidf
runs:
  tfidf: {retriever: tfidf}
  sent2vec: {retriever: sent2vec}
  sentence-transformers: {retriever: sentence-transformers/all-MiniLM-L6-v2}

# What Precedent adds stays off, with any --recipe.
evidence: false
word_loss: 0
broken: 0
calibration_share: 0
