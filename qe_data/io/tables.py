"""The row container that scoring, checking and the writers share."""

import json
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain, compress, islice, repeat
from typing import Any

lazy import pyarrow as pa
lazy from datasets import Dataset

from qe_data.io.chunks import ChunkedColumn
from qe_data.io.columns import Batch, Row

_CONVERSION_ROWS = 10_000


class RowTable:
    """Rows stored by column, from a list of rows, an Arrow table or a `Dataset`.

    A column is a list, a range, an Arrow array, or a `ChunkedColumn` on disk. Only `table` and `get_column` hold a
    column from disk in memory. A list of rows imports neither pyarrow nor datasets until it is converted to Arrow.
    """

    def __init__(self, rows: Sequence[Row] | pa.Table | Dataset | RowTable) -> None:
        self.columns: dict[str, Any]
        self._row_count: int = len(rows)
        if isinstance(rows, RowTable):
            self.columns = rows.columns
        elif isinstance(rows, list | tuple):
            names = dict.fromkeys(chain.from_iterable(rows))
            self.columns = {name: [row.get(name) for row in rows] for name in names}
        else:
            table = rows if isinstance(rows, pa.Table) else _get_arrow_table(rows)
            self.columns = dict(zip(table.column_names, table.columns, strict=True))

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any], row_count: int) -> RowTable:
        """Return the table of `columns`, each of which has `row_count` values."""
        if uneven_names := [name for name, column in columns.items() if len(column) != row_count]:
            raise ValueError(f"the columns {uneven_names} do not have {row_count} values")
        rows = cls([])
        rows.columns, rows._row_count = dict(columns), row_count
        return rows

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[Row]:
        return iter_table_rows(self)

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def select_columns(self, names: Iterable[str]) -> RowTable:
        """Return the table of those `names` that are present."""
        return self.from_columns({name: self.columns[name] for name in names if name in self.columns}, len(self))

    def drop_columns(self, names: Container[str]) -> RowTable:
        return self.select_columns(name for name in self.columns if name not in names)

    def with_columns(self, columns: Mapping[str, Any]) -> RowTable:
        """Return the table with `columns` appended, or in place of those with the same name."""
        return self.from_columns({**self.columns, **columns}, len(self))

    def slice_rows(self, start: int, stop: int) -> RowTable:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return self.from_columns(columns, len(range(len(self))[start:stop]))

    def filter_rows(self, mask: Iterable[object]) -> RowTable:
        """Return the rows for which `mask` is true. Columns on disk stay there."""
        mask_bytes = bytes(map(bool, mask))
        if len(mask_bytes) != len(self):
            raise ValueError(f"mask has {len(mask_bytes)} values for {len(self)} rows")
        columns = {name: _filter_column(column, mask_bytes) for name, column in self.columns.items()}
        return self.from_columns(columns, mask_bytes.count(1))

    def iter_column(self, name: str) -> Iterator[Any]:
        """Iterate over the values of the column `name`. They are all None if there is no such column."""
        if name not in self.columns:
            return repeat(None, len(self))
        return chain.from_iterable(_iter_batches(self.columns[name], _CONVERSION_ROWS))

    def sample_rows(self, names: Iterable[str], max_count: int) -> Batch:
        """Return the columns `names` of at most `max_count` evenly spaced rows."""
        step = max(1, math.ceil(len(self) / max_count))
        return {name: list(islice(self.iter_column(name), 0, None, step)) for name in names}

    def iter(self, batch_size: int) -> Iterator[Batch]:
        """Yield batches of at most `batch_size` rows, as `Dataset.iter` does."""
        batches = {name: _iter_batches(column, batch_size) for name, column in self.columns.items()}
        for _ in range(0, len(self), batch_size):
            yield {name: next(values) for name, values in batches.items()}

    def infer_schema(self) -> pa.Schema:
        return pa.schema({name: _infer_type(column) for name, column in self.columns.items()})

    def convert_to_arrow(self, schema: pa.Schema) -> pa.Table:
        """Return the rows as an Arrow table of `schema`, which is this table's or that of one that it is a slice of."""
        return pa.table([_convert_column(self.columns[field.name], field.type) for field in schema], schema=schema)

    @property
    def table(self) -> pa.Table:
        """The rows as an Arrow table."""
        return self.convert_to_arrow(self.infer_schema())


Rows = Sequence[Row] | RowTable  # they can be iterated more than once


def _is_arrow(column: Any) -> bool:
    return hasattr(column, "to_pylist")


def _iter_batches(column: Any, batch_size: int) -> Iterator[list[Any]]:
    if _is_arrow(column):
        return (column[start : start + batch_size].to_pylist() for start in range(0, len(column), batch_size))
    return map(list, batched(column, batch_size, strict=False))


def _filter_column(column: Any, mask: bytes) -> Any:
    if isinstance(column, ChunkedColumn):
        return column.filter(mask)
    return column.filter(list(map(bool, mask))) if _is_arrow(column) else list(compress(column, mask))


def _infer_type(column: Any) -> pa.DataType:
    if _is_arrow(column):
        return column.type
    if isinstance(column, ChunkedColumn) and column.arrow_type is not None:
        return column.arrow_type
    return unify_types([build_array(values).type for values in _iter_batches(column, _CONVERSION_ROWS)])


def _convert_column(column: Any, arrow_type: pa.DataType) -> pa.ChunkedArray:
    if _is_arrow(column):
        return column
    arrays = [build_typed_array(values, arrow_type) for values in _iter_batches(column, _CONVERSION_ROWS)]
    return pa.chunked_array(arrays, arrow_type)


def unify_types(types: Sequence[pa.DataType]) -> pa.DataType:
    """Return the type that holds the values of all `types`, or text if there is none."""
    schemas = [pa.schema({"column": arrow_type}) for arrow_type in (pa.null(), *types)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


def build_typed_array(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
    """Return `values` as an array of `arrow_type`, which is a result of `unify_types`."""
    return build_text_array(values) if arrow_type == pa.string() else pa.array(values, arrow_type)


def build_text_array(values: list[Any]) -> pa.Array:
    """Return `values` as strings, with any value that is not a string serialised as JSON."""
    texts = [
        value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False, default=str)
        for value in values
    ]
    return pa.array(texts, pa.string())


def build_array(values: list[Any]) -> pa.Array:
    """Return `values` as an Arrow array; as text if their types are mixed, which JSON allows."""
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        return build_text_array(values)


def _get_arrow_table(dataset: Any) -> pa.Table:
    """Return the table behind `dataset`. A selection is first written out, so a memory-mapped one stays mapped."""
    return (dataset if dataset._indices is None else dataset.flatten_indices()).data.table


def get_column(rows: Dataset | RowTable, name: str) -> pa.ChunkedArray:
    """Return the column `name` of `rows` as an Arrow array."""
    return (rows.select_columns([name]).table if isinstance(rows, RowTable) else rows.with_format("arrow"))[name]


def split_batch(batch: Batch) -> list[Row]:
    """Convert a batch of columns to a list of rows."""
    return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]


def iter_table_rows(table: RowTable) -> Iterator[Row]:
    """Iterate over the rows of `table`, converting 1,000 at a time."""
    return chain.from_iterable(map(split_batch, table.iter(1000)))
