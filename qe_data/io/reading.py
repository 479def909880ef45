"""Rows as a `datasets.Dataset`, and batched steps over one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetInfo, Features, concatenate_datasets
from datasets.fingerprint import Hasher
from datasets.table import ConcatenationTable, InMemoryTable, MemoryMappedTable

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.formats.resources.pairing import group_inputs
from qe_data.io.rows import Input, iter_rows
from qe_data.io.spooling import BATCH_SIZE, spool_rows


def read(
    inputs: Input | Sequence[Input],
    need: Sequence[str] = ("src", "mt"),
    options: ReadOptions | None = None,
    cache_dir: Path | None = None,
) -> Dataset:
    """Read one input or several, one after the other, under the standard column names.

    Every row is checked before this returns. With `cache_dir` the rows are memory-mapped from there.
    """
    names = [inputs] if isinstance(inputs, Input) else inputs
    return build_dataset(
        chain.from_iterable(iter_rows(name, need, options) for name in group_inputs(names, options)), cache_dir
    )


def read_memory(
    inputs: Input | Sequence[Input], options: ReadOptions | None = None, cache_dir: Path | None = None
) -> Dataset:
    """Read the translation memory `inputs` as `src` and `tgt`. A file of post-edits is accepted too."""
    return read(inputs, ("src", "tgt"), options, cache_dir)


def build_dataset(rows: Iterable[Row], cache_dir: Path | None = None) -> Dataset:
    """Return a dataset of `rows`, which may differ in columns and types. Its fingerprint is a hash of its content."""
    parts, fingerprint = spool_rows(rows, cache_dir)
    tables = [MemoryMappedTable(table, str(path)) if path else InMemoryTable(table) for table, path in parts]
    combined = tables[0] if len(tables) == 1 else ConcatenationTable.from_tables(tables)
    return Dataset(combined, DatasetInfo(features=Features.from_arrow_schema(combined.schema)), fingerprint=fingerprint)


def map_batches(
    rows: Dataset,
    step: Callable[..., Any],
    adds: Mapping[str, pa.DataType],
    title: str,
    identity: Any = None,
    **options: Any,
) -> Dataset:
    """Map `step` over batches of `rows`. `adds` types the new columns; `identity` is hashed instead of `step`."""
    fingerprint = Hasher.hash([rows._fingerprint, title, step if identity is None else identity])
    added = Features.from_arrow_schema(pa.schema(adds))
    options |= {"features": Features({**rows.features, **added}), "new_fingerprint": fingerprint}
    return rows.map(step, batched=True, batch_size=BATCH_SIZE, desc=title, **options)


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Concatenate `parts`; a column that a part lacks is null there."""
    parts = [part for part in parts if len(part)] or parts[:1]
    return parts[0] if len(parts) == 1 else concatenate_datasets(list(parts))


def hash_content(rows: Dataset) -> str:
    """Return a hash of the values of `rows` that does not depend on the file format."""
    digest = xxhash.xxh3_64()
    for batch in rows.select_columns(sorted(rows.column_names)).iter(10_000):
        digest.update(repr(batch).encode())
    return digest.hexdigest()
