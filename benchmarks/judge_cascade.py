"""Replay GEMBA-MQM's published scores as the judge's verdicts: `judge_cascade.py CHECKED`.

CHECKED is what `qe check` wrote for WMT23's MQM data, with its `bad` and `scores` columns. No LLM is run. Each language
pair is one job, and the intervals resample documents.
"""

import sys

import numpy as np

from qe_data import iter_rows
from qe_data.checks.findings import Severity
from qe_models.checks.judge import select_for_judging, update_error_probability
from qe_models.evaluation.metrics import compute_auroc, compute_interval, iter_bootstrap_indices
from qe_models.evaluation.tables import format_interval, format_table

SHARES = (0, 0.1, 0.3, 0.5, 1)


def infer_severity(mqm_score: float) -> Severity | None:
    """Return the worst severity that `mqm_score` implies. GEMBA weighs a critical error 25, and a major one 5."""
    return "critical" if mqm_score <= -25 else "major" if mqm_score <= -5 else "minor" if mqm_score < 0 else None


rows = list(iter_rows(sys.argv[1]))
is_bad, documents, pairs, priors = (np.array([row[name] for row in rows]) for name in ("bad", "doc", "lp", "qe_error"))
pair_names = np.unique(pairs).tolist()
posteriors = np.array([update_error_probability(row, infer_severity(row["scores"]["GEMBA-MQM"])) for row in rows])
probabilities = np.tile(priors, (len(SHARES), 1))  # [share, row]
for share_index, share in enumerate(SHARES):
    for indices in (np.flatnonzero(pairs == pair) for pair in pair_names):
        judged = indices[select_for_judging([rows[index] for index in indices], share)]
        probabilities[share_index, judged] = posteriors[judged]


def compute_aurocs(sample: np.ndarray) -> np.ndarray:
    """Return the AUROC by share and language pair, on the rows at the indices in `sample`."""
    jobs = [sample[pairs[sample] == pair] for pair in pair_names]
    return np.array([[compute_auroc(values[job], is_bad[job]) for job in jobs] for values in probabilities])


def compute_gain_shares(aurocs: np.ndarray) -> np.ndarray:
    means = aurocs.mean(1)
    return (means - means[0]) / (means[-1] - means[0])


aurocs = compute_aurocs(np.arange(len(rows)))
resampled = np.array([compute_gain_shares(compute_aurocs(draw)) for draw in iter_bootstrap_indices(documents, 200)])
table = [
    [f"{share:.0%}", *values.tolist(), float(values.mean()), float(gain), format_interval(compute_interval(draws))]
    for share, values, gain, draws in zip(SHARES, aurocs, compute_gain_shares(aurocs), resampled.T, strict=True)
]
print(format_table(["share judged (replay)", *pair_names, "mean AUROC", "share of the gain", "95% interval"], table))
