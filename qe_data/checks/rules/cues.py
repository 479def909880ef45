"""Pairing the lexicon cues of a source with those of its translation."""

from collections.abc import Sequence
from itertools import product

from qe_data.checks.lexicon import Cue
from qe_data.checks.segment import Side

WEAK_CUE_REACH = 0.3  # as a share of the text
_STRENGTH_MISMATCH_COST = 0.3
_SHORT_TEXT_WORDS = 12  # in a shorter text, a weak cue matches at any distance
_MAX_CUES = 30  # pairing is quadratic


def get_strong_cues(side: Side, name: str) -> list[Cue]:
    return [cue for cue in side.cues.get(name, ()) if cue.is_strong]


def measure_distance(cue: Cue, side: Side, other_cue: Cue, other: Side) -> float:
    """Return the difference between the relative positions of two cues in their texts."""
    return abs(cue.start / len(side.words) - other_cue.start / len(other.words))


def find_unpaired_cue(
    cues: Sequence[Cue], side: Side, other_cues: Sequence[Cue], other: Side, reach: float = WEAK_CUE_REACH
) -> Cue | None:
    """Pair `cues` with `other_cues`, nearest and most similar first, and return a strong cue that remains.

    A weak cue of `other_cues` is a candidate only within the relative distance `reach`.
    """
    if not any(cue.is_strong for cue in cues):
        return None
    candidates = []
    for cue, partner in product(cues[:_MAX_CUES], other_cues[:_MAX_CUES]):
        distance = measure_distance(cue, side, partner, other)
        if partner.is_strong or distance <= reach or (cue.is_strong and len(other.words) < _SHORT_TEXT_WORDS):
            candidates.append((distance + _STRENGTH_MISMATCH_COST * (cue.is_strong != partner.is_strong), cue, partner))
    unpaired, available = list(cues[:_MAX_CUES]), list(other_cues)
    for _, cue, partner in sorted(candidates):
        if cue in unpaired and partner in available:
            unpaired.remove(cue)
            available.remove(partner)
    return next((cue for cue in unpaired if cue.is_strong), None)


def find_unmatched_cue(side: Side, other: Side, name: str) -> Cue | None:
    """Return a strong cue `name` of `side` that has no counterpart in `other`."""
    return find_unpaired_cue(side.cues.get(name, ()), side, other.cues.get(name, ()), other)
