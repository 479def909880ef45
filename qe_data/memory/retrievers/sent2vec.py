"""Tezcan's retriever: sent2vec (Pagliardini et al., 2018) over XLM-R's SentencePiece pieces.

Its authors' trainer is a C++ fork of fastText that is not on PyPI, so the model is trained here, with the settings of
the paper's Table 10. It runs on one thread, which makes it repeatable.
"""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
lazy from transformers import AutoTokenizer

from qe_data.memory.retrievers import Retriever
from qe_data.runtime.compiling import compile_kernel, register_subroutine
from qe_data.text.hashed_words import Segments, Words

DIMENSIONS = 700
MIN_COUNT = 8
MIN_TARGET_COUNT = 20
LEARNING_RATE = 0.2
EPOCHS = 9
SUBSAMPLING = 5e-6
BIGRAMS_DROPPED = 4
NEGATIVES = 10
_MAX_BUCKETS = 2_000_000  # for bigrams; a small memory gets fewer


class Sent2VecRetriever(Retriever):
    pieces_from = "FacebookAI/xlm-roberta-base"

    def _tokenize(self, sources: Segments) -> Words:
        ids = []
        for start in range(0, len(sources), 20_000):
            encodings = self.tokenizer.encode_batch_fast(
                list(sources.texts[start : start + 20_000]), add_special_tokens=False
            )
            ids += [np.array(encoding.ids, np.int64) for encoding in encodings]
        return Words(np.concatenate(ids), np.cumsum([0, *map(len, ids)]))

    def _map_to_rows(self, pieces: Words) -> Words:
        """Return `pieces` as row indices of `vectors`, without the rare ones."""
        rows = self.rows[pieces.ids]
        return Words(rows[rows >= 0], np.append(0, np.cumsum(rows >= 0))[pieces.starts])

    def fit(self, sources: Segments) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(self.pieces_from).backend_tokenizer
        pieces = self._tokenize(sources)
        counts = np.bincount(pieces.ids, minlength=self.tokenizer.get_vocab_size())
        self.rows = np.where(counts >= MIN_COUNT, np.cumsum(counts >= MIN_COUNT) - 1, -1)
        counts = counts[counts >= MIN_COUNT]
        buckets = min(_MAX_BUCKETS, len(pieces.ids) // 20 + 1)
        self.vectors = np.random.default_rng(0).random((len(counts) + buckets, DIMENSIONS), np.float32)
        self.vectors -= 0.5
        self.vectors *= 2 / DIMENSIONS
        is_target = counts >= MIN_TARGET_COUNT
        if is_target.sum() > 1:
            ratio = SUBSAMPLING * counts.sum() / counts
            noise = np.cumsum(np.sqrt(counts) * is_target)
            _train(*self._map_to_rows(pieces), self.vectors, (np.sqrt(ratio) + ratio) * is_target, noise / noise[-1])

    def embed(self, sources: Segments) -> np.ndarray:
        return _embed(*self._map_to_rows(self._tokenize(sources)), self.vectors, self.rows.max() + 1)

    def save(self, directory: Path) -> None:
        self.tokenizer.save(str(directory / "tokenizer.json"))
        np.save(directory / "rows.npy", self.rows)
        np.save(directory / "vectors.npy", self.vectors)

    def load(self, directory: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.rows, self.vectors = (
            np.asarray(np.load(directory / f"{name}.npy", mmap_mode="c")) for name in ("rows", "vectors")
        )


@register_subroutine
def _list_features(
    pieces: np.ndarray, excluded_index: int, no_bigram: np.ndarray, unigrams: int, size: int
) -> np.ndarray:
    """Return the vector rows of `pieces` and their bigrams, without those that touch `excluded_index`."""
    features, count = np.empty(2 * len(pieces), np.int64), 0
    for index in range(len(pieces)):
        if index != excluded_index:
            features[count] = pieces[index]
            count += 1
            if index and index - 1 != excluded_index and not no_bigram[index]:
                features[count] = unigrams + (pieces[index - 1] * 116_049_371 + pieces[index]) % (size - unigrams)
                count += 1
    return features[:count]


@register_subroutine(fastmath=True, forceinline=True)
def _add_scaled(target: np.ndarray, vector: np.ndarray, weight: float) -> None:
    for index in range(DIMENSIONS):
        target[index] += np.float32(weight) * vector[index]


@register_subroutine(fastmath=True)
def _average_vectors(vectors: np.ndarray, features: np.ndarray) -> np.ndarray:
    mean = np.zeros(DIMENSIONS, np.float32)
    for feature in features:
        _add_scaled(mean, vectors[feature], 1 / len(features))
    return mean


@compile_kernel
def _embed(ids: np.ndarray, starts: np.ndarray, vectors: np.ndarray, unigrams: int) -> np.ndarray:
    embedded = np.empty((len(starts) - 1, DIMENSIONS), np.float32)
    for row in range(len(embedded)):
        pieces = ids[starts[row] : starts[row + 1]]
        embedded[row] = _average_vectors(
            vectors, _list_features(pieces, -1, np.zeros(len(pieces), np.bool_), unigrams, len(vectors))
        )
    return embedded


@compile_kernel(fastmath=True)
def _train(
    ids: np.ndarray, starts: np.ndarray, vectors: np.ndarray, target_probabilities: np.ndarray, noise: np.ndarray
) -> None:
    """Predict each sampled piece from the mean of the rest of its sentence, with negative sampling."""
    np.random.seed(0)  # numba's own generator, not NumPy's
    outputs, sentences = np.zeros((len(noise), DIMENSIONS), np.float32), len(starts) - 1
    for epoch in range(EPOCHS):
        for step_index, row in enumerate(np.random.permutation(sentences)):
            rate = LEARNING_RATE * (1 - (epoch + step_index / sentences) / EPOCHS)
            pieces = ids[starts[row] : starts[row + 1]]
            for index, target in enumerate(pieces):
                if len(pieces) < 2 or np.random.random() >= target_probabilities[target]:
                    continue
                no_bigram = np.zeros(len(pieces), np.bool_)
                no_bigram[1 + np.random.permutation(len(pieces) - 1)[:BIGRAMS_DROPPED]] = True
                features = _list_features(pieces, index, no_bigram, len(noise), len(vectors))
                context, gradient = _average_vectors(vectors, features), np.zeros(DIMENSIONS, np.float32)
                for sample_index in range(NEGATIVES + 1):
                    piece = np.searchsorted(noise, np.random.random(), side="right") if sample_index else target
                    if sample_index and piece == target:
                        continue
                    output, product = outputs[piece], np.float32(0)
                    for dimension in range(DIMENSIONS):
                        product += output[dimension] * context[dimension]
                    step = rate * ((sample_index == 0) - 1 / (1 + np.exp(min(20.0, -float(product)))))
                    _add_scaled(gradient, output, step)
                    _add_scaled(output, context, step)
                for feature in features:
                    _add_scaled(vectors[feature], gradient, 1 / len(features))
