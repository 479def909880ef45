"""What a team's editors did to each phrase of past MT, as evidence for the same phrase in new MT.

A word is looked up alone, with the word before it, with the word after it, and with both. Phrases are kept as hashes.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qe_data.io.columns import Batch
from qe_data.text.hashed_words import Words, hash_words, truncate_words
from qe_data.text.languages import get_primary_language
from qe_data.text.ter import count_id_edits
from qe_data.text.words import MAX_SCORED_WORDS, compute_source_key

# Stored trees depend on these names, and on their order.
_PHRASES = ("word", "pair_before", "pair_after", "triple")
_MEASURES = ("changed", "seen", "preferred", "brought_in", "lost")
WORD_FEATURES = tuple(f"edits_{measure}_{phrase}" for measure in _MEASURES for phrase in _PHRASES)
ROW_FEATURES = (
    *(f"mean_{name}" for name in WORD_FEATURES),
    *(
        f"{extreme}_{phrase}"
        for extreme in ("most_changed", "least_preferred", "most_preferred")
        for phrase in _PHRASES
    ),
    *("edits_source_mean", "edits_source_most", "edits_source_least"),
)
_PRIOR_COUNT = 4  # occurrences, at which a phrase's own rate counts as much as that of its parts
_SOURCE_PRIOR_COUNT = 10
_LOSS_RATE_FACTORS = np.array(
    [1, 1.6, 1.6, 2.2], np.float32
)  # a longer phrase is lost more often than a word is changed
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class SumTable(NamedTuple):
    keys: np.ndarray  # sorted
    sums: np.ndarray  # [keys, columns]

    @classmethod
    def from_values(cls, keys: np.ndarray, values: np.ndarray) -> SumTable:
        distinct, indices = np.unique(keys, return_inverse=True)
        sums = [np.bincount(indices, column, len(distinct)) for column in values.T]
        return cls(distinct, np.stack(sums, axis=1).astype(np.float32))

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        """Return the sums for each of `keys`; 0 for one that is not in the table."""
        if not len(self.keys):
            return np.zeros((*keys.shape, self.sums.shape[1]), np.float32)
        indices = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.sums[indices] * (self.keys[indices] == keys)[..., None]


class _HashedColumn(NamedTuple):
    words: Words
    row_indices: np.ndarray  # of each word
    phrases: np.ndarray  # [words, _PHRASES], hashed

    @classmethod
    def build(cls, texts: Sequence[str], languages: np.ndarray, max_words: int) -> _HashedColumn:
        words = truncate_words(hash_words(texts), max_words)
        row_indices = np.repeat(np.arange(len(texts)), np.diff(words.starts))
        ids = words.ids.astype(np.uint64)
        before = np.where(np.diff(row_indices, prepend=-1) == 0, np.roll(ids, 1), np.uint64(0))
        after = np.where(np.diff(row_indices, append=-1) == 0, np.roll(ids, -1), np.uint64(0))
        word_hashes = _combine_hashes(languages[row_indices], ids)
        with_before = _combine_hashes(word_hashes, before)
        return cls(
            words,
            row_indices,
            np.stack(
                [word_hashes, with_before, _combine_hashes(~word_hashes, after), _combine_hashes(with_before, after)], 1
            ),
        )

    def find_missing_phrases(self, other: _HashedColumn) -> np.ndarray:
        """Return which phrases of `other` are not in the same row of this column."""
        phrases, other_phrases = (
            _combine_hashes(side.phrases, side.row_indices.astype(np.uint64)[:, None]) for side in (self, other)
        )
        return ~np.isin(other_phrases, phrases)

    def reduce_by_row(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Return `values` reduced over each row's words. A row with no words gets 0."""
        starts = self.words.starts
        has_words = starts[1:] > starts[:-1]
        reduced = np.zeros((len(has_words), *values.shape[1:]), np.float32)
        reduced[has_words] = reduce.reduceat(values, starts[:-1][has_words])
        return reduced

    def average_by_row(self, values: np.ndarray) -> np.ndarray:
        return self.reduce_by_row(np.add, values) / np.diff(self.words.starts).clip(min=1)[:, None]


def _combine_hashes(hashes: np.ndarray, other_hashes: np.ndarray) -> np.ndarray:
    return ((hashes ^ (hashes >> np.uint64(29))) * _HASH_MULTIPLIER + other_hashes + np.uint64(1)) * _HASH_MULTIPLIER


def get_target_languages(batch: Batch, has_several: bool) -> list[str]:
    """Return each row's target language if `has_several`, so that edits do not carry over to another language."""
    lps = batch.get("lp") if has_several else None
    return [get_primary_language(lp.partition("-")[2]) if lp else "" for lp in lps or [None] * len(batch["src"])]


def _hash_columns(batch: Batch, has_several: bool, columns: Sequence[str], max_words: int) -> list[_HashedColumn]:
    languages = get_target_languages(batch, has_several)
    keys = {language: compute_source_key(language) for language in set(languages)}
    hashed = np.array([keys[language] for language in languages], np.uint64)
    return [_HashedColumn.build(batch[column], hashed, max_words) for column in columns]


def build_unknown_edits(batch: Batch) -> Batch:
    """Return the columns of `Edits` filled with NaN, for a model that was published without its own."""
    lengths = np.diff(hash_words(batch["mt"]).starts).clip(max=MAX_SCORED_WORDS)
    return {
        "word_edits": [np.full(length * len(WORD_FEATURES), np.nan, np.float32) for length in lengths],
        "row_edits": [np.full(len(ROW_FEATURES), np.nan, np.float32)] * len(lengths),
    }


@dataclass(frozen=True)
class Edits:
    """A batched `map` function that adds `word_edits` for the MT's words, flat, and `row_edits`."""

    phrases: SumTable  # how often each was in the MT, had its word changed, was lost, and was brought in by an editor
    source_words: SumTable  # how often each occurred, and the sum of its rows' edit rates, less the mean rate
    usual_rate: float  # at which a word is changed
    has_several_languages: bool

    @classmethod
    def from_rows(cls, rows: Batch, has_several_languages: bool = False) -> Edits:
        """Count the edits in `rows`, which have `src`, `mt` and its post-edit `ref`, and may be empty."""
        src, mt, ref = _hash_columns(rows, has_several_languages, ("src", "mt", "ref"), sys.maxsize)
        rates, is_changed = np.zeros(len(rows["src"])), np.zeros(len(mt.row_indices), bool)
        for row in range(len(rates)):
            mt_range, ref_range = (slice(*side.words.starts[row : row + 2]) for side in (mt, ref))
            count, is_changed[mt_range] = count_id_edits(mt.words.ids[mt_range], ref.words.ids[ref_range])
            rates[row] = min(1, count / max(1, ref_range.stop - ref_range.start))
        brought_in = ref.phrases[mt.find_missing_phrases(ref)]
        in_mt = np.stack(
            np.broadcast_arrays(True, is_changed[:, None], ref.find_missing_phrases(mt), False), -1
        ).reshape(-1, 4)
        in_ref = np.broadcast_to([False, False, False, True], (len(brought_in), 4))
        phrases = SumTable.from_values(np.append(mt.phrases, brought_in), np.vstack([in_mt, in_ref]))
        surplus = (rates - rates.sum() / max(len(rates), 1))[src.row_indices]
        source_words = SumTable.from_values(src.phrases[:, 0], np.stack([np.ones(len(surplus)), surplus], 1))
        return cls(phrases, source_words, float(is_changed.sum() / max(len(is_changed), 1)), has_several_languages)

    def __call__(self, batch: Batch) -> Batch:
        src, mt = _hash_columns(batch, self.has_several_languages, ("src", "mt"), MAX_SCORED_WORDS)
        seen, changed, lost, brought_in = self.phrases.look_up(mt.phrases).transpose(2, 0, 1)
        rates = self._estimate_change_rates(seen, changed)
        preferred = np.log((seen - lost + brought_in + 2) / (seen + 2))  # by editors, against the MT
        lost_rates = (lost + 3 * self.usual_rate * _LOSS_RATE_FACTORS) / (seen + 3)
        by_word = np.hstack([rates, np.log1p(seen), preferred, np.log1p(brought_in), lost_rates])
        occurrences, surplus = self.source_words.look_up(src.phrases[:, :1]).transpose(2, 0, 1)
        surplus = surplus / (occurrences + _SOURCE_PRIOR_COUNT)
        by_row = [
            mt.average_by_row(by_word),
            *(
                mt.reduce_by_row(np.maximum, rates),
                mt.reduce_by_row(np.minimum, preferred),
                mt.reduce_by_row(np.maximum, preferred),
            ),
            *(
                src.average_by_row(surplus),
                src.reduce_by_row(np.maximum, surplus),
                src.reduce_by_row(np.minimum, surplus),
            ),
        ]
        return {
            "word_edits": np.split(by_word.ravel(), mt.words.starts[1:-1] * len(WORD_FEATURES)),
            "row_edits": list(np.hstack(by_row, dtype=np.float32)),
        }

    def _estimate_change_rates(self, seen: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Return how often a word is changed in each of its phrases. A rare phrase has nearly the rate of its parts."""

        def smooth_rates(phrases: slice, prior: np.ndarray | float) -> np.ndarray:
            return (changed[:, phrases] + _PRIOR_COUNT * prior) / (seen[:, phrases] + _PRIOR_COUNT)

        word = smooth_rates(slice(0, 1), self.usual_rate)
        pairs = smooth_rates(slice(1, 3), word)
        return np.hstack([word, pairs, smooth_rates(slice(3, 4), pairs.mean(1, keepdims=True))])
