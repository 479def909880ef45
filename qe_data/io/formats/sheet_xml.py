"""Adding cells to a worksheet's XML, with all else in it kept."""

from collections.abc import Collection, Iterator
from typing import Any

from lxml import etree
from openpyxl.utils import get_column_letter
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

_PRESERVE = {"{http://www.w3.org/XML/1998/namespace}space": "preserve"}


def _iter_cells(row: Any) -> Iterator[tuple[int, Any]]:
    """Yield each cell of `row` with its column index. A cell without a reference follows the previous one."""
    column = 0
    for cell in row.findall("{*}c"):
        column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
        yield column, cell


class SheetXml:
    def __init__(self, xml: bytes) -> None:
        self.root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, no_network=True))
        self.namespace, self.rows, number = self.root.tag.removesuffix("worksheet"), {}, 0
        for row in self.root.iterfind("{*}sheetData/{*}row"):
            number = int(float(row.get("r", number + 1)))
            self.rows[number] = row

    def find_last_column(self) -> int:
        """Return the index of the last column that has a value or a merged cell."""
        filled = [column for row in self.rows.values() for column, cell in _iter_cells(row) if len(cell)]
        merged = [
            range_boundaries(merge.get("ref"))[2] or 0 for merge in self.root.iterfind("{*}mergeCells/{*}mergeCell")
        ]
        return max(filled + merged, default=0)

    def clear(self, columns: Collection[int], first_row: int) -> None:
        for number, row in self.rows.items():
            for column, cell in _iter_cells(row):
                if column in columns and number >= first_row:
                    del cell[:]
                    cell.attrib.pop("t", None)

    def clear_value(self, row_number: int, column: int) -> bool:
        """Empty one cell and return True, unless it holds a formula, which other parts of the workbook refer to."""
        cell = dict(_iter_cells(self.rows[row_number])).get(column)
        if cell is not None and cell.find("{*}f") is not None:
            return False
        if cell is not None:
            del cell[:]
        return True

    def fill(self, row_number: int, values: dict[int, Any], styled_as_last: bool = False) -> None:
        """Write `values`, by column index, into empty cells of a row. A string is never stored as a formula."""
        row = self.rows[row_number]
        row.attrib.pop("spans", None)  # a hint at its width
        cells = dict(_iter_cells(row))
        style = next((cell.get("s") for cell in reversed(cells.values()) if len(cell)), None)
        for column, value in values.items():
            if value is None or value == "":
                continue
            if column not in cells:
                cells[column] = etree.Element(f"{self.namespace}c", r=f"{get_column_letter(column)}{row_number}")
                row.insert(sum(other < column for other in cells), cells[column])
            cell = cells[column]
            if styled_as_last and style:
                cell.set("s", style)
            if isinstance(value, str):
                cell.set("t", "inlineStr")
                inline_string = etree.SubElement(cell, f"{self.namespace}is")
                etree.SubElement(inline_string, f"{self.namespace}t", _PRESERVE).text = value
            else:
                cell.set("t", "b" if isinstance(value, bool) else "n")
                etree.SubElement(cell, f"{self.namespace}v").text = str(
                    int(value) if isinstance(value, bool) else value
                )

    def __bytes__(self) -> bytes:
        for dimension in self.root.iterfind("{*}dimension"):
            dimension.set("ref", f"A1:{get_column_letter(self.find_last_column())}{max(self.rows)}")
        return etree.tostring(self.root, encoding="UTF-8", xml_declaration=True, standalone=True)
