"""How many entries the evidence reads for a row. A model stores its budget, as its features' values depend on it."""

from typing import NamedTuple


class EvidenceBudget(NamedTuple):
    match_count: int
    source_sample_size: int  # entries for each phrase of the source, which predict the MT; at most 255
    mt_sample_size: int  # likewise for the MT's phrases, which predict the source
    context_sample_size: int  # entries for each longest known phrase of the source, which join the matches


FULL_BUDGET = EvidenceBudget(40, 20, 20, 8)  # that of a model which stores none
FAST_BUDGET = EvidenceBudget(16, 20, 5, 8)  # that of a new model, unless it builds on the starter
