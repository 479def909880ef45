"""Train the starter: `build.py DATA WORK OUT [DOMAIN ...]`, leaving out any domains that are named.

It needs `pip install ctranslate2`. Translations and evidence are kept in WORK, so a second run only fits the trees.
"""

import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from corpora import CORPORA, load_labelled_rows
from evidence import METADATA, load_evidence_rows
from scipy.special import logit

from qe_data import LabelScale
from qe_data.io.reading import concatenate, hash_content
from qe_data.labels.splits import FOLDS, compute_origin_keys
from qe_models.training.boosting import BoostingBudget, TreeBooster, TreeExamples

# A post-edit is nearer to its MT than a reference is, for reasons that no evidence shows. So the post-edited corpora's
# labels are raised, by this many times their distance from the others' mean; else the trees would take the thin
# memories of those corpora for a sign of good MT. It was chosen on the dev sets of regs-en-fr and WMT18.
SHIFT = 1.4
BUDGET, SEED = BoostingBudget(130, 600, 700_000), 42

data, work, output = map(Path, sys.argv[1:4])
names = [name for name, corpus in CORPORA.items() if corpus.domain not in sys.argv[4:]]
work.mkdir(parents=True, exist_ok=True)
parts = [load_evidence_rows(name, data, work) for name in names]
rows, corpus_indices = concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
examples = TreeExamples.from_rows(rows, METADATA, (compute_origin_keys(rows) % FOLDS).astype(int))
word_corpus_indices, is_post_edited = (
    corpus_indices[examples.inputs.row_indices],
    [CORPORA[name].is_post_edited for name in names],
)
labels, word_offsets = examples.labels.copy(), np.zeros(len(examples.tags))
has_reference = ~np.array(is_post_edited)
reference_label, reference_tag = (
    labels[has_reference[corpus_indices]].mean(),
    np.nanmean(examples.tags[has_reference[word_corpus_indices]]),
)
for index in np.flatnonzero(is_post_edited):
    labels[corpus_indices == index] += SHIFT * (reference_label - labels[corpus_indices == index].mean())
    corpus_tag = np.nanmean(examples.tags[word_corpus_indices == index])
    word_offsets[word_corpus_indices == index] = SHIFT * (logit(corpus_tag) - logit(reference_tag))
examples = replace(examples, labels=labels, word_offsets=word_offsets)
trees, _ = TreeBooster(examples, METADATA, SEED, BUDGET).fit(with_folds=False)
output.mkdir(parents=True, exist_ok=True)
trees.save(output)
replace(
    METADATA,
    retriever="tfidf",
    label=LabelScale.from_rows(rows, "ter"),
    label_origin=["public references and post-edits"],
    trees_weight=1.0,
    knows_scale=False,
    training={"rows": len(rows), "augmentation": {}, "corpora": dict(zip(names, map(len, parts), strict=True))},
    signature={
        "data": {name: hash_content(load_labelled_rows(name, data, work)) for name in names},
        "recipe": {"shift": SHIFT, **BUDGET._asdict()},
        "seed": SEED,
        "versions": {package: version(package) for package in ("precedent-qe", "lightgbm")},
    },
).write(output)
print(f"Trained on {len(rows):,} rows of {', '.join(names)}.")
