"""Fit the weights of `qe_error`: `fit_error_probability.py DATA WORK`, with the WORK of `meaning_measure.py base`.

The kinds and the length are fitted on the training sets of mqm and meaning-errors. The findings' weight beside the
meaning model is fitted on the development sets, as that model has seen the training sets.
"""

import json
import sys
from pathlib import Path

import numpy as np
from meaning_measure import check_rows, load_predictions, read_sets, sample_rows
from public_errors import read_jsonl
from scipy.optimize import minimize, minimize_scalar
from sklearn.metrics import log_loss

from qe_data import Checker
from qe_data.checks import error_probability
from qe_data.checks.error_probability import HazardWeights, collect_finding_hazards, estimate_error_probability
from qe_models.artifacts.locating import locate_model

TRAINING_SETS = {
    "mqm/wmt20-22.en.train": 12_000,
    "mqm/wmt20-22.zh-en.train": 5000,
    "mqm/bio.train": 5000,
    "meaning-errors/wmt21-en-de.train": 4000,
}
PRIOR_DEVIATION = 0.7  # of the logarithm of a kind's weight, so that a rare kind stays near its declared probability

data, work = Path(sys.argv[1]), Path(sys.argv[2])
rows = [
    row for name, count in TRAINING_SETS.items() for row in sample_rows(read_jsonl(data / f"{name}.jsonl.gz"), count)
]
verdicts = Checker().check_batch({name: [row.get(name, "en-de") for row in rows] for name in ("src", "mt", "lp")})
hazards_by_row = [collect_finding_hazards(verdict.findings) for verdict in verdicts]
kinds = sorted({kind for hazards in hazards_by_row for kind, hazard in hazards.items() if hazard})
hazards = np.array([[row_hazards.get(kind, 0) for kind in kinds] for row_hazards in hazards_by_row])
lengths = np.array([max(verdict.features[error_probability.LENGTH_FEATURE], 1) for verdict in verdicts])
is_bad = np.array([row["bad"] for row in rows])


def compute_loss(parameters: np.ndarray) -> float:
    totals = np.exp(parameters[0]) * lengths ** parameters[1] + hazards @ np.exp(parameters[2:])
    log_likelihood = np.log(-np.expm1(-totals[is_bad])).sum() - totals[~is_bad].sum()
    return np.square(parameters[2:] / PRIOR_DEVIATION).sum() / 2 - log_likelihood


parameters = minimize(compute_loss, [-3.5, 0.7, *np.zeros(len(kinds))], method="L-BFGS-B").x
kind_weights = dict(zip(kinds, np.exp(parameters[2:]).round(3).tolist(), strict=True))
weights = HazardWeights(round(np.exp(parameters[0]), 4), round(parameters[1], 3), kind_weights, 1.0)

model, sets = locate_model("base"), {name: rows for name, rows in read_sets(data).items() if "bad" in rows[0]}
predictions = load_predictions(model, sets, work)
verdicts = [verdict for name in sets for verdict in check_rows(sets[name], predictions[name], model.metadata)]


def compute_loss_beside_model(weight: float) -> float:
    candidate = weights._replace(findings_beside_model=weight)
    probabilities = [estimate_error_probability(verdict.findings, verdict.features, candidate) for verdict in verdicts]
    return log_loss([row["bad"] for rows in sets.values() for row in rows], probabilities)


weights = weights._replace(
    findings_beside_model=round(minimize_scalar(compute_loss_beside_model, bounds=(0.05, 1)).x, 3)
)
error_probability.WEIGHTS_PATH.write_text(json.dumps(weights._asdict(), indent=2) + "\n")
print(weights)
