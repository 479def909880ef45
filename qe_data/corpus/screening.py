"""A fast test of which pairs the filter's rules may flag. The rules cost several times as much as all other work."""

import numpy as np

from qe_data.corpus.alignment import TokenisedPairs
from qe_data.corpus.features import CorpusProfile, PairMeasures

_MAX_LOG_LENGTH_DEVIATION = 0.4
_MIN_EVIDENCE_SHARE = 0.4  # of the mean evidence of a sound pair
_MAX_COPIED_SHARE = 0.5
_MAX_SURPLUS_REPEATED_SHARE = 0.2


def screen_pairs(pairs: TokenisedPairs, measures: PairMeasures, profile: CorpusProfile) -> np.ndarray:
    """Return whether each pair is suspect: in its numbers and codes, length, vocabulary, copying or repetition."""
    token_counts = measures.get_support("token_count")
    repeated_shares = 1 - (token_counts + 1) / (np.stack([side.token_counts for side in pairs]) + 1)
    return (
        ~measures.is_translated
        | (pairs.sources.literal_keys != pairs.targets.literal_keys)
        | (np.abs(measures.log_length_ratio - profile.log_length_ratio) > _MAX_LOG_LENGTH_DEVIATION)
        | (measures.mean_evidence < _MIN_EVIDENCE_SHARE * profile.evidence)
        | (measures.get_support("copied_count")[1] > _MAX_COPIED_SHARE * token_counts[1])
        | (repeated_shares[1] - repeated_shares[0] > _MAX_SURPLUS_REPEATED_SHARE)
    )
