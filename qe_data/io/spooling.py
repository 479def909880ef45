"""Rows as Arrow tables, in memory or memory-mapped. `datasets` is not imported, as that takes a second."""

import uuid
from collections.abc import Iterable
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import xxhash

from qe_data.io.columns import Row
from qe_data.io.tables import RowTable, build_array, build_typed_array, unify_types

BATCH_SIZE = 2048
_ROWS_PER_PART = 20_000


class Part(NamedTuple):
    table: pa.Table
    path: Path | None  # the file that it is memory-mapped from


def spool_rows(rows: Iterable[Row], cache_dir: Path | None) -> tuple[list[Part], str]:
    """Return `rows` as parts with one schema, mapped from `cache_dir` if given, and a hash of their content."""
    digest = xxhash.xxh3_64()
    parts = []
    for chunk in batched(rows, _ROWS_PER_PART, strict=False):
        names = dict.fromkeys(chain.from_iterable(chunk))
        table = pa.table({name: build_array([row.get(name) for row in chunk]) for name in names})
        digest.update(table.schema.serialize())
        for batch in table.to_batches():
            digest.update(batch.serialize())
        parts.append(store_tables([table], table.schema, cache_dir))
    schema = _unify_schemas([part.table.schema for part in parts])
    cast_parts = [
        part if part.table.schema == schema else store_tables([_cast_table(part.table, schema)], schema, cache_dir)
        for part in parts
    ]
    return cast_parts, digest.hexdigest()


def store_tables(tables: Iterable[pa.Table], schema: pa.Schema, cache_dir: Path | None) -> Part:
    """Return `tables` as one part: in memory, or written to `cache_dir` and memory-mapped."""
    if cache_dir is None:
        return Part(pa.concat_tables(tables), None)
    cache_dir.mkdir(parents=True, exist_ok=True)
    path = cache_dir / f"rows-{uuid.uuid4().hex}.arrow"
    with pa.ipc.new_stream(str(path), schema) as writer:
        for table in tables:
            writer.write_table(table)
    return Part(pa.ipc.open_stream(pa.memory_map(str(path))).read_all(), path)


def _unify_schemas(schemas: list[pa.Schema]) -> pa.Schema:
    names = dict.fromkeys(chain.from_iterable(schema.names for schema in schemas))
    return pa.schema(
        {name: unify_types([schema.field(name).type for schema in schemas if name in schema.names]) for name in names}
    )


def _cast_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    rows = RowTable(table)
    return pa.table([build_typed_array(list(rows.iter_column(field.name)), field.type) for field in schema], schema)
