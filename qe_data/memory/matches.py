"""Attaching fuzzy matches to rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
lazy from datasets import Dataset

from qe_data.io import results
from qe_data.io.columns import Batch
from qe_data.io.tables import RowTable, get_column
from qe_data.memory.familiarity import MismatchCause, detect_domain_mismatches
from qe_data.memory.memory import Memory
from qe_data.memory.pair_index import SHALLOW_K, PairIndex, SearchHits, hash_document_names
from qe_data.runtime.formatting import format_count
from qe_data.text.hashed_words import Segments

Hide = Literal["nothing", "source", "document"]


class Search(NamedTuple):
    """The hits in the index of one language pair, for the `rows` of a batch that are in that pair."""

    pair_index: PairIndex
    rows: np.ndarray
    sources: Segments
    hidden: np.ndarray
    hits: SearchHits

    @classmethod
    def create_empty(cls, sources: list[str], rows: np.ndarray) -> Search:
        """Return the search of an index with no entries."""
        hits = SearchHits(np.full((len(rows), 1), -1), np.zeros((len(rows), 1)))
        return cls(PairIndex.create_empty(), rows, Segments(sources), np.zeros((len(rows), 3), np.uint64), hits)


def search_memory(
    batch: Batch, memory: Memory, k: int, hide: Hide, always_by_vectors: bool = False
) -> Iterator[Search]:
    """Yield the `k` best matches of the rows of `batch` in each language pair, without the entries in `hide`."""
    for pair_index, retriever, rows in memory.iter_pair_indexes(batch.get("lp") or [None] * len(batch["src"])):
        sources = Segments([batch["src"][row] for row in rows])
        hidden = np.zeros((len(rows), 3), np.uint64)
        if hide != "nothing":
            hidden[:, 0] = sources.keys
            if "parent_src" in batch:
                hidden[:, 1] = Segments([batch["parent_src"][row] or batch["src"][row] for row in rows]).keys
        if hide == "document" and "doc" in batch:
            hidden[:, 2] = hash_document_names([batch["doc"][row] for row in rows])
        yield Search(
            pair_index, rows, sources, hidden, pair_index.search(sources, hidden, k, retriever, always_by_vectors)
        )


@dataclass(frozen=True)
class Match:
    """A batched `map` function that adds the best match as `fm_src`, `fm_tgt`, `fm_score`, `fm_exact`, `fm_memory`.

    With `k` it also adds the best k as `fm_all`. A row with no match gets empty texts and a score of 0.
    `hide="source"` is the leak rule: a row sees no entry with its own source, or with its parent's.
    `hide="document"` also hides the row's whole document.
    """

    memory: Memory
    k: int | None = None
    min_score: float | None = None
    hide: Hide = "nothing"
    always_by_vectors: bool = False  # see `PairIndex.search`

    @property
    def adds(self) -> dict[str, Any]:
        return results.get_arrow_types([*results.BEST_MATCH, *(["fm_all"] if self.k else [])])

    @property
    def identity(self) -> tuple[Any, ...]:
        """The cache key of the result. It is quicker to hash than the memory."""
        return type(self).__name__, vars(self) | {"memory": (self.memory.fingerprint, self.memory.name)}

    def __call__(self, batch: Batch) -> Batch:
        return self.build_columns(batch, self.search(batch, min(self.k or 1, SHALLOW_K)))

    def search(self, batch: Batch, k: int) -> list[Search]:
        return list(search_memory(batch, self.memory, k, self.hide, self.always_by_vectors))

    def is_kept(self, scores: np.ndarray) -> np.ndarray:
        return scores >= (-np.inf if self.min_score is None else self.min_score - 1e-9)

    def build_columns(self, batch: Batch, searches: list[Search]) -> Batch:
        """Return the added columns from `searches`. If `k` exceeds their depth, `fm_all` comes from a new search."""
        columns = self._build_match_columns(len(batch["src"]), searches)
        if self.k and any(self.k > result.hits.entries.shape[1] for result in searches):
            columns["fm_all"] = self._build_match_columns(len(batch["src"]), self.search(batch, self.k))["fm_all"]
        return columns

    def _build_match_columns(self, row_count: int, searches: list[Search]) -> Batch:
        matches: list[list[dict[str, Any]]] = [[] for _ in range(row_count)]
        is_exact = np.zeros(row_count, bool)
        for pair_index, rows, sources, _, hits in searches:
            entries, scores = hits.entries[:, : self.k or 1], hits.scores[:, : self.k or 1]
            is_kept = (entries >= 0) & self.is_kept(scores)
            texts = pair_index.texts.select(["src", "tgt", "memory"]).take(entries[is_kept]).to_pylist()
            for row, match, score in zip(rows[is_kept.nonzero()[0]], texts, scores[is_kept].tolist(), strict=True):
                matches[row].append({**match, "score": score})
            is_exact[rows] = is_kept[:, 0] & (pair_index.entries.keys[entries[:, 0]] == sources.keys)
        best = [
            row_matches[0] if row_matches else {"src": "", "tgt": "", "score": 0.0, "memory": ""}
            for row_matches in matches
        ]
        columns = {f"fm_{name}": [match[name] for match in best] for name in ("src", "tgt", "score", "memory")}
        return {**columns, "fm_exact": is_exact.tolist(), **({"fm_all": matches} if self.k else {})}


def summarise_matches(rows: Dataset | RowTable) -> str:
    """Return a sentence on how well the memory covers the matched `rows`."""
    scores, is_exact = (get_column(rows, name).drop_null().to_numpy() for name in ("fm_score", "fm_exact"))
    return (
        f"The memory has an exact match for {format_count(is_exact.sum(), 'segment')}, and a match of 70% or more for "
        f"{np.mean(scores >= 0.7):.0%} of all segments. The average match is {scores.mean():.0%}."
    )


EVIDENCE_MATCH_COUNT = SHALLOW_K  # so that `fm_score` is the same as in `qe match`


class Retrieval(NamedTuple):
    searches: list[Search]
    domain_mismatches: list[MismatchCause | None]

    @classmethod
    def from_batch(cls, batch: Batch, memory: Memory, hide: Hide) -> Retrieval:
        return cls(
            list(search_memory(batch, memory, EVIDENCE_MATCH_COUNT, hide)), detect_domain_mismatches(batch, memory)
        )
