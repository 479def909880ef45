"""Excel workbooks. Every sheet with a header is read."""

import io
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import Alignment
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from qe_data.io import notes
from qe_data.io.columns import ReadOptions, Row, add_columns, count_known, resolve_columns
from qe_data.io.files import File, open_bytes
from qe_data.io.formats.archives import copy_zip, open_zip
from qe_data.io.formats.sheet_xml import SheetXml
from qe_data.io.formats.table import MAX_HEADER_LINES, Lines, format_cell, iter_rows_under_header
from qe_data.io.results import FOR_REVIEWERS, SUGGESTED
from qe_data.io.states import HandBack
from qe_data.io.suggestions import ORIGINAL_MT, SUGGESTION
from qe_data.io.tables import RowTable, iter_table_rows
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress

log = logging.getLogger(__name__)

_MAX_ROWS, _MAX_CHARACTERS = 1_048_575, 32_767  # Excel's own limits
_RESULT_COLUMNS = (*FOR_REVIEWERS, *SUGGESTED, ORIGINAL_MT, notes.COLUMN, notes.SUMMARY)
_WIDTHS = {"file": 30, **dict.fromkeys(("src", "mt", "ref", "tgt", "post_edit", SUGGESTION, ORIGINAL_MT), 55)}
_WRAPPED = Alignment(wrap_text=True, vertical="top")
_CONTROL = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"
# A control character, or an underscore that would be read as the start of an escape.
_NEEDS_ESCAPE = re.compile(rf"{_CONTROL}|_(?=x[0-9A-Fa-f]{{4}}(?:_|{_CONTROL}))")


class _WorkbookReader(ExcelReader):
    """Leaves shared strings escaped. openpyxl removes only `x005F_`, after which they cannot be unescaped correctly."""

    def read_strings(self) -> None:
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as file:
                for _, element in iterparse(file):
                    if element.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(element).content)
                        element.clear()


@contextmanager
def _convert_parse_errors(path: File) -> Iterator[None]:
    """Convert the generic errors that openpyxl raises for a damaged part of `path` into `InputError`."""
    try:
        yield
    except (LookupError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise InputError(f"{path}: not a whole Excel workbook ({error}); save it again as .xlsx") from error


def _open_workbook(path: File, **options: Any) -> Any:
    with open_bytes(path) as file:
        data = io.BytesIO(file.read())
    open_zip(data, path)
    with _convert_parse_errors(path):
        reader = _WorkbookReader(data, **options)
        reader.read()
        return reader.wb


def _iter_sheet_rows(sheet: Any, path: File) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs declare them wrongly, which would cut rows off
    with _convert_parse_errors(path):
        yield from sheet.rows


def _iter_calculated_rows(
    open_calculated: Callable[[], Any], title: str, path: File
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Yield the rows of the sheet `title` with formula results. openpyxl needs a second, lazy pass for them."""
    yield from enumerate(_iter_sheet_rows(open_calculated()[title], path), 1)


def _choose_value(result: Any, formula: Any) -> Any:
    """Return the cached value of the cell `result`, or `formula` if it was never calculated."""
    is_calculated = result.value is not None or result.data_type == "str"  # an empty result keeps its type
    return result.value if is_calculated or not isinstance(formula, str) else formula


def _read_lines(sheet: Any, open_calculated: Callable[[], Any], path: File) -> Lines:
    """Yield the values of `sheet`. A formula that was never calculated is read as its text."""
    width, results = 0, _iter_calculated_rows(open_calculated, sheet.title, path)
    for number, row in enumerate(_iter_sheet_rows(sheet, path), 1):
        cells = [cell.value for cell in row]
        if any(cell.data_type == "f" for cell in row):
            pairs = zip(
                next(result_row for result_number, result_row in results if result_number == number), cells, strict=True
            )
            cells = [_choose_value(result, formula) for result, formula in pairs]
        width = max(width, len(cells))
        yield (
            number,
            [unescape(cell) if isinstance(cell, str) else cell for cell in cells] + [None] * (width - len(cells)),
        )


def read_worksheets(path: File) -> list[tuple[str, Lines]]:
    """Return the title and the lines of each sheet of `path`."""
    open_calculated = cache(
        lambda: _open_workbook(path, read_only=True, data_only=True)
    )  # only if a sheet has a formula
    return [
        (sheet.title, _read_lines(sheet, open_calculated, path))
        for sheet in _open_workbook(path, read_only=True).worksheets
    ]


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    opened_sheets = []
    for title, lines in read_worksheets(path):
        first_lines = list(islice(lines, MAX_HEADER_LINES))
        opened_sheets.append(
            (
                title,
                chain(first_lines, lines),
                any(count_known(cells, options) >= 2 for _, cells in first_lines),
                first_lines,
            )
        )
    has_any_header = any(has_header for _, _, has_header, _ in opened_sheets)
    for title, lines, has_header, first_lines in opened_sheets:
        if has_header or not has_any_header:
            for number, row in iter_rows_under_header(lines, path, options):
                yield number, add_columns(row, {"workbook_sheet": title, "workbook_row": number})
        elif first_lines:
            log.info("%s: passed over the sheet '%s', which has no header of a source and a translation", path, title)


def _escape_text(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _fill_cell(cell: Any, value: Any) -> Any:
    value = format_cell(value)
    if not isinstance(value, str):
        cell.value = value
        return cell
    if len(value := _escape_text(value)) > _MAX_CHARACTERS:
        raise InputError(
            f"a text has {len(value):,} characters, and Excel holds {_MAX_CHARACTERS:,}; write .jsonl or .tsv"
        )
    cell.value = value
    cell.data_type = "s"  # text that starts with = stays text
    return cell


def write(rows: RowTable, path: Path) -> None:
    if len(rows) > _MAX_ROWS:
        raise InputError(f"{len(rows):,} rows do not fit a sheet, which holds {_MAX_ROWS:,}; write .jsonl or .tsv")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for column_index, name in enumerate(rows.column_names, 1):
        sheet.column_dimensions[get_column_letter(column_index)].width = _WIDTHS.get(name, 14)
    for values in chain(
        [rows.column_names], (row.values() for row in track_progress(iter_table_rows(rows), "Writing", len(rows)))
    ):
        cells = [_fill_cell(WriteOnlyCell(sheet), value) for value in values]
        for name, cell in zip(rows.column_names, cells, strict=True):
            if name in _WIDTHS:
                cell.alignment = _WRAPPED
        sheet.append(cells)
    with open_bytes(path, "wb") as file:
        book.save(file)


def _find_header(sheet: Any, first_row: int, path: File) -> tuple[int, dict[Any, int]]:
    """Return the number and the columns by name of the last non-empty line above `first_row`; 0 if there is none."""
    header: tuple[int, dict[Any, int]] = 0, {}
    for number, row in enumerate(islice(_iter_sheet_rows(sheet, path), first_row - 1), 1):
        if names := {cell.value: column for column, cell in enumerate(row, 1) if cell.value is not None}:
            header = number, names
    return header


def _format_results(row: Row) -> Row:
    comments = "\n".join(notes.format_comments(row))[:_MAX_CHARACTERS]
    return row | {"qe_flags": ", ".join(row.get("qe_flags") or ()), notes.COLUMN: comments}


def _apply_suggestions(
    sheet: SheetXml, header_columns: dict[Any, int], rows: list[Row], options: ReadOptions, handing: HandBack
) -> Iterator[Row]:
    """Write each applied one of `rows` into its MT's cell, and yield them all as the sheet then holds them."""
    columns = {str(name).strip(): column for name, column in header_columns.items()}
    if options.columns:
        columns = {name: column for column, name in enumerate(options.columns.split(","), 1)}
    mt_column = columns[resolve_columns(list(columns), ("src", "mt"), options, "the workbook")["mt"]]
    for row in rows:
        if handing.is_applied(row) and sheet.clear_value(row["workbook_row"], mt_column):
            sheet.fill(row["workbook_row"], {mt_column: _escape_text(row["mt"])})
        elif handing.is_applied(row):
            row = handing.revert_row(row)
        yield row


def _annotate_sheet(sheet: SheetXml, header: tuple[int, dict[Any, int]], rows: list[Row], names: list[str]) -> bytes:
    """Return `sheet` with the results `names` of `rows`, in an earlier scoring's columns or else after the last."""
    header_number, existing_columns = header
    columns = {name: existing_columns[name] for name in _RESULT_COLUMNS if name in existing_columns}
    last_column = sheet.find_last_column()
    columns |= {
        name: last_column + index for index, name in enumerate((name for name in names if name not in columns), 1)
    }
    sheet.clear(set(columns.values()), header_number)
    if header_number:
        sheet.fill(header_number, {columns[name]: name for name in names}, styled_as_last=True)
    for row in map(_format_results, rows):
        values = {columns[name]: row[name] for name in names}
        sheet.fill(
            row["workbook_row"],
            {index: _escape_text(value) if isinstance(value, str) else value for index, value in values.items()},
        )
    return bytes(sheet)


def annotate(original: File, scored: RowTable, path: Path, options: ReadOptions, handing: HandBack) -> None:
    """Copy `original` with results added to the sheets' XML, as openpyxl would drop charts and formula results."""
    book, by_sheet = _open_workbook(original, read_only=True), defaultdict(list)
    for row in iter_table_rows(scored):
        by_sheet[row["workbook_sheet"]].append(row)
    names = [name for name in _RESULT_COLUMNS if name in (*scored.column_names, notes.COLUMN)]
    with open_bytes(original) as source, open_bytes(path, "wb") as target:
        archive, changed_parts = open_zip(io.BytesIO(source.read()), original), {}
        for title, rows in by_sheet.items():
            part, header = book[title]._worksheet_path, _find_header(book[title], rows[0]["workbook_row"], original)
            with _convert_parse_errors(original):
                sheet = SheetXml(archive.read(part))
                rows = list(_apply_suggestions(sheet, header[1], rows, options, handing)) if handing.apply else rows
                changed_parts[part] = _annotate_sheet(sheet, header, rows, names)
        copy_zip(archive, target, changed_parts.get)
