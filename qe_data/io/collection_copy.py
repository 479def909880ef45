"""A scored directory, zip file or package: the same structure, with the job files annotated and the others copied."""

import filecmp
import logging
import os
import shutil
import zipfile
import zlib
from functools import cached_property
from pathlib import Path

from qe_data.io.columns import ReadOptions
from qe_data.io.files import File
from qe_data.io.formats import AnnotatedFormat, WritableFormat, archives, get_format, json_lines
from qe_data.io.formats.resources import get_results_path
from qe_data.io.formats.resources.pairing import is_resource_file
from qe_data.io.formats.resources.rewriting import write_applied_rows
from qe_data.io.rows import iter_rows
from qe_data.io.states import HandBack
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress
from qe_data.storage.outputs import (
    check_output_directory,
    check_writable,
    write_directory_atomically,
    write_file_atomically,
)
from qe_data.storage.overwrite import TrackedFiles, build_overwrite_error, track_output
from qe_data.storage.record import is_record_file
from qe_data.storage.scratch import open_scratch_directory

log = logging.getLogger(__name__)


def is_collection_output(original: Path, output: Path) -> bool:
    """Return whether `output` asks for a copy of the collection `original`, and not for one table of its rows."""
    return archives.is_collection(original) and (
        output.is_dir() or archives.is_archive(output) or not get_format(output)
    )


def check_collection_output(original: Path, output: Path) -> None:
    """Raise `InputError` if `output` overlaps `original`, is of another kind, or is read-only."""
    source, target = original.resolve(), output.resolve()
    if source.is_relative_to(target) or target.is_relative_to(source):
        raise InputError(f"writing {output} would destroy the input {original}, or lie inside it; name another output")
    if original.is_dir() and not archives.is_archive(output):
        check_output_directory(output, None)
    elif original.is_dir() or output.is_dir() or output.suffix.lower() != original.suffix.lower():
        kind = "a folder" if original.is_dir() else f"a {original.suffix} file"
        raise InputError(f"{output}: {original} is handed back as {kind}; name one, or a table such as .xlsx")
    check_writable(output)


def list_file_names(directory: Path) -> list[str]:
    """Return the relative paths of the files below `directory`, without Precedent's records."""
    names = archives.list_contents(directory) if directory.is_dir() else ()
    return [name for name in names if not is_record_file(Path(name))]


def check_directory_replaceable(original: Path, output: Path) -> None:
    """Raise `InputError` if a copy of the directory `original` would replace or delete somebody's work in `output`."""
    tracked_files, existing_names, is_earlier_copy = TrackedFiles(output), list_file_names(output), False
    results_paths = {get_results_path(original / name) for name in list_file_names(original)}
    for name in existing_names:
        is_in_job = os.path.lexists(original / name) or original / name in results_paths
        if (original / name).is_file() and filecmp.cmp(original / name, output / name, shallow=False):
            is_earlier_copy = True
        elif is_in_job or output / name in tracked_files or any(map(Path.is_file, (original / name).parents)):
            tracked_files.check_unmodified(output / name)
    if existing_names and not (tracked_files or is_earlier_copy):
        raise build_overwrite_error(f"{output} exists and holds something else", "name a new or empty folder")


def _is_unedited_result(path: Path) -> bool:
    """Return whether `path` has Precedent's results and no translation that was edited since."""
    try:
        rows = list(iter_rows(path)) if archives.is_readable(path) else []
    except InputError:
        return False
    return any("segment_edited" in row for row in rows) and not any(row.get("segment_edited") for row in rows)


def _copy_user_files(output: Path, new_directory: Path) -> list[str]:
    """Copy what the user added to `output` into `new_directory`. Return the names of the stale results left out."""
    tracked_files, stale_names = TrackedFiles(output), []
    for path in sorted(output.rglob("*")):
        target = new_directory / (name := path.relative_to(output))
        if os.path.lexists(target) or any(parent.is_file() for parent in target.parents):
            continue
        if path.is_dir() and not path.is_symlink():
            if not any(path.iterdir()):
                target.mkdir(parents=True)
        # A result of a release that kept no record is recognised by its comments.
        elif not path.is_symlink() and (path in tracked_files if tracked_files else _is_unedited_result(path)):
            stale_names.append(name.as_posix())
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target, follow_symlinks=False)
    return stale_names


def _find_filled_columns(rows: RowTable) -> set[str]:
    return {name for name in rows.column_names if any(value is not None for value in rows.iter_column(name))}


class ScoredCopy:
    """Writes the rows in `scored` into a copy of the collection that they were read from."""

    def __init__(self, scored: RowTable, read_options: ReadOptions, hand_back: HandBack) -> None:
        self.scored, self.read_options, self.hand_back = scored, read_options, hand_back
        self.row_ranges: dict[str, tuple[int, int]] = {}  # from the first row of each file to its last
        for index, name in enumerate(scored.iter_column("file")):
            self.row_ranges[name] = self.row_ranges.get(name, (index,))[0], index + 1

    def _get_rows(self, name: str) -> RowTable:
        rows = self.scored.slice_rows(*self.row_ranges[name])
        return rows.filter_rows(file == name for file in rows.iter_column("file"))

    @cached_property
    def _filled_columns(self) -> set[str]:
        return _find_filled_columns(self.scored)

    def _drop_foreign_columns(self, rows: RowTable) -> RowTable:
        """Return the `rows` of one file, without the columns that only other files have."""
        return rows.drop_columns(self._filled_columns - _find_filled_columns(rows))

    def _write_member(self, member: File, name: str, path: Path) -> None:
        file_format = get_format(member)
        if isinstance(file_format, AnnotatedFormat):
            file_format.annotate(member, self._get_rows(name), path, self.read_options, self.hand_back)
        elif isinstance(file_format, WritableFormat):
            file_format.write(self._drop_foreign_columns(self._get_rows(name)), path)
        else:
            raise InputError(f"{member} cannot hold scores; write a table such as .xlsx")

    def _copy_archive(self, original: Path, prefix: str, path: Path) -> None:
        archive = archives.open_zip(original, original)
        with open_scratch_directory(path) as scratch_directory:

            def annotate_member(name: str) -> bytes | None:
                if prefix + name not in self.row_ranges:
                    return None
                member = zipfile.Path(archive, name)
                temporary_path = scratch_directory / f"member{''.join(Path(member.name).suffixes[-2:])}"
                self._write_member(member, prefix + name, temporary_path)
                return temporary_path.read_bytes()

            try:
                archives.copy_zip(archive, path, annotate_member)
            except (zipfile.BadZipFile, EOFError, zlib.error, NotImplementedError) as error:
                raise InputError(f"{original}: the compressed data is damaged ({error}); copy it again") from error

    def _copy_directory(self, original: Path, path: Path) -> None:
        for source in track_progress(sorted(original.rglob("*")), "Writing", unit="files"):
            name = source.relative_to(original).as_posix()
            if source.is_dir():
                (path / name).mkdir()
            elif name in self.row_ranges and is_resource_file(source):
                rows = write_applied_rows(
                    source, list(self._get_rows(name)), path / name, self.read_options, self.hand_back
                )
                json_lines.write(self._drop_foreign_columns(RowTable(rows)), get_results_path(path / name))
            elif name in self.row_ranges:
                self._write_member(source, name, path / name)
            elif archives.is_archive(source) and any(file.startswith(f"{name}/") for file in self.row_ranges):
                self._copy_archive(source, f"{name}/", path / name)
            elif source.is_file() and not (is_record_file(source) or (path / name).exists()):
                shutil.copyfile(source, path / name)

    def write(self, original: Path, output: Path) -> None:
        """Write and track the copy of `original`. The caller has checked that `output` may be replaced."""
        if not original.is_dir():
            with write_file_atomically(output) as temporary_path:
                self._copy_archive(original, "", temporary_path)
            track_output(output)
            return
        previous_names = [child.name for child in output.glob("*")]
        with write_directory_atomically(output, None, replaces=previous_names) as new_directory:
            self._copy_directory(original, new_directory)
            file_names = list_file_names(new_directory)
            stale_names = _copy_user_files(output, new_directory)
        track_output(output, file_names)
        if stale_names:
            file_count = format_count(len(stale_names), "file")
            log.info("Removed %s that the job no longer has from %s: %s.", file_count, output, ", ".join(stale_names))
