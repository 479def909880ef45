"""File formats, by extension. A new format is a module that fits `Format`, and a line in this table."""

import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, get_extension
from qe_data.io.states import HandBack
from qe_data.io.tables import RowTable

FORMATS = {
    **dict.fromkeys([".tsv", ".csv", ".tab"], "delimited"),
    ".txt": "submission",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json_lines"),
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".tmx": "cat.tmx",
    **dict.fromkeys([".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"], "cat.xliff"),
    ".po": "cat.po",
    ".sdltm": "cat.sdltm",
    **dict.fromkeys([".zip", ".sdlppx", ".sdlrpx", ".mqxlz"], "archives"),
}


class Format(Protocol):
    def read(self, path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
        """Yield each row of `path` with its line number."""


@runtime_checkable
class WritableFormat(Format, Protocol):
    def write(self, rows: RowTable, path: Path) -> None:
        """Write `rows` to a new file at `path`."""


@runtime_checkable
class AnnotatedFormat(Format, Protocol):
    def annotate(self, original: File, scored: RowTable, path: Path, options: ReadOptions, handing: HandBack) -> None:
        """Write a copy of `original` with the results added."""


def get_format(path: File) -> Format | None:
    name = FORMATS.get(get_extension(path))
    return importlib.import_module(f"{__name__}.{name}") if name else None
