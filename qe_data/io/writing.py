"""Writing rows as a table, and scores also as a WMT submission or into a copy of the file that was scored."""

import filecmp
from collections.abc import Mapping, Sequence
from pathlib import Path

from qe_data.io import collection_copy
from qe_data.io.columns import ReadOptions
from qe_data.io.files import get_extension
from qe_data.io.formats import AnnotatedFormat, WritableFormat, get_format, submission
from qe_data.io.formats.resources.pairing import group_inputs, is_resource_file
from qe_data.io.formats.resources.rewriting import write_applied_rows
from qe_data.io.rows import split_pair
from qe_data.io.states import HandBack, Mark
from qe_data.io.tables import RowTable, iter_table_rows
from qe_data.runtime.errors import InputError
from qe_data.storage.outputs import check_writable, write_file_atomically, write_files_atomically
from qe_data.storage.overwrite import TrackedFiles, check_replaceable, track_output


def check_output(path: Path) -> WritableFormat:
    """Return the table format of `path`, or raise `InputError` if `write` could not write it."""
    if not isinstance(file_format := get_format(path), WritableFormat):
        raise InputError(f"{path}: cannot write that format; end the name in .jsonl, .tsv, .csv, .parquet or .xlsx")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    check_writable(path)
    return file_format


def write(rows: RowTable, path: Path | str) -> None:
    """Write `rows` to `path`, in the format that its extension names."""
    write_tables({Path(path): rows})


def write_tables(tables: Mapping[Path, RowTable]) -> None:
    """Write each of `tables` to its path, so that old and new files are never mixed."""
    formats = list(map(check_output, tables))
    with write_files_atomically(list(tables)) as temporary_paths:
        for file_format, rows, temporary_path in zip(formats, tables.values(), temporary_paths, strict=True):
            file_format.write(rows, temporary_path)


class ScoredOutput:
    """The output of a scored job: a table, a WMT submission, or an annotated copy of the input.

    The constructor raises `InputError` for an output of the wrong kind. With `overwrite`, a copy may replace files
    that people have worked in. With `apply`, applied suggestions replace their translations in a copy, and a resource
    file can be copied too.
    """

    def __init__(
        self, inputs: Sequence[str], path: Path, mark: Mark | None = None, overwrite: bool = False, apply: bool = False
    ) -> None:
        inputs = group_inputs(inputs, None) or inputs if apply else inputs  # without a resource file's source
        self.path, self.original, self.hand_back = path, Path(split_pair(inputs[0])[1]), HandBack(mark, apply)
        self.overwrite = overwrite
        is_same_extension = len(inputs) == 1 and get_extension(self.original) == get_extension(path)
        self.is_resource_copy = apply and is_same_extension and is_resource_file(self.original)
        file_format = get_format(path)
        is_copy = len(inputs) == 1 and self.original.is_file() and get_format(self.original) is file_format
        self.annotated_format = file_format if is_copy and isinstance(file_format, AnnotatedFormat) else None
        self.is_submission = get_extension(path) == ".txt"
        self.is_collection = len(inputs) == 1 and collection_copy.is_collection_output(self.original, path)
        if self.is_collection:
            collection_copy.check_collection_output(self.original, path)
        elif not (self.annotated_format or self.is_submission or self.is_resource_copy):
            if isinstance(file_format, AnnotatedFormat) and not isinstance(file_format, WritableFormat):
                raise InputError(f"{path}: notes are added to one input of the same format; give one, or write .xlsx")
            check_output(path)
        if mark and not (self._is_cat_copy or self.is_collection):
            raise InputError(
                f"{path} has no states for --mark to set; write a copy of an XLIFF or PO file, a folder or a package"
            )

    @property
    def _is_cat_copy(self) -> bool:
        return bool(self.annotated_format) and not isinstance(self.annotated_format, WritableFormat)

    @property
    def _is_file_copy(self) -> bool:
        return bool(self.annotated_format) or self.is_resource_copy

    @property
    def is_lossless_copy(self) -> bool:
        """Whether the output is its input with comments added, so that it may be written in place."""
        return self._is_cat_copy and not self.hand_back.apply

    @property
    def replaced_paths(self) -> list[Path]:
        """The files in an output directory that writing may replace or delete."""
        if not (self.is_collection and self.original.is_dir()):
            return []
        job_paths = [self.path / name for name in collection_copy.list_file_names(self.original)]
        return [*job_paths, *TrackedFiles(self.path).checksums]

    def check_replaceable(self) -> None:
        """Raise `InputError` if writing would destroy somebody's work, unless `overwrite` is set."""
        if self.overwrite or not self.path.exists():
            return
        if self.is_collection and self.original.is_dir():
            collection_copy.check_directory_replaceable(self.original, self.path)
        elif not (self.is_collection or self._is_file_copy):
            check_replaceable(self.path, is_plain_result=True)
        elif not filecmp.cmp(self.original, self.path, shallow=False):
            check_replaceable(self.path, is_plain_result=False)

    def check_rows(self, rows: RowTable) -> None:
        """Raise `InputError` if `rows` lack a column that this output needs."""
        if self.is_submission and not all(row.get("lp") for row in iter_table_rows(rows)):
            raise InputError(f"{self.path}: a WMT submission names each row's language pair; write en-de=FILE")
        if self.hand_back.mark and "segment_status" not in rows.column_names:
            raise InputError(f"{self.original} has no XLIFF or PO file, so --mark has no state to set; leave it out")

    def write(self, scored: RowTable, system: submission.System | None, read_options: ReadOptions) -> None:
        """Write the rows in `scored`. `system` describes the model, for a WMT submission."""
        self.check_replaceable()  # again, as somebody may have saved a file while the job ran
        if self.is_collection:
            collection_copy.ScoredCopy(scored, read_options, self.hand_back).write(self.original, self.path)
            return
        # A person's file that is annotated in place remains the only copy of their work, so it must stay untracked.
        is_in_place = bool(self.annotated_format) and self.path.exists() and self.path.samefile(self.original)
        is_tracked = TrackedFiles(self.path).is_unmodified(self.path) if is_in_place else self._is_file_copy
        with write_file_atomically(self.path) as temporary_path:
            if self.annotated_format:
                self.annotated_format.annotate(self.original, scored, temporary_path, read_options, self.hand_back)
            elif self.is_resource_copy:
                rows = list(iter_table_rows(scored))
                write_applied_rows(self.original, rows, temporary_path, read_options, self.hand_back)
            elif self.is_submission and system:
                submission.write_submission(scored, temporary_path, system)
            else:
                check_output(self.path).write(scored, temporary_path)
        if is_tracked:
            track_output(self.path)
