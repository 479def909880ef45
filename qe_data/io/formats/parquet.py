"""Parquet."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, open_bytes
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError

_ROW_GROUP_SIZE = 50_000


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    with open_bytes(path) as file:
        try:
            batches = pq.ParquetFile(file).iter_batches(10_000)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a whole Parquet file ({error}); export it again") from error


def write(rows: RowTable, path: Path) -> None:
    rows = RowTable(rows)
    schema = rows.infer_schema()
    with open_bytes(path, "wb") as file, pq.ParquetWriter(file, schema) as writer:
        for start in range(0, len(rows), _ROW_GROUP_SIZE):
            writer.write_table(rows.slice_rows(start, start + _ROW_GROUP_SIZE).convert_to_arrow(schema))
