"""Checksums of the files of a stored model or index.

Small files are hashed in full on every load. A large file of an index is only partly read by a job, so it is hashed in
full once for each modification time and inode, and by evenly spaced blocks otherwise.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import xxhash

from qe_data.runtime.errors import InputError
from qe_data.storage.record import RECORD_NAME, is_record_file

MIN_SAMPLED_BYTES = 16 << 20
_SAMPLE_BLOCK_COUNT, _SAMPLE_BLOCK_BYTES = 64, 4096
_VERIFIED_FILE = f"{RECORD_NAME}-verified"  # caches which large files have been hashed in full


class Checksum(TypedDict):
    size: int
    xxh3: str
    sampled_xxh3: str


class DamagedFileError(InputError):
    """A file of a stored model or index is missing, or is not as it was saved."""

    def __init__(self, path: Path, reason: object, remedy: str) -> None:
        super().__init__(f"{path} is damaged ({reason}); restore it from a copy, or {remedy}")

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


def _hash_sampled_blocks(path: Path) -> str:
    digest, last_offset = xxhash.xxh3_64(), max(0, path.stat().st_size - _SAMPLE_BLOCK_BYTES)
    with path.open("rb", buffering=0) as stream:
        for block_index in range(_SAMPLE_BLOCK_COUNT):
            stream.seek(last_offset * block_index // (_SAMPLE_BLOCK_COUNT - 1))
            digest.update(stream.read(_SAMPLE_BLOCK_BYTES))
    return digest.hexdigest()


def compute_checksums(directory: Path, paths: Iterable[Path]) -> dict[str, Checksum]:
    """Return the checksum of each of `paths`, by its name relative to `directory`."""
    return {
        path.relative_to(directory).as_posix(): Checksum(
            size=path.stat().st_size, xxh3=hash_files(path), sampled_xxh3=_hash_sampled_blocks(path)
        )
        for path in paths
    }


def _get_stamps(directory: Path, checksums: Mapping[str, Checksum]) -> dict[str, list[Any]]:
    """Return, for each large file, the values that change when it is rewritten or copied."""
    statuses = {name: (directory / name).stat() for name in checksums if checksums[name]["size"] >= MIN_SAMPLED_BYTES}
    return {name: [status.st_mtime_ns, status.st_ino, checksums[name]["xxh3"]] for name, status in statuses.items()}


def _write_stamps(directory: Path, stamps: dict[str, list[Any]]) -> None:
    with suppress(OSError):  # it is only a cache
        (directory / _VERIFIED_FILE).write_text(json.dumps(stamps), encoding="utf-8")


def mark_verified(directory: Path, checksums: Mapping[str, Checksum]) -> None:
    """Cache that the large files in `directory` match `checksums`, which were just computed."""
    if stamps := _get_stamps(directory, checksums):
        _write_stamps(directory, stamps)


def verify_checksums(directory: Path, checksums: Mapping[str, Checksum], remedy: str, *, in_full: bool) -> None:
    """Raise `DamagedFileError` unless the files in `directory` match `checksums`.

    Args:
        directory: The model or index.
        checksums: The result of `compute_checksums`.
        remedy: How to make the files again, for the error message.
        in_full: Whether to hash every byte, even of large files that were verified before. Without it, those in a
            read-only directory are only sampled.
    """
    for name, checksum in checksums.items():
        if Path(name).anchor or ".." in Path(name).parts or not (path := directory / name).is_file():
            raise DamagedFileError(directory, f"{name} is missing", remedy)
        if (size := path.stat().st_size) != checksum["size"]:
            raise DamagedFileError(path, f"it has {size:,} bytes, and was saved with {checksum['size']:,}", remedy)
    stamps, cached_stamps = {} if in_full else _get_stamps(directory, checksums), {}
    with suppress(OSError, ValueError, TypeError):
        cached_stamps = dict(json.loads((directory / _VERIFIED_FILE).read_bytes()))
    can_cache = os.access(directory, os.W_OK)
    for name, checksum in checksums.items():
        if name in stamps and (cached_stamps.get(name) == stamps[name] or not can_cache):
            is_intact = _hash_sampled_blocks(directory / name) == checksum["sampled_xxh3"]
        else:
            is_intact = hash_files(directory / name) == checksum["xxh3"]
        if not is_intact:
            raise DamagedFileError(directory / name, "its checksum has changed since it was saved", remedy)
    if stamps and stamps != cached_stamps:
        _write_stamps(directory, stamps)


_READ_SIZE = 1 << 20


def list_files(path: Path) -> list[Path]:
    """Return the file `path`, all files below the directory `path`, or the parallel files with the prefix `path`."""
    if path.is_file():
        return [path]
    if path.exists():
        return sorted(file for file in path.rglob("*") if file.is_file() and not is_record_file(file))
    siblings = path.parent.iterdir() if path.parent.is_dir() else ()
    return sorted(file for file in siblings if file.name.startswith(f"{path.name}.") and file.is_file())


def hash_files(path: Path) -> str:
    """Return the hexadecimal XXH3 digest of the content of the files that `path` refers to."""
    digest = xxhash.xxh3_64()
    for file in list_files(path):
        with file.open("rb") as stream:
            while chunk := stream.read(_READ_SIZE):
                digest.update(chunk)
    return digest.hexdigest()
