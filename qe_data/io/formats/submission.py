"""The WMT shared task's submission file, `predictions.txt`. Any other `.txt` file is read as a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, create_text, iter_lines, resolve_encoding, strip_line_ending
from qe_data.io.formats import delimited
from qe_data.io.formats.table import iter_rows_under_header
from qe_data.io.tables import RowTable, iter_table_rows


@dataclass(frozen=True)
class System:
    """What a submission declares about the system that made it."""

    name: str
    size_in_bytes: int
    parameters: int
    ensemble_size: int = 1


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    options = resolve_encoding(path, options)
    file = iter_lines(path, options.encoding)
    first_lines = [strip_line_ending(line) for line in islice(file, 3)]
    if len(first_lines) < 3 or not all(
        line.strip().replace(",", "").replace(".", "").isdigit() for line in first_lines
    ):
        yield from delimited.read(path, options)
        return
    lines = (
        (number, line.split("\t" if "\t" in line else None))
        for number, line in enumerate(map(strip_line_ending, file), 4)
    )
    yield from iter_rows_under_header(lines, path, replace(options, columns="lp,system,sid,qe_score"))


def write_submission(rows: RowTable, path: Path, system: System) -> None:
    row_counts: Counter[str] = Counter()
    with create_text(path) as file:
        file.write(f"{system.size_in_bytes}\n{system.parameters}\n{system.ensemble_size}\n")
        for row in iter_table_rows(rows):
            file.write(f"{row['lp']}\t{system.name}\t{row_counts[row['lp']]}\t{row['qe_score']}\n")
            row_counts[row["lp"]] += 1
