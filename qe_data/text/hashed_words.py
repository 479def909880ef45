"""Words as 32-bit hashes, which is how compiled code and stored indexes hold them."""

import zlib
from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qe_data.text.words import compute_source_key, split_words

_MAX_CACHED_TOKENS = 300_000
_MAX_CACHED_TEXTS, _MAX_CACHED_TEXT_LENGTH = 4096, 2000


class Words(NamedTuple):
    """The words of many segments as 32-bit hashes: segment i is `ids[starts[i]:starts[i + 1]]`."""

    ids: np.ndarray
    starts: np.ndarray


def hash_word(word: str) -> int:
    return zlib.crc32(word.encode()) or 1  # 0 ends a segment


class _TokenHashCache(dict[str, bytes]):
    """A cache from a space-delimited token to its hashed words."""

    def __missing__(self, token: str) -> bytes:
        if len(self) > _MAX_CACHED_TOKENS:
            self.clear()
        self[token] = hashes = array("I", map(hash_word, split_words(token))).tobytes()
        return hashes


_token_hashes = _TokenHashCache()


def _hash_text(text: str) -> bytes:
    return b"".join(map(_token_hashes.__getitem__, text.split(" ")))


# The search, the checks and the evidence hash the texts of a batch one after another.
_hash_recent_text = lru_cache(maxsize=_MAX_CACHED_TEXTS)(_hash_text)


def hash_words(texts: Iterable[str]) -> Words:
    ids, ends = bytearray(), array("q", [0])
    for text in texts:
        ids += _hash_recent_text(text) if len(text) <= _MAX_CACHED_TEXT_LENGTH else _hash_text(text)
        ends.append(len(ids))
    return Words(np.frombuffer(ids, np.uint32), np.array(ends) // 4)


def split_at(values: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """Return a view of `values` for each segment of `starts`, faster than `np.split` does."""
    return [values[start:end] for start, end in pairwise(starts.tolist())]


def truncate_words(segments: Words, max_count: int) -> Words:
    lengths = np.diff(segments.starts)
    index_in_segment = np.arange(len(segments.ids)) - np.repeat(segments.starts[:-1], lengths)
    return Words(segments.ids[index_in_segment < max_count], np.append(0, lengths.clip(max=max_count).cumsum()))


class Segments:
    """Texts with their hashed words and source keys, both computed on first use."""

    def __init__(self, texts: Sequence[str], words: Words | None = None) -> None:
        self.texts = texts
        if words is not None:
            self.words = words

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def words(self) -> Words:
        return hash_words(self.texts)

    @cached_property
    def keys(self) -> np.ndarray:
        return np.fromiter(map(compute_source_key, self.texts), np.uint64, len(self.texts))

    def take(self, rows: np.ndarray) -> Segments:
        """Return the segments at the indices `rows`, with their hashed words."""
        ids, starts = self.words
        lengths = starts[rows + 1] - starts[rows]
        new_starts = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.repeat(starts[rows] - new_starts[:-1], lengths) + np.arange(new_starts[-1])
        return Segments([self.texts[row] for row in rows], Words(ids[positions], new_starts))
