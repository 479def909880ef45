"""The options and setup shared by the commands that transform files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from datasets import Dataset

from qe_data.io.columns import ReadOptions
from qe_data.io.rows import iter_job_rows
from qe_data.io.writing import check_output
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_data.storage.scratch import open_scratch_directory
from qe_recipes.protection import protect_inputs
lazy from qe_data.io.reading import build_dataset


@dataclass(frozen=True)
class FileOptions(OverwriteOptions):
    """Input and output."""

    files: list[str] = option(
        [],
        "Files, prefixes of parallel files or Hub datasets. en-de=FILE names a pair.",
        positional=True,
        required=True,
        reads=True,
    )
    output: Path = option(
        None, "The file to write; its extension picks the format.", short="-o", required=True, writes=True
    )


@contextmanager
def open_file_job(
    files: FileOptions, read_options: ReadOptions, need: Sequence[str], *options: Any
) -> Iterator[tuple[Dataset, Path]]:
    """Check the output, then yield the input rows, which have the columns `need`, and their scratch directory."""
    check_output(files.output)
    protect_inputs([files, *options])
    with open_scratch_directory(files.output) as scratch_directory:
        yield build_dataset(iter_job_rows(files.files, need, read_options), scratch_directory), scratch_directory
