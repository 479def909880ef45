"""The probability that a pair of a corpus is misaligned, with the pair itself and its duplicates hidden.

A lexicon and a profile come from a sample. A small network, which `benchmarks/fit_alignment_network.py` fits, turns
their evidence into a likelihood ratio, and a hidden Markov model weighs that against the neighbouring sources.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from qe_data.corpus import sequence
from qe_data.corpus.features import CorpusProfile, PairMeasures, build_features, estimate_profile, measure_pairs
from qe_data.corpus.lexicon import Lexicon
from qe_data.corpus.sequence import ALIGNED, SOURCE_OFFSETS, STATE_COUNT
from qe_data.corpus.tokens import TokenisedTexts, tokenise_texts

NETWORK_PATH = Path(__file__).with_name("alignment_network.safetensors")
_MAX_LOG_RATIO = 10.0
_MIN_CERTAIN_LOG_RATIO = 5.0  # from this on, a target is not compared with the neighbouring sources
_SOUND_BIAS = 0.6  # added to each log ratio: in a corpus unlike those of its training, the network is too strict
# A row is rejected only if its odds of being misaligned are this many times the corpus's, within these probabilities.
_MIN_ODDS_RATIO, _THRESHOLD_BOUNDS = 4.0, (0.1, 0.4)


class TokenisedPairs(NamedTuple):
    sources: TokenisedTexts
    targets: TokenisedTexts

    @classmethod
    def from_texts(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        return cls(tokenise_texts(sources), tokenise_texts(targets))

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.sources.keys))


@cache
def load_network() -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(NETWORK_PATH)


def _select_threshold(probabilities: np.ndarray, max_loss: float) -> float:
    """Return the probability above which a row is rejected, at an expected loss of at most `max_loss` of sound rows."""
    noise_odds = (probabilities.sum() + 1) / ((1 - probabilities).sum() + 10)
    ranked = np.append(np.sort(probabilities)[::-1], 0.0)
    expected_losses = (1 - ranked[:-1]).cumsum()
    rejected_count = expected_losses.searchsorted(max(max_loss * expected_losses[-1], 0.25))
    min_odds = _MIN_ODDS_RATIO * noise_odds
    return float(max(ranked[rejected_count], np.clip(min_odds / (1 + min_odds), *_THRESHOLD_BOUNDS)))


@dataclass(frozen=True)
class AlignmentModel:
    """The statistics of one language pair of a corpus. Their size is bounded by that of the sample."""

    lexicon: Lexicon
    profile: CorpusProfile
    transitions: np.ndarray
    threshold: float  # of the probability of a misalignment

    @classmethod
    def fit(cls, lexicon: Lexicon, sample: TokenisedPairs, max_loss: float) -> Self:
        """Return the model for the corpus of which `sample` holds runs of consecutive rows, at least one row in all."""
        measures = measure_pairs(lexicon, *sample, sample.rows)
        model = cls(lexicon, estimate_profile(measures), np.empty(0), 1.0)
        log_likelihoods = model._compute_log_likelihoods(sample, measures)
        transitions = sequence.fit_transitions(log_likelihoods)
        probabilities = 1 - sequence.compute_posteriors(log_likelihoods, transitions)[:, ALIGNED]
        threshold = _select_threshold(probabilities, max_loss) if max_loss else 1.0
        return replace(model, transitions=transitions, threshold=threshold)

    def _compute_log_ratios(self, measures: PairMeasures) -> np.ndarray:
        network, features = load_network(), build_features(measures, self.profile, len(self.lexicon.keys))
        hidden = np.maximum(features @ network["hidden.weight"] + network["hidden.bias"], 0)
        log_ratios = hidden @ network["output.weight"] + network["output.bias"] + _SOUND_BIAS
        return log_ratios.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)

    def _compute_log_likelihoods(self, pairs: TokenisedPairs, measures: PairMeasures) -> np.ndarray:
        """Return the log likelihood of each row's target in each state, relative to that of an unrelated text."""
        log_likelihoods = np.zeros((len(pairs.rows), STATE_COUNT))
        log_likelihoods[:, ALIGNED] = self._compute_log_ratios(measures)
        log_likelihoods[:, list(SOURCE_OFFSETS)] = -_MAX_LOG_RATIO
        uncertain_rows = np.flatnonzero(log_likelihoods[:, ALIGNED] < _MIN_CERTAIN_LOG_RATIO)
        for state, offset in SOURCE_OFFSETS.items():
            rows = uncertain_rows[(uncertain_rows + offset >= 0) & (uncertain_rows + offset < len(log_likelihoods))]
            log_likelihoods[rows, state] = self._compute_log_ratios(measure_pairs(self.lexicon, *pairs, rows, offset))
        return log_likelihoods

    def compute_posteriors(self, pairs: TokenisedPairs, measures: PairMeasures) -> np.ndarray:
        """Return the probability of each state of `sequence`, [rows, states], for the consecutive rows `pairs`."""
        return sequence.compute_posteriors(self._compute_log_likelihoods(pairs, measures), self.transitions)
