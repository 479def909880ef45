"""Bounded samples of a corpus, and of the memories that it is compared with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from qe_data.io.columns import Batch, ReadOptions
from qe_data.io.rows import Input, find_corpus_files, iter_job_rows
from qe_data.io.tables import RowTable
from qe_data.memory import entries
from qe_data.memory.reading import read_entries
from qe_data.runtime.iteration import track_progress
lazy from qe_data.memory.memory import Memory, is_index_directory

_MIN_RUN_COUNT, _MAX_RUN_COUNT, _ROWS_PER_RUN = 30, 300, 4000  # a larger corpus is sampled at more points
_MAX_MEAN_ROW_LENGTH = 600  # in characters; a sample of longer rows has fewer of them


def load_entries(memories: Input | Sequence[Input] | Memory, options: ReadOptions | None = None) -> RowTable:
    """Return `src`, `tgt` and `lp` of files, index directories or the two sides of a corpus. No index is built."""
    options = options or ReadOptions()
    if not isinstance(memories, Input | Sequence):
        tables = [memories.texts]
    elif find_corpus_files(names := [str(memories)] if isinstance(memories, Input) else [*map(str, memories)], options):
        rows = track_progress(iter_job_rows(names, ("src", "tgt"), options), "Reading")
        tables = [entries.from_rows(rows, names[0])]
    else:
        tables = [
            Memory.open(Path(name)).texts
            if Path(name).is_dir() and is_index_directory(Path(name))
            else read_entries(name, options, every_language=True)
            for name in names
        ]
    return RowTable(pa.concat_tables([table.select(["src", "tgt", "lp"]) for table in tables]))


def sample_runs(rows: RowTable, max_count: int) -> Batch:
    """Return all columns of up to about `max_count` of `rows`, which have `src` and `tgt`, in evenly spaced runs."""
    run_count = min(max(len(rows) // _ROWS_PER_RUN, _MIN_RUN_COUNT), _MAX_RUN_COUNT, len(rows))
    run_length = -(-max_count // max(run_count, 1))
    sample: Batch = {name: [] for name in rows.column_names}
    for index in range(run_count):
        start, next_start = (len(rows) * number // run_count for number in (index, index + 1))
        (run,) = rows.slice_rows(start, min(start + run_length, next_start)).iter(run_length)
        lengths = accumulate(len(src) + len(tgt) for src, tgt in zip(run["src"], run["tgt"], strict=True))
        row_count = max(1, sum(length * run_count <= max_count * _MAX_MEAN_ROW_LENGTH for length in lengths))
        for name, values in run.items():
            sample[name] += values[:row_count]
    return sample


def group_by_language_pair(batch: Batch) -> dict[str | None, list[int]]:
    """Return the indices of the rows of each value of `lp`."""
    indices_by_pair = defaultdict(list)
    for index, lp in enumerate(batch.get("lp") or [None] * len(batch["src"])):
        indices_by_pair[lp].append(index)
    return indices_by_pair


def split_by_language_pair(entries: RowTable) -> Iterator[tuple[str | None, RowTable]]:
    for lp in dict.fromkeys(entries.iter_column("lp")):
        yield lp, entries.filter_rows(value == lp for value in entries.iter_column("lp"))


def select_rows(batch: Batch, indices: Iterable[int]) -> Batch:
    indices = list(indices)
    return {name: [values[index] for index in indices] for name, values in batch.items()}
