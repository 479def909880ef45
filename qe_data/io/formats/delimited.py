"""TSV and CSV."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qe_data.io.columns import ReadOptions, Row, count_known
from qe_data.io.files import (
    MAX_LINE_CHARACTERS,
    File,
    create_text,
    get_extension,
    iter_lines,
    resolve_encoding,
    strip_line_ending,
)
from qe_data.io.formats.table import (
    MAX_HEADER_LINES,
    CountKnown,
    Lines,
    find_header,
    format_cell,
    is_blank,
    iter_rows_under_header,
)
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_BREAK = re.compile(r"[\t\n\r]")
# A spreadsheet would run such a cell. With an apostrophe before it, it stays text; one that had some gets one more.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"'*-[0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?")
csv.field_size_limit(MAX_LINE_CHARACTERS)  # the limit on a segment's length gives the clearer message


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    return iter_rows_under_header(read_lines(path, options, partial(count_known, options=options)), path, options)


def read_lines(path: File, options: ReadOptions, count_known_names: CountKnown) -> Lines:
    """Return the cells of every line of `path`. `count_known_names` identifies the header, and so the separator."""
    options = resolve_encoding(path, options)
    first_lines = [strip_line_ending(line) for line in islice(iter_lines(path, options.encoding), MAX_HEADER_LINES)]
    separator = _detect_separator(first_lines, path, count_known_names)
    header_index = find_header(_split_loosely(first_lines, separator), count_known_names)
    is_quoted = options.quoting
    if is_quoted is None:
        is_quoted = separator != "\t" or _is_quoted(path, options, header_index or 0)
    # A header typed as `src, mt` tells that the space belongs to the separator.
    is_spaced = header_index is not None and first_lines[header_index].count(f"{separator} ") == first_lines[
        header_index
    ].count(separator)
    lines = (
        _read_quoted_lines(path, options, separator, is_spaced)
        if is_quoted
        else _read_unquoted_lines(path, options, separator)
    )
    if get_extension(path) == ".csv":
        lines = ((number, [*map(_unescape_formula, cells)]) for number, cells in lines)
    return lines


def _escape_formula(cell: Any) -> Any:
    return (
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
    )


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _escape_formula(cell[1:]) == cell else cell


def _split_loosely(lines: list[str], separator: str) -> list[list[str]]:
    return [[cell.strip('" ') for cell in line.split(separator)] for line in lines]


def _detect_separator(first_lines: list[str], path: File, count_known_names: CountKnown) -> str:
    """Return the separator that yields a header in `first_lines`; without one, the first that every line has."""

    def score_separator(separator: str) -> tuple[int, bool]:
        lines = _split_loosely(first_lines, separator)
        known_count = max(map(count_known_names, lines), default=0)
        return known_count if known_count > 1 else 0, all(separator in line for line in first_lines if line.strip())

    return max(",;\t|" if get_extension(path) == ".csv" else "\t,;|", key=score_separator)


def _read_unquoted_lines(path: File, options: ReadOptions, separator: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(iter_lines(path, options.encoding), 1):
        yield number, strip_line_ending(line).split(separator)


def _read_quoted_lines(
    path: File, options: ReadOptions, separator: str, is_spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        iter_lines(path, options.encoding), delimiter=separator, strict=True, skipinitialspace=is_spaced
    )
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: broken quoting ({error}); "
            "double each quote inside a quoted field, or pass --quoting false"
        ) from error


def _find_first_ragged_line(lines: Iterator[tuple[int, list[str]]], header_index: int) -> float:
    """Return the number of the first line whose width differs from the header's, or infinity."""
    width = number = 0
    try:
        for number, cells in islice(lines, header_index, None):
            if not is_blank(cells) and len(cells) != (width := width or len(cells)):
                return number
    except InputError:
        return number
    return float("inf")


def _is_quoted(path: File, options: ReadOptions, header: int) -> bool:
    """Whether a TSV file's double quotes are CSV quoting or ordinary text. Public QE data has both, under one name.

    They are quoting where a CSV writer could have made every one of them, and had a reason to.
    """
    well_formed, escaped, widths = True, False, set()
    spreadsheet = True  # Excel also quotes the cells that hold a comma
    for number, cells in islice(_read_unquoted_lines(path, options, "\t"), header, None):
        if is_blank(cells):
            continue
        widths.add(len(cells))
        if number == header + 1 and all(_QUOTED.fullmatch(cell) for cell in cells):
            return True
        for cell in cells if well_formed else ():
            if '"' in cell:
                well_formed &= bool(_QUOTED.fullmatch(cell))
                escaped |= '""' in cell[1:-1] or cell == '""'
            if spreadsheet:
                spreadsheet = ("," in cell) == ('"' in cell) or cell.replace(",", "").lstrip("-").isdigit()
    if len(widths) > 1:
        quoted, plain = _read_quoted_lines(path, options, "\t"), _read_unquoted_lines(path, options, "\t")
        return _find_first_ragged_line(quoted, header) > _find_first_ragged_line(plain, header)
    return well_formed and (escaped or spreadsheet)


def write(rows: RowTable, path: Path) -> None:
    # A tab or a line break inside a field takes quoting to read, and a quoted header leaves no doubt of that.
    has_breaks = any(
        isinstance(value, str) and _BREAK.search(value)
        for batch in rows.iter(1000)
        for name in batch
        for value in batch[name]
    )
    separator = "," if get_extension(path) == ".csv" else "\t"
    with create_text(path) as file:
        writer = csv.writer(
            file, delimiter=separator, quoting=csv.QUOTE_ALL if has_breaks else csv.QUOTE_MINIMAL, lineterminator="\n"
        )
        body = (map(format_cell, values) for batch in rows.iter(1000) for values in zip(*batch.values(), strict=True))
        lines = chain([rows.column_names], body)
        writer.writerows((map(_escape_formula, cells) for cells in lines) if separator == "," else lines)
