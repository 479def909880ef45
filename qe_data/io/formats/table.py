"""Header detection and row construction, shared by delimited text and spreadsheets."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from qe_data.io.columns import ReadOptions, Row, count_known
from qe_data.io.files import File
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count

log = logging.getLogger(__name__)

MAX_HEADER_LINES = 20
Lines = Iterator[tuple[int, list[Any]]]  # each line's number and cells
CountKnown = Callable[[Sequence[Any]], int]  # returns how many of a line's cells are known column names


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in cells)


def find_header(lines: Sequence[Sequence[Any]], count_known_names: CountKnown) -> int | None:
    """Return the index of the header among `lines`, or None. Title lines may precede it."""
    known_counts = list(map(count_known_names, lines))
    header_index = next((index for index, known_count in enumerate(known_counts) if known_count >= 2), None)
    if header_index is not None:
        return header_index
    first_index = next((index for index, cells in enumerate(lines) if not is_blank(cells)), None)
    return first_index if first_index is not None and known_counts[first_index] else None


def log_title_lines(path: File, header_line: int, title_count: int) -> None:
    if title_count:
        log.info(
            "%s: the header is on line %d; passed over %s above it",
            path,
            header_line,
            format_count(title_count, "line"),
        )


def build_ragged_row_error(path: File, line_number: int, field_count: int, width: int) -> InputError:
    return InputError(
        f"{path}, line {line_number}: {format_count(field_count, 'field')} where the header has {width}; "
        "add what is missing, or quote text that holds the separator or a line break"
    )


def iter_rows_under_header(lines: Lines, path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    """Yield `lines` as rows keyed by the header's names. Blank lines are skipped and counted."""
    first_lines = list(islice(lines, MAX_HEADER_LINES))
    if options.columns:
        names, body = options.columns.split(","), first_lines
    else:
        index = find_header([cells for _, cells in first_lines], partial(count_known, options=options))
        if index is None:
            index = next((index for index, (_, cells) in enumerate(first_lines) if not is_blank(cells)), None)
        if index is None:
            return
        log_title_lines(path, first_lines[index][0], sum(not is_blank(cells) for _, cells in first_lines[:index]))
        names, body = (
            ["" if cell is None else str(cell).strip() for cell in first_lines[index][1]],
            first_lines[index + 1 :],
        )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{path}: two columns are named '{repeated[0][:40]}'; rename one")
    width = max((index + 1 for index, name in enumerate(names) if name), default=0)
    names = [name or f"column_{index + 1}" for index, name in enumerate(names)]
    blank_count = 0
    for line_number, cells in chain(body, lines):
        if is_blank(cells):
            blank_count += 1
            continue
        if len(cells) < width or not is_blank(cells[len(names) :]):
            raise build_ragged_row_error(path, line_number, len(cells), width)
        row = dict(zip(names, cells, strict=False))
        for name in names[width:]:  # spreadsheets pad rows with empty, nameless columns
            if is_blank([row.get(name)]):
                row.pop(name, None)
        yield line_number, row
    if blank_count:
        log.info("%s: passed over %s", path, format_count(blank_count, "empty line"))


def format_cell(value: Any) -> Any:
    """Return `value` for a table's cell, with lists and dicts as JSON."""
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value
