"""A column that stays on disk, and is read one chunk at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

CHUNK_ROWS = 4096


class Chunk(NamedTuple):
    read: Callable[[], list[Any]]  # it can be pickled, so that a worker reads the chunk itself
    row_count: int


@lru_cache(maxsize=64)  # one chunk of each column, so that consecutive short slices do not read it again
def _read_cached(chunk: Chunk) -> list[Any]:
    return chunk.read()


def _read_range(chunk: Chunk, start: int, stop: int) -> list[Any]:
    return _read_cached(chunk)[start:stop]


def _read_masked(chunk: Chunk, mask: bytes) -> list[Any]:
    return list(compress(chunk.read(), mask))


def _repeat_value(value: Any, row_count: int) -> list[Any]:
    return [value] * row_count


def build_constant_chunks(value: Any, row_count: int) -> list[Chunk]:
    """Return chunks of `row_count` times `value`."""
    sizes = (min(CHUNK_ROWS, row_count - start) for start in range(0, row_count, CHUNK_ROWS))
    return [Chunk(partial(_repeat_value, value, size), size) for size in sizes]


class ChunkedColumn:
    """The concatenation of `chunks`. Slicing and filtering read nothing. `arrow_type` is None if it is not declared."""

    def __init__(self, chunks: Sequence[Chunk], arrow_type: Any = None) -> None:
        self.chunks, self.arrow_type = [chunk for chunk in chunks if chunk.row_count], arrow_type
        self._starts = list(accumulate((chunk.row_count for chunk in self.chunks), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(chunk.read() for chunk in self.chunks)

    def __getitem__(self, rows: slice) -> ChunkedColumn:
        start, stop, _ = rows.indices(len(self))
        chunks = []
        for index in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            chunk, offset = self.chunks[index], self._starts[index]
            first, last = max(start - offset, 0), min(stop - offset, chunk.row_count)
            is_whole = last - first == chunk.row_count
            chunks.append(chunk if is_whole else Chunk(partial(_read_range, chunk, first, last), last - first))
        return ChunkedColumn(chunks, self.arrow_type)

    def filter(self, mask: bytes) -> ChunkedColumn:
        """Return the values for which `mask`, which has one byte for each value, is 1."""
        masks = (mask[start : start + chunk.row_count] for start, chunk in zip(self._starts, self.chunks, strict=False))
        return ChunkedColumn(
            [
                Chunk(partial(_read_masked, chunk, chunk_mask), chunk_mask.count(1))
                for chunk, chunk_mask in zip(self.chunks, masks, strict=True)
            ],
            self.arrow_type,
        )
