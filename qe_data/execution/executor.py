"""The executor interface, and the executor that works in this process."""

import math
import secrets
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from qe_data.execution.shards import Partition, Step, compute_results, open_shards, write_shard
from qe_data.execution.spool import write_spool
from qe_data.io.columns import Row
from qe_data.io.tables import RowTable
from qe_data.runtime.forking import count_fork_workers, map_in_forks
from qe_data.runtime.iteration import track_progress

_MAX_BATCH_SIZE = 2048
_MIN_PARTITION_COUNT, _MAX_PARTITION_BATCHES = 256, 8  # a job with fewer batches has a partition for each
_PROGRESS_LOG_SECONDS = 60
_WARM_UP_ROWS = 32


def compute_batch_size(row_count: int) -> int:
    """Return the size that splits a job into even batches, so that the last has enough rows to compare."""
    return math.ceil(row_count / math.ceil(row_count / _MAX_BATCH_SIZE)) if row_count else 1


def split_partitions(rows: RowTable, schema: pa.Schema, shard_directory: Path) -> list[Partition]:
    """Return the partitions of `rows`. They depend on the row count alone, so any number of workers can resume."""
    batch_size = compute_batch_size(len(rows))
    size = batch_size * min(max(len(rows) // batch_size // _MIN_PARTITION_COUNT, 1), _MAX_PARTITION_BATCHES)
    return [
        Partition(rows.slice_rows(start, start + size), batch_size, shard_directory / f"{index:06}.arrow", schema)
        for index, start in enumerate(range(0, len(rows), size))
    ]


def wait_for_partitions(finished: Iterable[Partition], title: str, row_count: int) -> None:
    """Consume `finished`, which has `row_count` rows, with a progress bar on a terminal and log lines elsewhere."""

    def iter_finished_rows() -> Iterator[int]:
        finished_count, log_time = 0, time.monotonic()
        for partition in finished:
            yield from range(len(partition.rows))
            finished_count += len(partition.rows)
            if time.monotonic() - log_time > _PROGRESS_LOG_SECONDS and not sys.stderr.isatty():
                print(f"{title}: {finished_count:,} of {row_count:,} rows", file=sys.stderr)
                log_time = time.monotonic()

    for _ in track_progress(iter_finished_rows(), title, row_count):
        pass


class Executor:
    """Maps steps over a job in this process. Rows and results are kept in `scratch_directory`, or else in memory."""

    def __init__(self, scratch_directory: Path | None = None) -> None:
        self.scratch_directory = scratch_directory
        # Hashes or values that decide the results. A cluster resumes only from shards with the same ones.
        self.dependencies: list[str] = []

    def allocate_path(self, name: str) -> Path:
        """Return a new path in the scratch directory."""
        assert self.scratch_directory
        return self.scratch_directory / f"{name}-{secrets.token_hex(6)}"

    def spool_rows(self, rows: Iterable[Row]) -> RowTable:
        """Return the table of `rows`, with their values unchanged. It is valid while the scratch directory exists."""
        if not self.scratch_directory:
            return RowTable(list(rows))
        table, content_hash = write_spool(rows, self.allocate_path("spool"))
        self.dependencies.append(content_hash)
        return table

    def map_batches(
        self, step: Step, rows: RowTable, types: Mapping[str, Any], title: str, may_fork: bool = False
    ) -> RowTable:
        """Return the columns that `step` computes for `rows`, in order.

        Args:
            step: A pure function of a batch. For a cluster it must be picklable, and each worker unpickles it once.
            rows: Columns from `spool_rows` or `map_batches`, or ranges. Batches have `compute_batch_size` rows.
            types: The Arrow type of each result column.
            title: The title of the progress bar.
            may_fork: Whether `step` is safe to run in forks of this process, one for each core.
        """
        schema = pa.schema(types)
        map_parts = partial(map_in_forks, may_fork=may_fork)
        if may_fork and count_fork_workers(math.ceil(len(rows) / _MAX_BATCH_SIZE)) > 1:
            step(next(rows.slice_rows(0, _WARM_UP_ROWS).iter(_WARM_UP_ROWS)))  # so that the forks inherit what it loads
        if not self.scratch_directory:
            size = compute_batch_size(len(rows))
            parts = [rows.slice_rows(start, start + size) for start in range(0, len(rows) or 1, size)]
            return RowTable(
                pa.concat_tables(map_parts(partial(compute_results, step, batch_size=size, schema=schema), parts))
            )
        (shard_directory := self.allocate_path("shards")).mkdir()
        partitions = split_partitions(rows, schema, shard_directory)
        with closing(map_parts(partial(write_shard, step), partitions)) as written:
            wait_for_partitions((partition for _, partition in zip(written, partitions, strict=True)), title, len(rows))
        return open_shards(partitions, schema)
