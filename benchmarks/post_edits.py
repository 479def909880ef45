"""Accuracy on strong MT and real post-edits: `post_edits.py DATA OUT matos|wmt18 RECIPE [FLAG...]`.

MaTOS is cross-validated over documents: each fifth is scored by a model that was trained on the rest. WMT18 is trained
on its training set, whose post-edits are the memory, and measured on its test set. A model that OUT has is used again.
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from datasets import Dataset

from qe_data import Label, Memory, read, write
from qe_data.text.words import split_words
from qe_models import Estimator
from qe_recipes.train_qe import main as train

FOLDS, RESAMPLES = 5, 1000
data, out, corpus, *flags = sys.argv[1:]


def load_or_train(name: str, *files: str | Path) -> Estimator:
    model = Path(out, name)
    if not model.is_dir():
        train([*flags, *map(str, files), "--output_dir", str(model)])
    return Estimator.from_pretrained(model)


def iter_matos_folds() -> Iterator[tuple[Estimator, Dataset]]:
    rows = read(Path(data, "matos-en-fr/post-edits.jsonl.gz"), ("src", "mt", "ref")).map(Label(), batched=True)
    rows = rows.rename_column("label", "hter")
    if not (index := Path(out, "index")).is_dir():
        Memory.load(Path(data, "matos-en-fr/tm.jsonl.gz")).save(index)
    folds = np.array([zlib.crc32(doc.encode()) % FOLDS for doc in rows["doc"]])
    for fold in range(FOLDS):
        write(rows.select(np.flatnonzero(folds != fold)), path := Path(out, f"train-{fold}.jsonl"))
        test = rows.select(np.flatnonzero(folds == fold)).rename_column("hter", "label")
        yield load_or_train(f"model-{fold}", "--train", path, "--tm", index), test


def iter_wmt18_folds() -> Iterator[tuple[Estimator, Dataset]]:
    training, dev, test = (Path(data, "wmt18-it-en-de", split, split) for split in ("train", "dev", "test"))
    yield (
        load_or_train("model", "--train", training, "--dev", dev, "--tm", training),
        read(test, ("src", "mt", "label")),
    )


def format_with_interval(measure: Callable[[np.ndarray], float], groups: np.ndarray) -> str:
    """Return `measure` of all rows, with its 95% bootstrap interval over `groups`."""
    members = [np.flatnonzero(groups == group_name) for group_name in np.unique(groups)]
    resamples = np.random.default_rng(0).integers(len(members), size=(RESAMPLES, len(members)))
    low, high = np.percentile(
        [measure(np.concatenate([members[group] for group in resample])) for resample in resamples], [2.5, 97.5]
    )
    return f"{measure(np.arange(len(groups))):.3f} ({low:.3f} to {high:.3f})"


Path(out).mkdir(parents=True, exist_ok=True)
results = []
for estimator, rows in {"matos": iter_matos_folds, "wmt18": iter_wmt18_folds}[corpus]():
    src, mt, ref = (rows[name][:] for name in ("src", "mt", "ref"))
    is_edited = [split_words(before) != split_words(after) for before, after in zip(mt, ref, strict=True)]
    docs = rows["doc"][:] if "doc" in rows.column_names else src
    results += zip(estimator.score(src, mt), estimator.score(src, ref), rows["label"], is_edited, docs, strict=True)
mt_scores, post_edit_scores, labels, is_edited, docs = map(np.array, zip(*results, strict=True))
print(
    f"{len(labels)} rows. r:",
    format_with_interval(lambda indices: np.corrcoef(mt_scores[indices], labels[indices])[0, 1], docs),
)
print(f"RMSE: {np.sqrt(np.mean((mt_scores - labels) ** 2)):.4f}; the labels' deviation is {labels.std():.4f}")
wins = (post_edit_scores < mt_scores)[is_edited]
print(
    f"{len(wins)} edited rows. The post-edit scores better:",
    format_with_interval(lambda indices: wins[indices].mean(), docs[is_edited]),
)
