"""A shard: the results of one partition, as an Arrow file that appears complete or not at all."""

import os
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

lazy import pyarrow as pa

from qe_data.io.chunks import Chunk, ChunkedColumn
from qe_data.io.columns import Batch
from qe_data.io.tables import RowTable

type _Schema = pa.Schema  # lazy: NamedTuple evaluates annotations, which would import pyarrow
Step = Callable[[Batch], Batch]  # returns the result columns of a batch of rows


class Partition(NamedTuple):
    """Consecutive rows of a job, and the shard for their results."""

    rows: RowTable
    batch_size: int
    shard_path: Path
    schema: _Schema  # of the results


def compute_results(step: Step, rows: RowTable, batch_size: int, schema: pa.Schema) -> pa.Table:
    """Return the columns of `schema` that `step` computes for each batch of `rows`."""
    tables = [pa.table(step(batch), schema=schema) for batch in rows.iter(batch_size)]
    results = pa.concat_tables(tables) if tables else schema.empty_table()
    if len(results) != len(rows):
        raise ValueError(f"step returned {len(results)} results for {len(rows)} rows")
    return results


def write_shard(step: Step, partition: Partition) -> None:
    """Write the results of `partition`. Two workers may do so at once, if the scheduler has taken one for dead."""
    results = compute_results(step, partition.rows, partition.batch_size, partition.schema)
    temporary_path = partition.shard_path.with_suffix(f".{secrets.token_hex(6)}.partial")
    with temporary_path.open("wb") as file:
        with pa.ipc.new_file(file, partition.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(results)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(partition.shard_path)


def _read_shard(path: Path, column_indices: list[int] | None = None) -> pa.Table:
    options = pa.ipc.IpcReadOptions(included_fields=column_indices, use_threads=False)
    with path.open("rb") as file:
        return pa.ipc.open_file(file, options=options).read_all()


def has_valid_shard(partition: Partition) -> bool:
    try:
        results = _read_shard(partition.shard_path)
        results.validate(full=True)
    except pa.ArrowException, OSError:
        return False
    return results.schema == partition.schema and len(results) == len(partition.rows)


def _read_shard_column(path: Path, column_index: int) -> list[Any]:
    return _read_shard(path, [column_index]).column(0).to_pylist()


def open_shards(partitions: Sequence[Partition], schema: pa.Schema) -> RowTable:
    """Return the results of `partitions`, in order. A shard is read when its values are."""
    columns = {
        field.name: ChunkedColumn(
            [Chunk(partial(_read_shard_column, part.shard_path, index), len(part.rows)) for part in partitions],
            field.type,
        )
        for index, field in enumerate(schema)
    }
    return RowTable.from_columns(columns, sum(len(partition.rows) for partition in partitions))
