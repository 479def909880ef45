"""The features from which a small network tells a translation from an unrelated or a neighbouring text."""

from typing import NamedTuple

import numpy as np

from qe_data.corpus.lexicon import NO_ENTRY, SUPPORT_NAMES, Lexicon, measure_support
from qe_data.corpus.tokens import TRIGRAM_BITS, TokenisedTexts

_LENGTH_SMOOTHING = 4  # characters
_PRIOR_ROWS = 5  # the weight of the defaults in a `CorpusProfile`


class CorpusProfile(NamedTuple):
    """What a sound pair of one corpus looks like. The defaults serve a corpus of a few rows."""

    log_length_ratio: float = 0.0
    length_deviation: float = 1.2  # of the log length ratio, times the square root of the length
    same_start_rate: float = 0.8
    same_end_rate: float = 0.9
    trigram_overlap: float = 0.1
    displacement: float = 0.15
    evidence: float = 0.3  # the mean log ratio of a token


class PairMeasures(NamedTuple):
    support: np.ndarray  # [2, pairs, len(SUPPORT_NAMES)], from the source and from the target
    lengths: np.ndarray  # [2, pairs]
    trigram_counts: np.ndarray  # [2, pairs]
    shared_trigram_counts: np.ndarray  # beyond those that two unrelated bit sets share
    has_same_start: np.ndarray
    has_same_end: np.ndarray
    is_in_lexicon: np.ndarray
    is_translated: np.ndarray  # neither side is empty, and they have different letters

    def get_support(self, name: str) -> np.ndarray:
        """Return one value of `SUPPORT_NAMES`, [2, pairs]."""
        return self.support[..., SUPPORT_NAMES.index(name)]

    @property
    def mean_evidence(self) -> np.ndarray:
        evidence = self.get_support("positive_evidence") - self.get_support("negative_evidence")
        return evidence.sum(0) / (self.get_support("token_count").sum(0) + 1)

    @property
    def mean_displacement(self) -> np.ndarray:
        return (self.get_support("displacement").sum(0) + 0.4) / (self.get_support("supported_count").sum(0) + 2)

    @property
    def trigram_overlap(self) -> np.ndarray:
        return 2 * self.shared_trigram_counts / (self.trigram_counts.sum(0) + 4)

    @property
    def log_length_ratio(self) -> np.ndarray:
        return np.log(self.lengths[1] / self.lengths[0])

    def standardise_length_ratio(self, expected_log_ratio: float) -> np.ndarray:
        return (self.log_length_ratio - expected_log_ratio) * self.lengths.prod(0) ** 0.25


def measure_pairs(
    lexicon: Lexicon, sources: TokenisedTexts, targets: TokenisedTexts, rows: np.ndarray, source_offset: int = 0
) -> PairMeasures:
    """Compare the target of each of `rows` with the source `source_offset` rows further on. Both rows are hidden."""
    source_rows, entries = rows + source_offset, lexicon.find_entries(sources, targets)
    hidden_entries = np.stack([entries[rows], entries[source_rows]], axis=1)
    hidden_entries[hidden_entries[:, 0] == hidden_entries[:, 1], 1] = NO_ENTRY
    directions = (
        (lexicon.source, lexicon.target, sources.tokens, sources.classes, targets.tokens, np.c_[source_rows, rows]),
        (lexicon.target, lexicon.source, targets.tokens, targets.classes, sources.tokens, np.c_[rows, source_rows]),
    )
    trigrams = np.stack([sources.trigrams[source_rows], targets.trigrams[rows]])
    lengths = np.stack([sources.lengths[source_rows], targets.lengths[rows]])
    trigram_counts = np.bitwise_count(trigrams).sum(2, dtype=np.float64)
    return PairMeasures(
        np.stack([measure_support(*direction, hidden_entries) for direction in directions]),
        lengths + float(_LENGTH_SMOOTHING),
        trigram_counts,
        np.bitwise_count(trigrams[0] & trigrams[1]).sum(1) - trigram_counts.prod(0) / TRIGRAM_BITS,
        sources.first_classes[source_rows] == targets.first_classes[rows],
        sources.last_symbols[source_rows] == targets.last_symbols[rows],
        hidden_entries[:, 0] != NO_ENTRY,
        lengths.all(0) & (sources.keys[source_rows] != targets.keys[rows]),
    )


def estimate_profile(measures: PairMeasures) -> CorpusProfile:
    """Return the profile of the better half of the pairs, which is sound even in a very noisy corpus."""
    evidence, defaults = measures.mean_evidence, CorpusProfile()
    translated_rows = np.flatnonzero(measures.is_translated)
    if not len(translated_rows):
        return defaults
    rows = translated_rows[np.argsort(evidence[translated_rows], kind="stable")[len(translated_rows) // 2 :]]

    def average(values: np.ndarray, default: float) -> float:
        return float((values[rows].sum() + _PRIOR_ROWS * default) / (len(rows) + _PRIOR_ROWS))

    log_length_ratio = average(measures.log_length_ratio, float(np.median(measures.log_length_ratio[translated_rows])))
    values = (
        np.abs(measures.standardise_length_ratio(log_length_ratio)).clip(max=4),
        measures.has_same_start,
        measures.has_same_end,
        measures.trigram_overlap,
        measures.mean_displacement,
        evidence,
    )
    return CorpusProfile(log_length_ratio, *map(average, values, defaults[1:], strict=True))


def build_features(measures: PairMeasures, profile: CorpusProfile, entry_count: int) -> np.ndarray:
    """Return the network's inputs, [pairs, features], for a lexicon of `entry_count` entries."""
    length_score = np.abs(measures.standardise_length_ratio(profile.log_length_ratio))
    columns = [
        *np.log(measures.lengths.clip(max=1000)),
        np.abs(measures.log_length_ratio - profile.log_length_ratio).clip(max=2),
        np.log1p(length_score / (profile.length_deviation + 0.2)),
        ~measures.has_same_start * -np.log(1.02 - profile.same_start_rate),
        ~measures.has_same_end * -np.log(1.02 - profile.same_end_rate),
        *measures.shared_trigram_counts / (measures.trigram_counts + 2),
        np.arcsinh(measures.shared_trigram_counts),
        measures.trigram_overlap - profile.trigram_overlap,
        measures.mean_displacement - profile.displacement,
        measures.mean_evidence,
        measures.is_in_lexicon,
        *np.broadcast_arrays(np.log(entry_count + 30), profile.evidence, profile.displacement, length_score)[:-1],
    ]
    for support in measures.support:
        columns += [*np.log1p(support.T), *(support[:, 1:] / (support[:, :1] + 1)).T]
    return np.array(columns, np.float32).T
