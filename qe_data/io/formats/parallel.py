"""Parallel files with one segment a line, named by their common prefix: `dev` for `dev.src`, `dev.mt`, ..."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from qe_data.io.columns import ReadOptions, Row, count_known
from qe_data.io.files import iter_lines, resolve_encoding, strip_line_ending
from qe_data.runtime.errors import InputError

# WMT22 puts the pair before a label's name, and repeats its kind after: test.2022.en-de.mqm_score.mqm
_SUFFIX = re.compile(r"(?:[a-z]{2,3}-[a-z]{2,3}\.)?(?P<column>[\w-]+)(?:\.mqm)?(?:\.txt)?(?:\.gz)?", re.IGNORECASE)


def find_parallel_files(prefix: Path, options: ReadOptions) -> dict[str, Path]:
    """Return the files whose names start with `prefix`, by the column that each holds."""
    start = prefix.name.removesuffix(".") + "."
    paths_by_column: dict[str, Path] = {}
    for path in sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else ():
        suffix = _SUFFIX.fullmatch(path.name.removeprefix(start)) if path.name.startswith(start) else None
        if suffix and count_known([suffix["column"]], options):
            if suffix["column"] in paths_by_column:
                raise InputError(f"{paths_by_column[suffix['column']]} and {path} hold the same column; move one away")
            paths_by_column[suffix["column"]] = path
    return paths_by_column


def get_name_suffix(path: Path) -> str:
    """Return the part of a parallel file's name that says what it holds: `en` for `corpus.en` or `corpus.en.txt.gz`."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix.removeprefix(".")


def read_parallel_files(paths: dict[str, Path], options: ReadOptions) -> Iterator[tuple[int, Row]]:
    """Yield rows from the parallel files `paths`, which must have equal line counts."""
    files = [iter_lines(path, resolve_encoding(path, options).encoding) for path in paths.values()]
    for number, lines in enumerate(zip_longest(*files), 1):
        if None not in lines:
            yield number, dict(zip(paths, map(strip_line_ending, lines), strict=True))
        elif any(line and line.strip() for line in lines):
            counts = [
                f"{path} has {number - (line is None) + sum(1 for _ in file)}"
                for path, file, line in zip(paths.values(), files, lines, strict=True)
            ]
            raise InputError(
                f"parallel files differ in length at line {number}: {', '.join(counts)} lines; "
                "give each one line a segment"
            )
