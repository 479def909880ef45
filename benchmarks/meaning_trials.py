"""Compare backbones, and kinds of extra rows, at a small budget: `meaning_trials.py DATA WORK`.

Each trial trains a new model on the same number of rows, and prints the AUROC of its error head on sentences of
wmt23.dev. A finished trial is not trained again.
"""

import sys
from pathlib import Path

import numpy as np
from meaning_corpora import build_paired_rows, build_training_rows
from meaning_measure import load_predictions, read_sets
from meaning_train import RECIPES, WORDNET
from sklearn.metrics import roc_auc_score

from qe_data import Augment
from qe_data.augmentation.settings import AugmentOptions
from qe_data.io.columns import Row
from qe_models.artifacts.locating import locate_model
from qe_models.training.meaning import get_adapter_weights, save_meaning_model, train_meaning_model

ROW_COUNT, EXTRA_ROW_COUNT, DEV_ROW_COUNT = 1200, 400, 350


def augment_sources(rows: list[Row]) -> list[Row]:
    """Return a copy of each row with its source changed by a method of Wu et al., and its labels kept."""
    augment = Augment(AugmentOptions(methods="rs,rd,sms", keep_unchanged=True), 0)
    variants = np.reshape(augment({"src": [row["src"] for row in rows]}, range(len(rows)))["src"], (len(rows), -1))
    return [row | {"src": str(variants[index, 1 + index % 3]), "src_spans": None} for index, row in enumerate(rows)]


def is_synthetic(row: Row) -> bool:
    return row.get("group", "").startswith("synthetic")


data, work = Path(sys.argv[1]), Path(sys.argv[2])
rows, paired_rows = (build(data, WORDNET, 4000, 42) for build in (build_training_rows, build_paired_rows))
marked = [row for row in rows if not is_synthetic(row)]
extra_rows = {
    "marked errors": marked[ROW_COUNT:],
    "injected errors": list(filter(is_synthetic, paired_rows)),
    "augmented sources": augment_sources(marked[:EXTRA_ROW_COUNT]),
    "translation pairs": paired_rows,
}
trials = {name: (RECIPES[name], rows[:ROW_COUNT]) for name in ("base", "xlm-roberta")} | {
    f"small with {name}": (RECIPES["small"], marked[:ROW_COUNT] + extra[:EXTRA_ROW_COUNT])
    for name, extra in extra_rows.items()
}
wmt23 = read_sets(data)["wmt23"]
sets = {lp: [row for row in wmt23 if row["lp"] == lp][:DEV_ROW_COUNT] for lp in ("he-en", "zh-en")}
for name, (recipe, training_rows) in trials.items():
    if not (directory := work / name).is_dir():
        network = train_meaning_model(recipe, training_rows, work / f"{name}.work")
        save_meaning_model(recipe, get_adapter_weights(network), network.config, training_rows, directory)
    aurocs = [
        roc_auc_score([row["bad"] for row in sets[lp]], [prediction.logit for prediction in predictions])
        for lp, predictions in load_predictions(locate_model(directory), sets, work).items()
    ]
    print(f"{name}: AUROC {np.mean(aurocs):.3f} (he-en {aurocs[0]:.3f}, zh-en {aurocs[1]:.3f})", flush=True)
