"""The entries of one language pair, and the search among them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property, partial, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np
import pyarrow as pa
import xxhash

from qe_data.memory import phrase_search, spill
from qe_data.memory.concordance import Concordance
from qe_data.memory.entries import as_table, get_priorities
from qe_data.memory.phrase_index import MonolingualIndex
from qe_data.memory.retrievers import DEFAULT, Retriever
from qe_data.memory.spill import TextColumn
from qe_data.memory.vector_index import VectorIndex
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.intrinsics import prefetch
from qe_data.runtime.loops import copy_into, find_sorted_index
from qe_data.text.hashed_words import Segments, Words, hash_words
from qe_data.text.similarity import compute_similarities

TEXTS_FILE = "texts.arrow"
SHALLOW_K = 24  # up to this value, k does not change which candidates a search examines
_VECTORS_FILE = "sources.faiss"
_VECTOR_CANDIDATE_COUNT, _PHRASE_CANDIDATE_COUNT = 100, 64
_MAX_TRANSLATIONS_PER_SOURCE = 3  # so that one frequent source leaves room for others
# An entry of more words than both of these allow cannot match by over 10%. Comparing it with each window of a long
# segment would take quadratic time.
_MAX_LENGTH_RATIO, _MAX_UNCONDITIONAL_LENGTH = 10, 3000


class Entries(NamedTuple):
    """What the leak rule and the search need of each entry. The field names are part of the stored format."""

    keys: np.ndarray  # the key of each entry's source
    docs: np.ndarray  # the hash of each entry's document; 0 where it names none
    sources: np.ndarray  # the distinct keys, sorted; the vector index returns indices into this
    by_source: np.ndarray  # entry indices in the order of `sources`, the highest priority and then the latest first
    source_starts: np.ndarray  # offsets into `by_source`

    @classmethod
    def build(cls, keys: np.ndarray, docs: np.ndarray, priorities: np.ndarray) -> Entries:
        by_source = len(keys) - 1 - np.lexsort((-priorities[::-1], keys[::-1]))
        sorted_keys = keys[by_source]
        starts = np.flatnonzero(np.append(True, sorted_keys[1:] != sorted_keys[:-1]))
        return cls(*map(spill.spill_array, (keys, docs, sorted_keys[starts], by_source, np.append(starts, len(keys)))))


class SearchHits(NamedTuple):
    """The best matches of some rows, best first, [rows, k]. Where there are fewer than k, the entry is -1."""

    entries: np.ndarray
    scores: np.ndarray


class _Candidates(NamedTuple):
    source_indices: np.ndarray  # [rows, candidates], into `Entries.sources`; -1 for none
    cosines: np.ndarray  # only a retriever that does not rerank needs them
    has_more: np.ndarray  # for each row, whether a deeper search may find others


def map_texts(path: Path) -> pa.Table:
    """Memory-map the entries in the Arrow file `path`."""
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def hash_column(column: pa.ChunkedArray) -> Segments:
    """Return the texts in `column` with their hashed words."""
    words = Words(*map(spill.spill_array, hash_words(TextColumn(column))))
    spill.release_pages()
    return Segments(TextColumn(column), words)


def hash_document_names(docs: Iterable[str | None]) -> np.ndarray:
    """Return the 64-bit hash of each name in `docs`; 0 for a missing name."""
    return np.fromiter((xxhash.xxh3_64_intdigest(doc.encode()) if doc else 0 for doc in docs), np.uint64)


@register_subroutine(forceinline=True)
def is_visible(keys: np.ndarray, docs: np.ndarray, entry: int, hidden: np.ndarray) -> bool:
    """Apply the leak rule to `entry`. `hidden` is a row's source key, its parent's and its document; 0 hides none."""
    return (keys[entry] != hidden[0]) & (keys[entry] != hidden[1]) & (hidden[2] == 0 or docs[entry] != hidden[2])


def cache_per_index[T](function: Callable[[PairIndex], T]) -> Callable[[PairIndex], T]:
    """Cache the result of `function` on its argument. Unlike `lru_cache`, this lets the index's files be unmapped."""
    attribute = f"{function.__module__}.{function.__qualname__}"

    @wraps(function)
    def get_cached(pair_index: PairIndex) -> T:
        if attribute not in (values := vars(pair_index)):
            values[attribute] = function(pair_index)
        return values[attribute]

    return get_cached


@dataclass(eq=False)
class PairIndex:
    """The entries of one language pair, with a concordance of each side and a vector index of the sources."""

    texts: pa.Table  # src, tgt, doc, lp, memory, priority, other_docs
    entries: Entries
    src: Concordance
    tgt: Concordance
    index: VectorIndex

    @classmethod
    def build(cls, texts: pa.Table, sources: Segments, retriever: Retriever) -> PairIndex:
        """Index the entries in `texts`, whose `src` column is `sources`."""
        entries = Entries.build(sources.keys, hash_document_names(TextColumn(texts["doc"])), get_priorities(texts))
        spill.release_pages()
        src, tgt = Concordance.build(sources.words), Concordance.build(hash_column(texts["tgt"]).words)
        # The vectors are built last, since they alone stay in RAM.
        top_entries = entries.by_source[entries.source_starts[:-1]]
        index = VectorIndex.build(
            len(top_entries), lambda ids: retriever.embed(sources.take(top_entries[ids])), exact=not retriever.reranks
        )
        spill.release_pages()
        return cls(texts, entries, src, tgt, index)

    @classmethod
    def create_empty(cls) -> PairIndex:
        """Return an index with no entries."""
        keys, concordance = np.empty(0, np.uint64), Concordance.build(Segments([]).words)
        entries = Entries(keys, keys, keys, np.empty(0, np.int64), np.zeros(1, np.int64))
        return cls(pa.table({}), entries, concordance, concordance, VectorIndex(faiss.IndexFlatIP(1)))

    @cached_property
    def priorities(self) -> np.ndarray:
        return get_priorities(self.texts)

    @cached_property
    def source_indices(self) -> np.ndarray:
        """The index in `entries.sources` of each entry's source."""
        entries, indices = self.entries, np.empty(len(self.entries.keys), np.int32)
        indices[entries.by_source] = np.repeat(
            np.arange(len(entries.sources), dtype=np.int32), np.diff(entries.source_starts)
        )
        return indices

    @cached_property
    def indexes(self) -> tuple[MonolingualIndex, MonolingualIndex]:
        """The phrase index of the sources, and that of the translations."""
        return MonolingualIndex.build(self.src), MonolingualIndex.build(self.tgt)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out cached values, so that `datasets` gives a memory the same hash before and after use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def extend(self, is_kept: np.ndarray, texts: pa.Table, sources: Segments, retriever: Retriever) -> PairIndex:
        """Return the index of `texts`: the entries where `is_kept`, then new ones with `sources`.

        Every source of this index must still have an entry.
        """
        new_texts = texts.slice(len(texts) - len(sources))
        keys = np.append(self.entries.keys[is_kept], sources.keys)
        docs = np.append(self.entries.docs[is_kept], hash_document_names(TextColumn(new_texts["doc"])))
        entries = Entries.build(keys, docs, get_priorities(texts))
        distinct_keys, first_indices = np.unique(sources.keys, return_index=True)
        is_new = ~np.isin(distinct_keys, self.entries.sources, assume_unique=True)
        vectors = retriever.embed(sources.take(first_indices[is_new])) if is_new.any() else None
        vector_keys = np.append(self.entries.sources[self.index.ids], distinct_keys[is_new])
        index = self.index.extend(vectors, np.searchsorted(entries.sources, vector_keys))
        src = self.src.extend(is_kept, sources.words)
        tgt = self.tgt.extend(is_kept, hash_words(TextColumn(new_texts["tgt"])))
        return PairIndex(texts, entries, src, tgt, index)

    def save(self, directory: Path) -> None:
        """Create `directory`, and write the index's files into it."""
        directory.mkdir()
        with pa.ipc.new_file(str(directory / TEXTS_FILE), self.texts.schema) as writer:
            writer.write_table(self.texts)
        spill.release_pages()
        for part in ("entries", "src", "tgt"):
            for name, array in getattr(self, part)._asdict().items():
                np.save(directory / f"{part}.{name}.npy", array)
                spill.release_pages()
        self.index.save(directory / _VECTORS_FILE)

    @classmethod
    def open(cls, directory: Path, name: str) -> PairIndex:
        """Memory-map the index in `directory`. Entries of format 1 are attributed to the memory `name`."""

        def map_arrays(part: str, field_names: tuple[str, ...]) -> list[np.ndarray]:
            # Copy-on-write, not read-only: compiled code then sees one array type, built or opened.
            return [np.asarray(np.load(directory / f"{part}.{field}.npy", mmap_mode="c")) for field in field_names]

        return cls(
            as_table(map_texts(directory / TEXTS_FILE), name),
            Entries(*map_arrays("entries", Entries._fields)),
            Concordance(*map_arrays("src", Concordance._fields)),
            Concordance(*map_arrays("tgt", Concordance._fields)),
            VectorIndex.open(directory / _VECTORS_FILE),
        )

    def iter_translations(self, keys: np.ndarray) -> Iterator[tuple[int, str]]:
        """Yield the index in `keys` and the translation of every entry whose source has one of these keys."""
        entries, translations = self.entries, self.texts["tgt"]
        source_indices = np.searchsorted(entries.sources, keys).clip(max=len(entries.sources) - 1)
        for index in np.flatnonzero(entries.sources[source_indices] == keys).tolist():
            start, end = entries.source_starts[source_indices[index] : source_indices[index] + 2]
            for entry in entries.by_source[start:end].tolist():
                yield index, translations[entry].as_py()

    def search(
        self, sources: Segments, hidden: np.ndarray, k: int, retriever: Retriever, always_by_vectors: bool = False
    ) -> SearchHits:
        """Return the `k` best entries that `hidden` lets each row see. Rows with hidden candidates search deeper.

        Where the default retriever's vectors are quantised, shared phrases give better candidates, and sooner.
        `always_by_vectors` is for a model that was trained on the vectors' candidates.
        """
        hits = SearchHits(np.full((len(sources), k), -1), np.zeros((len(sources), k)))
        rows = np.arange(len(sources))
        if self.is_searched_by_phrases(retriever) and not always_by_vectors:
            candidate_count = depth = max(_PHRASE_CANDIDATE_COUNT, 2 * k)
            find_candidates = partial(self._find_by_phrases, sources.words)
        else:
            candidate_count = max(_VECTOR_CANDIDATE_COUNT, 2 * k) if retriever.reranks else k
            phrase_hits = self._search_rare_phrases(sources.words, candidate_count) if self.index.has_lists else None
            depth = candidate_count + 2
            find_candidates = partial(self._find_by_vectors, retriever.embed(sources), phrase_hits)
        while len(rows):
            depth = min(depth, len(self.index))
            source_indices, cosines, has_more = find_candidates(rows, depth)
            visible_counts = _rank_candidates(
                rows, source_indices, cosines, sources.words, sources.keys, hidden,
                self.entries, self.priorities, self.src, retriever.reranks, hits,
            )  # fmt: skip
            rows = rows[(visible_counts < max(k, candidate_count // 2)) & has_more & (depth < len(self.index))]
            depth *= 8
        return hits

    def is_searched_by_phrases(self, retriever: Retriever) -> bool:
        return retriever.name == DEFAULT and not self.index.is_exact

    def _find_by_phrases(self, words: Words, rows: np.ndarray, count: int) -> _Candidates:
        candidates = phrase_search.find_candidates(words, rows, self.indexes[0], count)
        source_indices = np.where(candidates < 0, -1, self.source_indices[candidates])
        return _Candidates(
            _mask_duplicates(source_indices), np.zeros(candidates.shape, np.float32), candidates[:, -1] >= 0
        )

    def _find_by_vectors(
        self, vectors: np.ndarray, phrase_hits: np.ndarray | None, rows: np.ndarray, count: int
    ) -> _Candidates:
        cosines, source_indices = self.index.search(vectors[rows], count)
        has_more = source_indices[:, -1] >= 0
        if phrase_hits is not None:
            source_indices = _mask_duplicates(np.hstack([source_indices, phrase_hits[rows]]))
            cosines = np.zeros(source_indices.shape, np.float32)  # only a reranking retriever has inverted lists
        return _Candidates(source_indices, cosines, has_more)

    def _search_rare_phrases(self, words: Words, count: int) -> np.ndarray:
        """Return the indices of the sources that share each row's rarest phrases, [rows, count], padded with -1."""
        source_indices = np.full((len(words.starts) - 1, count), -1)
        for row, (start, end) in enumerate(pairwise(words.starts)):
            best = phrase_search.find_entries_by_rare_phrases(words.ids[start:end], self.indexes[0], count)
            source_indices[row, : len(best)] = self.source_indices[best]
        return source_indices


def _mask_duplicates(indices: np.ndarray) -> np.ndarray:
    """Sort each row of `indices`, and replace repeated values by -1."""
    indices = np.sort(indices)
    return np.where(np.diff(indices, prepend=-1) == 0, -1, indices)


@compile_kernel
def _rank_candidates(
    rows: np.ndarray,
    source_indices: np.ndarray,
    cosines: np.ndarray,
    words: Words,
    keys: np.ndarray,
    hidden: np.ndarray,
    entries: Entries,
    priorities: np.ndarray,
    src: Concordance,
    reranks: bool,
    hits: SearchHits,
) -> np.ndarray:
    """Fill in `hits` for `rows` from their candidate `source_indices`. Return each row's count of visible entries."""
    k = hits.entries.shape[1]
    max_per_source = max(_MAX_TRANSLATIONS_PER_SOURCE, k // 8)
    candidates = np.empty((source_indices.shape[1] + 1) * max_per_source, np.int64)
    scores, tie_breakers = np.empty(len(candidates)), np.empty(len(candidates), np.int64)
    visible_counts = np.zeros(len(rows), np.int64)
    for row_index, row in enumerate(rows):
        exact_index = find_sorted_index(keys[row], entries.sources)  # looked up, so that no approximation can miss it
        query, count = words.ids[words.starts[row] : words.starts[row + 1]], 0
        max_length = max(_MAX_LENGTH_RATIO * len(query), _MAX_UNCONDITIONAL_LENGTH)
        _prefetch_candidates(source_indices[row_index], entries, src)
        for rank in range(-1, source_indices.shape[1]):
            source = exact_index if rank < 0 else source_indices[row_index, rank]
            if source < 0 or (rank >= 0 and source == exact_index):
                continue
            limit = count + max_per_source
            for position in range(entries.source_starts[source], entries.source_starts[source + 1]):
                entry = entries.by_source[position]
                is_comparable = rank < 0 or src.starts[entry + 1] - src.starts[entry] <= max_length
                if count < limit and is_comparable and is_visible(entries.keys, entries.docs, entry, hidden[row]):
                    candidates[count], scores[count] = entry, 1.0 if rank < 0 else min(1.0, cosines[row_index, rank])
                    count += 1
        if reranks:
            copy_into(scores, compute_similarities(query, src.ids, src.starts, candidates[:count]))
        for index, entry in enumerate(candidates[:count]):
            # Of equal matches the row's own source comes first, and then the higher priority.
            tie_breakers[index] = priorities[entry] + (entries.keys[entry] == keys[row]) * 2**40
        for rank, index in enumerate(_select_top_k(scores[:count], tie_breakers, k)):
            hits.entries[row, rank], hits.scores[row, rank] = candidates[index], scores[index]
        visible_counts[row_index] = count
    return visible_counts


@register_subroutine(forceinline=True)
def _prefetch_candidates(source_indices: np.ndarray, entries: Entries, src: Concordance) -> None:
    for source in source_indices:
        entry = entries.by_source[entries.source_starts[max(source, 0)]]
        prefetch(entries.keys, entry)
        prefetch(src.starts, entry)


@register_subroutine
def _select_top_k(scores: np.ndarray, tie_breakers: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the `k` highest `scores`. Ties go to the higher tie breaker, then to the lower index."""
    top = np.empty(min(k, len(scores)) + 1, np.int64)
    for index in range(len(scores)):
        rank = min(index, len(top) - 1)
        while rank and (scores[index], tie_breakers[index]) > (scores[top[rank - 1]], tie_breakers[top[rank - 1]]):
            top[rank], rank = top[rank - 1], rank - 1
        top[rank] = index
    return top[:-1]
