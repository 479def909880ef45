"""`qe_error`: the probability of a major error of meaning, from all that the checks report about a row.

Each finding and each model is an independent cause of an error, so their hazards, -log(1 - p), add up.
`benchmarks/fit_error_probability.py` fits the weights by maximum likelihood, on errors that translators marked.
"""

import json
import math
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from qe_data.checks.findings import Finding

LENGTH_FEATURE = "mt_word_count"
MEANING_FEATURE = "meaning_error_probability"
WEIGHTS_PATH = Path(__file__).with_suffix(".json")
_MAX_PROBABILITY = 1 - 1e-9


class HazardWeights(NamedTuple):
    # A row that no model has judged has the hazard `word_hazard * word_count ** length_exponent`.
    word_hazard: float
    length_exponent: float
    # Multiplies the hazard that a finding declares. Kinds without labelled examples keep theirs.
    kinds: Mapping[str, float]
    # Multiplies the findings' hazards where the meaning model has judged the row, as it sees most of those errors too.
    findings_beside_model: float


@cache
def load_weights() -> HazardWeights:
    return HazardWeights(**json.loads(WEIGHTS_PATH.read_bytes()))


def compute_hazard(probability: float) -> float:
    return -math.log1p(-min(probability, _MAX_PROBABILITY))


def collect_finding_hazards(findings: Iterable[Finding]) -> dict[str, float]:
    """Return the highest declared hazard of each kind among `findings`."""
    hazards: dict[str, float] = {}
    for finding in findings:
        hazards[finding.kind] = max(compute_hazard(finding.probability or 0.0), hazards.get(finding.kind, 0.0))
    return hazards


def estimate_error_probability(
    findings: Iterable[Finding], features: Mapping[str, float], weights: HazardWeights | None = None
) -> float:
    """Return `qe_error` from a row's `findings`, its length, and its `features` named `*_error_probability`."""
    weights = weights or load_weights()
    hazard = sum(weights.kinds.get(kind, 1.0) * value for kind, value in collect_finding_hazards(findings).items())
    if MEANING_FEATURE in features:
        hazard *= weights.findings_beside_model
    model_hazards = [compute_hazard(value) for name, value in features.items() if name.endswith("_error_probability")]
    if not model_hazards:
        hazard += weights.word_hazard * features.get(LENGTH_FEATURE, 0) ** weights.length_exponent
    return -math.expm1(-hazard - sum(model_hazards))
