"""The default precision beside fp32, on a trained model: `precision.py MODEL LABELLED_FILE [ROWS]`."""

import sys

import numpy as np

from qe_data import read
from qe_models import Estimator

rows = read(sys.argv[2])[: int([*sys.argv, 500][3])]
default, exact = (Estimator.from_pretrained(sys.argv[1], precision=precision) for precision in ("auto", "fp32"))
r = np.corrcoef([*(estimator.score(rows["src"], rows["mt"]) for estimator in (default, exact)), rows["label"]])
encoder = getattr(default.predictor, "encoder", default.predictor)  # of a blend
print(f"{encoder.precision} with fp32: r {r[0, 1]:.4f}.")
print(f"With the labels: {r[0, 2]:.4f}, and in fp32 {r[1, 2]:.4f}.")
