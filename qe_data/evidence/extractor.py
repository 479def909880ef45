"""The `map` function that adds the evidence to rows."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from qe_data.evidence.budget import FULL_BUDGET, EvidenceBudget
from qe_data.evidence.features import describe_rows
from qe_data.evidence.names import ROW_FEATURES, WORD_FEATURES, is_expectation
from qe_data.io.columns import Batch, Row
from qe_data.memory.matches import Match, Search
from qe_data.runtime.threads import get_thread_count, map_in_threads
from qe_data.text.hashed_words import hash_words, split_at
from qe_data.text.windows import split_into_windows
from qe_data.text.words import MAX_SCORED_WORDS, is_same_text, split_words

_ROWS_PER_TASK, _WINDOW_BATCH_SIZE = 64, 1024
_FEATURE_TYPES = dict.fromkeys(("word_evidence", "row_evidence"), pa.list_(pa.float32()))
_WINDOW_TYPES = {"src": pa.string(), "mt": pa.string(), **_FEATURE_TYPES, "is_in_memory": pa.bool_()}


@lru_cache(maxsize=16)
def _select_columns(
    word_features: tuple[str, ...], row_features: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the columns of these features among all, and whether any of them needs the expectations."""
    word_columns = np.array([WORD_FEATURES.index(name) for name in word_features], np.intp)
    row_columns = np.array([ROW_FEATURES.index(name) for name in row_features], np.intp)
    return word_columns, row_columns, any(map(is_expectation, word_features + row_features))


@dataclass(frozen=True)
class Evidence(Match):
    """Adds the columns of `Match`, and these:

    - `row_evidence`, and `word_evidence` for the source's words and then the MT's, flat. Both cover the first
      `MAX_SCORED_WORDS` words of each side, and `evidence_cut` marks the rows that have more.
    - `evidence_windows`: for such a row, aligned windows that cover it whole, each with its own `src`, `mt`,
      `row_evidence`, `word_evidence` and `is_in_memory`. It is empty for other rows.
    - `is_in_memory`: the source and the MT are those of an entry. `is_nearly_in_memory`: they differ from an entry's
      at most in letter case or in the spaces around punctuation.
    - `outranked_by`: the translation of higher priority, if the MT is a lower-priority entry of its source.
    """

    word_features: tuple[str, ...] = WORD_FEATURES
    row_features: tuple[str, ...] = ROW_FEATURES
    averages_local_chance: bool = False
    budget: EvidenceBudget = FULL_BUDGET

    @property
    def adds(self) -> dict[str, Any]:
        return (
            super().adds
            | _FEATURE_TYPES
            | dict.fromkeys(("evidence_cut", "is_in_memory", "is_nearly_in_memory"), pa.bool_())
            | {"outranked_by": pa.string(), "evidence_windows": pa.list_(pa.struct(_WINDOW_TYPES))}
        )

    def __call__(self, batch: Batch) -> Batch:
        return self.describe(batch, self.search(batch, self.budget.match_count))

    def describe(self, batch: Batch, searches: list[Search]) -> Batch:
        """Return the added columns for `batch`, whose matches are in `searches`."""
        columns = self.build_columns(batch, searches) | self._describe_rows(batch, searches)
        columns["evidence_windows"] = self._describe_windows(batch, np.flatnonzero(columns["evidence_cut"]).tolist())
        return {name: columns.get(name, []) for name in self.adds}

    def _describe_windows(self, batch: Batch, long_rows: list[int]) -> list[list[Row]]:
        windows = [
            (row, *window.get_texts(batch["src"][row], batch["mt"][row]))
            for row in long_rows
            for window in split_into_windows(batch["src"][row], batch["mt"][row])
        ]
        windows_by_row: list[list[Row]] = [[] for _ in batch["src"]]
        ancestors = batch.get("parent_src") or batch["src"]
        for start in range(0, len(windows), _WINDOW_BATCH_SIZE):
            rows, sources, mts = zip(*windows[start : start + _WINDOW_BATCH_SIZE], strict=True)
            part: Batch = {name: [batch[name][row] for row in rows] for name in ("lp", "doc") if name in batch}
            part |= {"src": [src.strip() for src in sources], "mt": [mt.strip() for mt in mts]}
            part["parent_src"] = [ancestors[row] or batch["src"][row] for row in rows]  # for the leak rule
            part |= self._describe_rows(part, self.search(part, self.budget.match_count))
            for index, row in enumerate(rows):
                windows_by_row[row].append({name: part[name][index] for name in _WINDOW_TYPES})
        return windows_by_row

    def _describe_rows(self, batch: Batch, searches: list[Search]) -> Batch:
        row_count = len(batch["src"])
        # Rows of a pair that the memory lacks are described as by a memory that knows none of their words.
        if sum(len(search.rows) for search in searches) < row_count:
            rows = np.setdiff1d(np.arange(row_count), [row for search in searches for row in search.rows])
            searches = [*searches, Search.create_empty([batch["src"][row] for row in rows], rows)]
        columns: Batch = {"evidence_cut": [False] * row_count}
        for search in searches:
            for name, values in self._describe_search(search, [batch["mt"][row] for row in search.rows]).items():
                column = columns.setdefault(name, [None] * row_count)
                for row, value in zip(search.rows, values, strict=True):
                    column[row] = value
        return columns

    def _describe_search(self, search: Search, mts: list[str]) -> Batch:
        pair_index, _, sources, hidden, hits = search
        mt = hash_words(mts)
        lengths = np.diff([sources.words.starts, mt.starts])
        word_starts = np.concatenate([[0], np.minimum(lengths, MAX_SCORED_WORDS).sum(0).cumsum()])
        by_word = np.zeros((word_starts[-1], len(WORD_FEATURES)), np.float32)
        by_row = np.zeros((len(sources), len(ROW_FEATURES)), np.float32)
        matches = np.where(self.is_kept(hits.scores), hits.entries, -1)
        word_columns, row_columns, has_expectations = _select_columns(
            tuple(self.word_features), tuple(self.row_features)
        )
        settings = self.budget, has_expectations, self.averages_local_chance
        inputs = sources.words, mt, matches, hidden, pair_index.entries, pair_index.indexes, *settings
        tasks = np.array_split(np.arange(len(sources)), max(1, len(sources) // _ROWS_PER_TASK))
        map_in_threads(
            lambda rows: describe_rows(rows, *inputs, word_starts, by_word, by_row), tasks, get_thread_count()
        )
        by_word = by_word.take(word_columns, axis=1)
        return {
            "word_evidence": split_at(by_word.ravel(), word_starts * len(self.word_features)),
            "row_evidence": list(by_row.take(row_columns, axis=1)),
            "evidence_cut": (lengths.max(0) > MAX_SCORED_WORDS).tolist(),
            **_compare_with_exact_matches(search, mts),
        }


def _compare_with_exact_matches(search: Search, mts: list[str]) -> Batch:
    pair_index, entries = search.pair_index, search.hits.entries
    exact_matches: list[list[Row]] = [[] for _ in mts]
    if len(pair_index.texts):
        rows, ranks = np.nonzero((entries >= 0) & (pair_index.entries.keys[entries] == search.sources.keys[:, None]))
        texts = pair_index.texts.select(["src", "tgt", "priority"]).take(entries[rows, ranks]).to_pylist()
        for row, entry in zip(rows.tolist(), texts, strict=True):
            exact_matches[row].append(entry)
    results = map(_compare_with_entries, search.sources.texts, mts, exact_matches, strict=True)
    names = ("is_in_memory", "is_nearly_in_memory", "outranked_by")
    return dict(zip(names, map(list, zip(*results, strict=True)), strict=True))


def _compare_with_entries(src: str, mt: str, entries: list[Row]) -> tuple[bool, bool, str]:
    """Return `is_in_memory`, `is_nearly_in_memory` and `outranked_by`, given the `entries` with the key of `src`."""
    mt_words = split_words(mt) if entries else []
    same_target = [entry for entry in entries if split_words(entry["tgt"]) == mt_words]
    if not same_target:
        return False, False, ""
    same_source = [entry for entry in entries if is_same_text(entry["src"], src)]
    highest = max(same_source or entries, key=lambda entry: entry["priority"])
    is_in_memory = any(
        entry["priority"] == highest["priority"] and is_same_text(entry["tgt"], mt) for entry in same_source
    )
    is_outranked = all(entry["priority"] < highest["priority"] for entry in same_target)
    return is_in_memory, True, highest["tgt"] if is_outranked else ""
