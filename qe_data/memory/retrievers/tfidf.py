"""The default retriever: TF-IDF over words and word pairs, randomly projected. It needs no download."""

from pathlib import Path

import numpy as np

from qe_data.memory.retrievers import Retriever
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.runtime.loops import sort_distinct
from qe_data.text.hashed_words import Segments

DIMENSIONS = 256
_SIGNS = 1 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)  # byte -> 8 of ±1


class TfidfRetriever(Retriever):
    reranks = True

    def fit(self, sources: Segments) -> None:
        buckets = 1 << min(22, int(4 * len(sources.words.ids)).bit_length())
        self.idf = np.zeros(buckets, np.float32)  # a term that no entry holds can find nothing, and would add noise
        self.extend(sources, len(sources))

    def extend(self, sources: Segments, size: int) -> None:
        frequency, self.idf = _count_document_frequency(*sources.words, len(self.idf)), self.idf.copy()
        new = np.flatnonzero((frequency > 0) & (self.idf == 0))
        self.idf[new] = np.log1p(size / frequency[new])

    def has_weights_for(self, sources: Segments) -> bool:
        """Return whether every term of `sources` has a weight, as it does for the sources of the index."""
        return bool(self.idf[_count_document_frequency(*sources.words, len(self.idf)) > 0].all())

    def embed(self, sources: Segments) -> np.ndarray:
        return _project(*sources.words, self.idf, _SIGNS)

    def save(self, directory: Path) -> None:
        np.save(directory / "idf.npy", self.idf)

    def load(self, directory: Path) -> None:
        self.idf = np.asarray(np.load(directory / "idf.npy", mmap_mode="r"))


@register_subroutine(forceinline=True)
def _mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. Stored indexes depend on it."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@register_subroutine
def _hash_terms(words: np.ndarray) -> np.ndarray:
    """Return the distinct hashes of the unigrams and bigrams in `words`."""
    terms = np.empty(max(0, 2 * len(words) - 1), np.uint64)
    for index in range(len(words)):
        terms[2 * index] = _mix(np.uint64(words[index]))
        if index:
            terms[2 * index - 1] = _mix(np.uint64(words[index - 1]) << np.uint64(32) | np.uint64(words[index]))
    return sort_distinct(terms)


@compile_kernel
def _count_document_frequency(ids: np.ndarray, starts: np.ndarray, buckets: int) -> np.ndarray:
    frequency = np.zeros(buckets, np.int32)
    for row in range(len(starts) - 1):
        for term in _hash_terms(ids[starts[row] : starts[row + 1]]):
            frequency[term & np.uint64(buckets - 1)] += 1
    return frequency


@compile_kernel
def _project(ids: np.ndarray, starts: np.ndarray, idf: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return each row's sum of IDF-weighted ±1 vectors. A term's vector comes from its hash, so none is stored."""
    vectors = np.zeros((len(starts) - 1, DIMENSIONS), np.float32)
    for row in range(len(vectors)):
        vector = vectors[row]
        for term in _hash_terms(ids[starts[row] : starts[row + 1]]):
            weight = idf[term & np.uint64(len(idf) - 1)]
            bits = term
            for block in range(DIMENSIONS // 8):
                bits = _mix(term + np.uint64(block + 1)) if block % 8 == 0 else bits >> np.uint64(8)
                block_signs = signs[bits & np.uint64(255)]
                for index in range(8):
                    vector[8 * block + index] += weight * block_signs[index]
    return vectors
