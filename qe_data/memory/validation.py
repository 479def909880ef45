"""Structural checks for an index of format 1 or 2, which has no checksums.

Compiled code does not check bounds, so it must not see damaged arrays. Large arrays are checked on a sample.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qe_data.memory.concordance import Concordance
from qe_data.memory.pair_index import PairIndex, hash_document_names
from qe_data.memory.retrievers import Retriever
from qe_data.memory.retrievers.tfidf import TfidfRetriever
from qe_data.text.hashed_words import Segments

_MAX_SAMPLED_VALUES = 4096
_MAX_SAMPLED_ENTRIES = 64
_MIN_COSINE = 0.5  # of a stored vector and its source's; quantisation lowers it from 1


def _sample_indices(size: int, max_count: int = _MAX_SAMPLED_VALUES) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, max_count)).astype(np.int64)


def _require(condition: object, file_name: str) -> None:
    if not condition:
        raise ValueError(f"{file_name} does not agree with the other files")


def _is_permutation(values: np.ndarray) -> bool:
    sample = values[_sample_indices(len(values))]
    return bool(((sample >= 0) & (sample < len(values))).all()) and len(np.unique(sample)) == len(sample)


def _are_offsets(offsets: np.ndarray, count: int, total: int) -> bool:
    is_sorted = (np.diff(offsets[_sample_indices(len(offsets))]) >= 0).all()
    return len(offsets) == count + 1 and offsets[0] == 0 and offsets[-1] == total and bool(is_sorted)


def _validate_concordance(concordance: Concordance, side: str, sample: Segments, indices: np.ndarray) -> None:
    ids, starts, positions, owners = concordance
    _require(len(ids) == len(positions) == len(owners) and _is_permutation(positions), f"{side}.positions.npy")
    stored_ids = np.concatenate([ids[starts[index] : starts[index + 1]] for index in indices])
    _require(np.array_equal(stored_ids, sample.words.ids), f"{side}.ids.npy")
    sampled = _sample_indices(len(ids))
    expected_owners = np.searchsorted(starts, positions[sampled].astype(starts.dtype), "right") - 1
    _require(np.array_equal(owners[sampled], expected_owners), f"{side}.owners.npy")


def _read_sampled_texts(table: pa.Table, indices: np.ndarray) -> dict[str, list[str]]:
    rows = [table.slice(index, 1) for index in indices]
    for column in ("src", "tgt", "doc", "lp"):
        offsets = table[column].chunk(0).buffers()[1]
        sampled_offsets = np.frombuffer(offsets, np.int64)[_sample_indices(len(table.column(column).chunk(0)) + 1)]
        _require((np.diff(sampled_offsets) >= 0).all(), "texts.arrow")
    table.validate()
    sample = pa.concat_tables(rows)
    sample.validate(full=True)
    _require(not any(pc.any(pc.match_substring(sample[name], "\0")).as_py() for name in ("doc", "lp")), "texts.arrow")
    return sample.select(["src", "tgt", "doc", "memory"]).to_pydict()


def validate_pair_index(pair_index: PairIndex, entry_count: int, retriever: Retriever) -> None:
    """Raise `ValueError` if the files of `pair_index` contradict each other or `entry_count`."""
    entries, vector_index = pair_index.entries, pair_index.index
    _require(len(pair_index.texts) == entry_count, "texts.arrow")
    _require(len(entries.keys) == len(entries.docs) == len(entries.by_source) == entry_count, "entries.keys.npy")
    indices = _sample_indices(entry_count, _MAX_SAMPLED_ENTRIES)
    texts = _read_sampled_texts(pair_index.texts, indices)
    _require(all(texts["src"]) and all(texts["tgt"]), "texts.arrow")
    sources = Segments(texts["src"])
    _require(np.array_equal(entries.keys[indices], sources.keys), "entries.keys.npy or texts.arrow")
    _require(np.array_equal(entries.docs[indices], hash_document_names(texts["doc"])), "entries.docs.npy")
    _require(_is_permutation(entries.by_source), "entries.by_source.npy")
    _require(_are_offsets(entries.source_starts, len(entries.sources), entry_count), "entries.source_starts.npy")
    source_indices = _sample_indices(len(entries.sources))
    first_entries = entries.by_source[entries.source_starts[source_indices]]
    _require(np.array_equal(entries.keys[first_entries], entries.sources[source_indices]), "entries.sources.npy")
    for side, sample in (("src", sources), ("tgt", Segments(texts["tgt"]))):
        concordance = getattr(pair_index, side)
        _require(_are_offsets(concordance.starts, entry_count, len(concordance.ids)), f"{side}.starts.npy")
        _validate_concordance(concordance, side, sample, indices)
    _require(len(vector_index) == len(vector_index.ids) == len(entries.sources), "sources.faiss")
    _require(_is_permutation(vector_index.ids), "sources.places.npy")
    if isinstance(retriever, TfidfRetriever):  # other retrievers are too slow to embed with here
        _require(retriever.has_weights_for(sources), "idf.npy")
        if not vector_index.has_lists:
            _validate_vectors(pair_index, retriever)


def _validate_vectors(pair_index: PairIndex, retriever: Retriever) -> None:
    """Check that sampled vectors match their sources. Sources of one key may differ in spacing, so most must."""
    entries, vector_index = pair_index.entries, pair_index.index
    vector_ids = _sample_indices(len(vector_index), _MAX_SAMPLED_ENTRIES)
    entry_indices = entries.by_source[entries.source_starts[vector_index.ids[vector_ids]]]
    expected = retriever.embed(Segments([pair_index.texts["src"][index].as_py() for index in entry_indices.tolist()]))
    stored = np.stack([vector_index.index.reconstruct(vector_id) for vector_id in vector_ids.tolist()])
    products, norms = (expected * stored).sum(1), np.linalg.norm(expected, axis=1)
    _require(np.mean(products > _MIN_COSINE * norms) >= 0.8, "sources.faiss")
