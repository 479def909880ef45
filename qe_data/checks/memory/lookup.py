"""Looking a batch of segments up in the memory, and estimating each one's probability of a content error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from qe_data.checks.memory.covers import CoverCache
from qe_data.checks.memory.support import CAPITALISED, FEATURES, LOWER_CASE, NON_ALPHABETIC, WORD, measure_support
from qe_data.checks.segment import Segment, Side
from qe_data.io.results import Precedent
from qe_data.memory.matches import Search
from qe_data.memory.pair_index import PairIndex, cache_per_index
from qe_data.runtime.forest import Forest
from qe_data.text.hashed_words import hash_words, split_at
from qe_data.text.words import is_same_text

TREES_PATH = Path(__file__).with_name("error_trees.txt")
MATCH_COUNT = 5


@dataclass
class Support:
    """The memory's statistics for one segment. Each tuple is for the source and the MT."""

    pair_index: PairIndex
    hidden: np.ndarray
    tables: tuple[np.ndarray, np.ndarray]  # [words, WORD]
    features: np.ndarray
    match: Precedent | None
    match_score: float
    error_probability: float = 0.0  # that the translation omits, adds or changes content


@cache
def _load_trees() -> Forest:
    return Forest(TREES_PATH.read_text(encoding="utf-8"))


@cache_per_index
def _get_cover_caches(pair_index: PairIndex) -> tuple[CoverCache, CoverCache]:
    return CoverCache.allocate(pair_index.indexes[0]), CoverCache.allocate(pair_index.indexes[1])


def _classify_shapes(side: Side) -> list[int]:
    """Return each word's shape. Capitals mark names only where few words have one, so not in German or in titles."""
    capitalised = {
        word.strip("(),.;:").rpartition("’")[2].rpartition("'")[2].lower()
        for word in side.prose.split()
        if not word.islower()
    }
    has_names = not side.lexicon.capitalises_nouns and len(capitalised) < 0.6 * len(side.words)
    names = capitalised if has_names else ()
    return [
        NON_ALPHABETIC if not word[0].isalpha() else CAPITALISED if word in names else LOWER_CASE for word in side.words
    ]


def _measure_rows(segments: list[Segment], search: Search, positions: np.ndarray) -> list[Support]:
    """Return the support of `segments`, which are the rows at `positions` of `search`."""
    sides = ([segment.src for segment in segments], [segment.mt for segment in segments])
    src, mt = (hash_words(side.prose for side in column) for column in sides)
    shapes = tuple(
        np.array([shape for side in column for shape in _classify_shapes(side)], np.int8) for column in sides
    )
    tables = (np.zeros((len(src.ids), len(WORD))), np.zeros((len(mt.ids), len(WORD))))
    pair_index, features = search.pair_index, np.zeros((len(segments), len(FEATURES)))
    indexes, caches = pair_index.indexes, _get_cover_caches(pair_index)
    matches, hidden = search.hits.entries[positions, :MATCH_COUNT], search.hidden[positions]
    measure_support((src, mt), shapes, indexes, caches, pair_index.entries, hidden, matches, tables, features)
    best_matches = pair_index.texts.select(["src", "tgt"]).take(matches[:, 0].clip(min=0)).to_pylist()
    row_tables = zip(split_at(tables[0], src.starts), split_at(tables[1], mt.starts), strict=True)
    return [
        Support(
            pair_index,
            hidden[row],
            pair,
            features[row],
            best_matches[row] if matches[row, 0] >= 0 else None,
            score,
        )
        for row, (pair, score) in enumerate(zip(row_tables, search.hits.scores[positions, 0].tolist(), strict=True))
    ]


def measure_segments(segments: Sequence[Segment], searches: Sequence[Search]) -> dict[int, Support]:
    """Return the support of `segments` by `Segment.index`, except for those with an empty side or in no search."""
    by_index = {segment.index: segment for segment in segments if segment.src.words and segment.mt.words}
    supports: dict[int, Support] = {}
    for search in searches:
        if len(positions := np.flatnonzero([row in by_index for row in search.rows.tolist()])):
            indices = search.rows[positions].tolist()
            supports.update(
                zip(indices, _measure_rows([by_index[index] for index in indices], search, positions), strict=True)
            )
    return supports


def is_entry(segment: Segment, entry: Precedent | None) -> bool:
    """Return whether `segment` has the source and the translation of `entry`."""
    return bool(entry and is_same_text(entry["src"], segment.src.text) and is_same_text(entry["tgt"], segment.mt.text))


def look_up(segments: Sequence[Segment], searches: Sequence[Search]) -> dict[int, Support]:
    """Return `measure_segments`, with each support's `error_probability`. That of a memory entry is 0."""
    supports = measure_segments(segments, searches)
    measured = [(segment, supports[segment.index]) for segment in segments if segment.index in supports]
    probabilities = _load_trees()(np.array([support.features for _, support in measured])) if measured else ()
    for (segment, support), probability in zip(measured, probabilities, strict=True):
        support.error_probability = 0.0 if is_entry(segment, support.match) else float(probability)
    return supports
