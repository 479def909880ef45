"""The overwrite rule: no output replaces an input, or a file that somebody else wrote or has changed.

Files that people work in (job copies and audit samples) are *tracked*: their checksums go into the record beside the
output. Plain tables and reports are not tracked, and are replaced unless a modified tracked file has their name.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qe_data.runtime.errors import InputError
from qe_data.runtime.options import option
from qe_data.storage.checksums import hash_files
from qe_data.storage.record import RECORD_NAME, open_record

# A file, or the files below a directory. "0" is the character after "/".
_AT_OR_BELOW = "name = :name OR (name > :first AND name < :last)"


@dataclass(frozen=True, kw_only=True)
class OverwriteOptions:
    """Base class of the options of every command that writes."""

    overwrite: bool = option(
        False, "Replace the output even if it holds edits, entries or labels that would be lost.", switch=True
    )


def build_overwrite_error(reason: str, alternative: str = "name another output") -> InputError:
    """Return the refusal for an output that holds work, which `reason` describes."""
    return InputError(f"{reason}; {alternative}, or pass --overwrite to replace it")


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def check_outputs_are_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if one of `outputs` is one of `inputs`.

    Files are compared by device and inode, so links and other spellings of a path make no difference.
    """
    if outputs_by_id := {_get_file_id(path): path for path in outputs if path.is_file()}:
        for path in inputs:
            if output := outputs_by_id.get(_get_file_id(path)):
                raise InputError(f"writing {output} would destroy the input {path}; name another output")


def _encode_name(path: Path, directory: Path) -> bytes:
    return os.fsencode(path.relative_to(directory).as_posix())


def _iter_record_queries(path: Path) -> Iterator[tuple[Path, dict[str, bytes]]]:
    """Yield each ancestor of `path` that has a record, with the parameters of `_AT_OR_BELOW`."""
    for directory in path.parents:
        if (directory / RECORD_NAME).is_file():
            name = _encode_name(path, directory)
            yield directory, {"name": name, "first": name + b"/", "last": name + b"0"}


class TrackedFiles:
    """The files at or below `output` that Precedent wrote, with their checksums at that time."""

    def __init__(self, output: Path) -> None:
        self.checksums: dict[Path, set[str]] = defaultdict(set)
        for directory, parameters in _iter_record_queries(output.resolve()):
            # Without a readable record the files count as other people's, which is the safe side.
            with suppress(InputError), open_record(directory) as record:
                for name, checksum in record.execute(f"SELECT * FROM outputs WHERE {_AT_OR_BELOW}", parameters):
                    self.checksums[directory / os.fsdecode(name)].add(checksum)

    def __bool__(self) -> bool:
        return bool(self.checksums)

    def __contains__(self, path: Path) -> bool:
        return path.resolve() in self.checksums

    def is_unmodified(self, path: Path) -> bool:
        """Return whether the file `path` is byte for byte as Precedent wrote it."""
        return path in self and hash_files(path) in self.checksums[path.resolve()]

    def check_unmodified(self, path: Path) -> None:
        """Raise `InputError` unless the file `path` is as Precedent wrote it."""
        if not self.is_unmodified(path):
            raise build_overwrite_error(
                f"{path} has been changed since Precedent wrote it"
                if path in self
                else f"{path} exists and may hold somebody's work, as Precedent has no record of writing it"
            )


def check_replaceable(path: Path, *, is_plain_result: bool) -> None:
    """Raise `InputError` if writing the file `path` could destroy somebody's work.

    Args:
        path: The output file.
        is_plain_result: Whether the output is a plain table or report, which may replace an untracked file.
    """
    if path.is_file() and path.stat().st_size:
        tracked_files = TrackedFiles(path)
        if path in tracked_files or not is_plain_result:
            tracked_files.check_unmodified(path)


def untrack_output(output: Path) -> None:
    """Delete the checksums of the files at or below `output`, which has been replaced."""
    for directory, parameters in _iter_record_queries(output.resolve()):
        with suppress(InputError), open_record(directory) as record:
            if record.execute(f"SELECT 1 FROM outputs WHERE {_AT_OR_BELOW}", parameters).fetchone():
                record.execute(f"DELETE FROM outputs WHERE {_AT_OR_BELOW}", parameters)


def track_output(output: Path, file_names: Iterable[str] = (".",)) -> None:
    """Record the checksum of the file `output`, or of `file_names` in the directory `output`."""
    output = output.resolve()
    checksums = [(_encode_name(output / name, output.parent), hash_files(output / name)) for name in file_names]
    untrack_output(output)
    with open_record(output.parent, create=True) as record:
        record.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", checksums)
