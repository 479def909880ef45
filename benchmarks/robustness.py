"""How a TER model holds up: `robustness.py MODEL DATA [SPLIT]`, where DATA holds regs-en-fr and libreoffice-help.

It breaks good translations, and swaps the memory.
"""

import sys
from pathlib import Path

import numpy as np

from qe_data import read
from qe_data.augmentation.broken import Break
from qe_data.augmentation.corruptions import BREAKAGES
from qe_models import Estimator, correlations
from qe_models.evaluation.tables import format_table

model, data, split = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else "test"
estimator, rows = Estimator.from_pretrained(model), read(data / f"regs-en-fr/{split}.tsv.gz")
scored, labels = estimator.score_batch(rows[:]), np.array(rows["label"])
scores = np.array(scored["qe_score"])

good = np.flatnonzero(labels <= 0.3)
breakable = rows.select(good)[:] | {"before": scores[good].tolist()}
results = []
for kind in BREAKAGES:
    broken = Break([kind], 1.0, estimator.metadata.label)(breakable, good.tolist())
    after = estimator.score_batch(broken)
    worse, flagged = (
        np.subtract(after["qe_score"], broken["before"]) >= 0.1,
        np.array(list(map(bool, after["qe_flags"]))),
    )
    results.append(
        [kind, len(worse), f"{worse.mean():.1%}", f"{flagged.mean():.1%}", f"{(worse | flagged).mean():.1%}"]
    )
print(format_table(["rows with TER <= 0.3, made", "n", "worse by 0.1", "flagged", "either"], results), end="\n\n")

unrelated = Estimator.from_pretrained(model, data / "libreoffice-help/en-fr.tsv.gz", allow_unfamiliar=True).score(
    rows["src"], rows["mt"]
)
print(f"r with its own memory: {correlations(scores, labels)['pearson']:.4f}")
print(f"r with an unrelated memory: {correlations(unrelated, labels)['pearson']:.4f}")

exact = Estimator.from_pretrained(model, [model / "memory", data / f"regs-en-fr/{split}.tsv.gz"]).score(
    rows["src"], rows["mt"]
)
print(f"r with each row's own reference in the memory: {correlations(exact, labels)['pearson']:.4f}")
