"""The FAISS index of a memory's sources."""

import os
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import faiss
import numpy as np

from qe_data.runtime.iteration import track_progress

_CHUNK_SIZE = 50_000
_EXACT_UP_TO = 20_000
_SCANNED_UP_TO = 500_000
_GPU_MAX_K = 2048
_IDS_SUFFIX = ".places.npy"
_GPU_SEARCH_LOCK = threading.Lock()  # FAISS's GPU indexes are not thread-safe, even to read


def choose_factory_string(size: int, dimensions: int, exact: bool) -> str:
    """Return the FAISS factory string for `size` vectors. `exact` is for retrievers that report the cosine."""
    if exact or size <= _EXACT_UP_TO:
        return "Flat"
    codes = f"PQ{dimensions // 2}x4fs"
    return codes if size <= _SCANNED_UP_TO else f"IVF{int(size**0.5) // 2},{codes}"


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    vectors = np.array(vectors, np.float32, order="C")
    faiss.normalize_L2(vectors)
    return vectors


def _get_gpu_id() -> int:
    """Return this process's GPU, by `LOCAL_RANK`. Processes share GPUs if there are too few, as in accelerate."""
    return max(0, int(os.environ.get("LOCAL_RANK", 0))) % faiss.get_num_gpus()


def _restore_quantizer(index: faiss.Index) -> faiss.Index:
    if isinstance(index, faiss.IndexIVFPQFastScan):
        index.fine_quantizer = index.pq  # loading leaves it null, and decoding would crash
    return index


class VectorIndex:
    """Cosine search, on this process's GPU where faiss-gpu is installed."""

    def __init__(
        self, index: faiss.Index, ids: np.ndarray | None = None, mapped_file: np.ndarray | None = None
    ) -> None:
        self.index, self._mapped_file = index, mapped_file  # an opened index points into the mapped file
        # The external id of each vector. Growth appends vectors, but may insert ids anywhere.
        self.ids = np.arange(index.ntotal) if ids is None else ids

    @classmethod
    def build(cls, size: int, embed: Callable[[np.ndarray], np.ndarray], exact: bool) -> VectorIndex:
        """Index `size` vectors, which `embed` returns for a chunk of ids."""
        dimensions = embed(np.arange(1)).shape[1]
        index = faiss.index_factory(
            dimensions, choose_factory_string(size, dimensions, exact), faiss.METRIC_INNER_PRODUCT
        )
        if not index.is_trained:
            sample = np.random.default_rng(0).choice(size, max(10_000, 20 * int(size**0.5)), replace=False)
            index.train(normalize_vectors(embed(np.sort(sample))))
        for start in track_progress(range(0, size, _CHUNK_SIZE), "Embedding", unit="parts"):
            index.add(normalize_vectors(embed(np.arange(start, min(size, start + _CHUNK_SIZE)))))
        if inverted_index := faiss.try_extract_index_ivf(index):
            inverted_index.nprobe = inverted_index.nlist // 8
        return cls(index)

    @classmethod
    def open(cls, path: Path) -> VectorIndex:
        # FAISS gets the bytes and not the path, which on Windows it could open only if it is ASCII.
        mapped_file = np.memmap(path, np.uint8, "r")
        index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(mapped_file), len(mapped_file)))
        ids_path = path.with_suffix(_IDS_SUFFIX)  # format 1 has none
        return cls(_restore_quantizer(index), np.load(ids_path) if ids_path.exists() else None, mapped_file)

    def extend(self, vectors: np.ndarray | None, ids: np.ndarray) -> VectorIndex:
        """Return a copy with `vectors` appended. `ids` covers the old vectors and then the new ones."""
        index = _restore_quantizer(faiss.deserialize_index(faiss.serialize_index(self.index)))
        if vectors is not None:
            index.add(normalize_vectors(vectors))
        return VectorIndex(index, ids)

    def save(self, path: Path) -> None:
        path.write_bytes(faiss.serialize_index(self.index).data)  # so that a full disk is an OSError
        np.save(path.with_suffix(_IDS_SUFFIX), self.ids)

    def __len__(self) -> int:
        return self.index.ntotal

    @property
    def is_exact(self) -> bool:
        return isinstance(self.index, faiss.IndexFlat)

    @property
    def has_lists(self) -> bool:
        """Whether a search looks only at some of the inverted lists, and not at every vector."""
        return faiss.try_extract_index_ivf(self.index) is not None

    def iter_decoded_vectors(self) -> Iterator[np.ndarray]:
        """Yield the decoded vectors in chunks."""
        if inverted_index := faiss.try_extract_index_ivf(self.index):
            inverted_index.make_direct_map()
        for start in range(0, len(self), _CHUNK_SIZE):
            yield self.index.reconstruct_n(start, min(_CHUNK_SIZE, len(self) - start))

    @cached_property
    def _on_gpu(self) -> faiss.Index:
        """A flat GPU index of the same vectors. GPUs have no fast-scan index, and search this exhaustively."""
        config = faiss.GpuIndexFlatConfig()
        config.device = _get_gpu_id()
        config.useFloat16 = not self.is_exact  # codes are far coarser; cosines stay exact
        flat = faiss.GpuIndexFlatIP(faiss.StandardGpuResources(), self.index.d, config)  # it keeps the resources alive
        for vectors in self.iter_decoded_vectors():
            flat.add(vectors)
        return flat

    def search(self, vectors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the cosines and ids of the `k` nearest vectors. Where there are fewer, the id is -1."""
        if k > _GPU_MAX_K or not faiss.get_num_gpus():
            cosines, indices = self.index.search(normalize_vectors(vectors), k)
        else:
            with _GPU_SEARCH_LOCK:
                cosines, indices = self._on_gpu.search(normalize_vectors(vectors), k)
        return cosines, np.where(indices < 0, -1, self.ids[indices])
