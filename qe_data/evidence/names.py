"""The features of the evidence, by name. `WORD.position` is the column of that feature, also in compiled code.

A model stores the names that it uses. So a new feature is a name at the end of a list, and a line that fills it in.
"""

from collections import namedtuple
from typing import Any

# Each of these four is measured for the word, the pairs that end and start with it, and the best triple around it.
_PREDICTION_MEASURES = ("association", "chance", "best_chance", "local_chance")
_SPANS = ("word", "pair_before", "pair_after", "triple")
_CONTEXT_MEASURES = ("word", "pair", "triple", "weight")
_RANKS = ("first", "second", "third", "sharp_mean", "broad_mean")

WORD_FEATURES = (
    *("is_mt", "position", "is_on_other_side", "earlier_repeats"),
    # In the best matches: the longest shared phrase around the word, and the weighted share of matches that hold it.
    *("longest_in_best", "longest_in_five", "longest_in_all"),
    *("sharp_word", "sharp_pair_before", "sharp_pair_after", "sharp_triple", "broad_word", "broad_longest"),
    *("aligned_word", "aligned_pair", "aligned_weight"),
    # In the whole memory: log counts of the phrases around the word, and how well the other side predicts them.
    *(
        "count_word",
        "count_pair_before",
        "count_pair_after",
        "count_triple",
        "count_centred_triple",
        "count_four",
        "rate",
    ),
    *(f"{measure}_{span}" for measure in _PREDICTION_MEASURES for span in _SPANS),
    *("expects_present", "expects_missing", "phrase_expects_present", "phrase_expects_missing"),
    *("counterpart_expects_missing", "counterpart_phrase_expects_missing"),
    # In entries that share the words around its counterpart.
    *(f"context_{weighting}_{measure}" for weighting in ("broad", "sharp") for measure in _CONTEXT_MEASURES),
    *("context_longest", "context_nearness"),
)
OWN_ROW_FEATURES = (
    *("src_length", "mt_length", "length_ratio"),
    *(f"{measure}_{rank}" for measure in ("src_match", "mt_match", "match_gap", "surplus") for rank in _RANKS),
    *("best_mt_match", "src_match_of_best_mt_match", "familiarity", "length_against_best"),
    *("match_agreement", "match_freedom", "src_missing", "src_present", "mt_missing", "mt_present"),
)


def append_mean_features(row_features: tuple[str, ...], word_features: tuple[str, ...]) -> tuple[str, ...]:
    """Return `row_features`, followed by the mean of each word feature over the source and over the MT."""
    return row_features + tuple(f"{side}_mean_{name}" for side in ("src", "mt") for name in word_features)


def is_expectation(name: str) -> bool:
    """Return whether the word or row feature `name` needs `expectations.py`."""
    return name.endswith(("_missing", "_present"))


def index_columns(names: tuple[str, ...]) -> Any:
    """Return a named tuple of each name's index, which compiled code treats as constants."""
    return namedtuple("Columns", names)(*range(len(names)))


ROW_FEATURES = append_mean_features(OWN_ROW_FEATURES, WORD_FEATURES)
WORD, ROW = index_columns(WORD_FEATURES), index_columns(OWN_ROW_FEATURES)

# What a new model reads, unless it builds on the starter.
FAST_WORD_FEATURES = tuple(name for name in WORD_FEATURES if not is_expectation(name))
FAST_ROW_FEATURES = tuple(name for name in ROW_FEATURES if not is_expectation(name))
