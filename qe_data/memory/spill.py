"""Keeping the large arrays and text columns of an index on disk while it is built.

Within a spill context, a large array is written to an anonymous file and memory-mapped. The system deletes the file
once it is unmapped, even if the process is killed. Outside such a context every array stays in RAM.
"""

import mmap
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np
import numpy.typing as npt
import pyarrow as pa

_MAX_BYTES_IN_RAM = 16 << 20  # per array. A mapped array keeps a file open, so small ones are not mapped
_directory: ContextVar[Path | None] = ContextVar("spill_directory", default=None)
_mappings: WeakSet[mmap.mmap] = WeakSet()


@contextmanager
def use_directory(directory: Path) -> Iterator[None]:
    """Spill large arrays into `directory` within the block."""
    token = _directory.set(directory)
    try:
        yield
    finally:
        _directory.reset(token)


class Spool:
    """An array that is written in chunks."""

    def __init__(self, dtype: npt.DTypeLike) -> None:
        self._dtype, self._buffer = np.dtype(dtype), bytearray()
        self._file: IO[bytes] | None = None

    def append(self, chunk: np.ndarray) -> None:
        data, directory = np.ascontiguousarray(chunk, self._dtype).data, _directory.get()
        if self._file is None and directory and len(self._buffer) + data.nbytes > _MAX_BYTES_IN_RAM:
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 - `finish` closes it
            self._file.write(self._buffer)
            self._buffer = bytearray()
        if self._file is None:
            self._buffer += data
        else:
            self._file.write(data)

    def finish(self) -> np.ndarray:
        if self._file is None:
            return np.frombuffer(self._buffer, self._dtype)
        with self._file as file:
            file.flush()
            mapping = mmap.mmap(file.fileno(), 0)  # writable, so that compiled code sees the usual type of array
        _mappings.add(mapping)
        return np.frombuffer(mapping, self._dtype)


def spill_array(array: np.ndarray) -> np.ndarray:
    """Return `array`, memory-mapped if it is large and a spill context is active."""
    if _directory.get() is None:
        return array
    spool = Spool(array.dtype)
    spool.append(array)
    return spool.finish()


def release_pages() -> None:
    """Release the resident pages of spilled arrays, which the kernel would reclaim only under memory pressure."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)


class TextColumn(Sequence[str]):
    """A sequence view of an Arrow string column, which converts to Python strings in batches."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self.column = column

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: Any) -> Any:
        return self.column[index].to_pylist() if isinstance(index, slice) else self.column[index].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), 10_000):
            yield from self[start : start + 10_000]


class TextColumnWriter:
    """Concatenates arrays of `large_string` into one. Unlike Arrow's `combine_chunks`, it can spill to disk."""

    def __init__(self) -> None:
        self._bytes, self._offsets, self._is_valid = Spool(np.uint8), Spool(np.int64), Spool(np.bool_)
        self._size = 0
        self._offsets.append(np.zeros(1))

    def append(self, texts: pa.LargeStringArray) -> None:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
        self._bytes.append(np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]])
        self._offsets.append(bounds[1:] - bounds[0] + self._size)
        self._is_valid.append(np.asarray(texts.is_valid()))
        self._size += bounds[-1] - bounds[0]

    def finish(self) -> pa.LargeStringArray:
        is_valid = self._is_valid.finish()
        arrays = np.packbits(is_valid, bitorder="little"), self._offsets.finish(), self._bytes.finish()
        return pa.Array.from_buffers(pa.large_string(), len(is_valid), [pa.py_buffer(array) for array in arrays])
