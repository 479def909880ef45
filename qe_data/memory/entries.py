"""A memory's entries as an Arrow table, and their ranking.

Each entry names the `memory` that it came from, and has a `priority`. Of two translations of a source, the one with the
higher priority outranks the other: it is newer, or from a memory that was named earlier.
"""

import logging
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
lazy from datasets import Dataset

from qe_data.io.columns import Row
from qe_data.memory import spill
from qe_data.memory.spill import TextColumn, TextColumnWriter
from qe_data.runtime.errors import InputError
from qe_data.text import languages

log = logging.getLogger(__name__)

ANY_PAIR = "any"
TEXT_COLUMNS = ("src", "tgt", "doc", "lp")
OTHER_DOCUMENTS = "other_docs"  # the further documents that gave an entry; see `documents.py`
_DATE_COLUMNS = ("changedate", "date")
_YEAR_FIRST_DATE = re.compile(r"(19|20)\d\d-?\d\d-?\d\d")
_BATCH_SIZE = 20_000


def as_table(entries: Dataset | pa.Table, name: str) -> pa.Table:
    """Return `entries` with the full entry schema. Entries that name no memory are attributed to `name`."""
    table = entries if isinstance(entries, pa.Table) else entries.with_format("arrow")[:]
    present, zeros = table.column_names, np.zeros(len(table), np.int32)
    columns = {
        column: (table[column] if column in present else pa.nulls(len(table))).cast(pa.large_string())
        for column in TEXT_COLUMNS
    }
    columns |= {
        "memory": pa.DictionaryArray.from_arrays(zeros, [name]),
        "priority": zeros,
        OTHER_DOCUMENTS: pa.nulls(len(table), pa.string()),
    }
    # A user's own columns of these names mean something else; only an index has a dictionary-encoded `memory`.
    if "memory" in present and "priority" in present and pa.types.is_dictionary(table["memory"].type):
        columns |= {column: table[column] for column in ("memory", "priority", OTHER_DOCUMENTS) if column in present}
    return pa.table(columns)


def from_rows(rows: Iterable[Row], name: str) -> pa.Table:
    """Return `rows` as the entries of the memory `name`. Where rows have dates, later ones get a higher priority."""

    def build_array(values: Iterable[object]) -> pa.Array:
        return pa.array([value if value is None else str(value) for value in values], pa.large_string())

    def iter_batches(rows: Iterable[Row]) -> Iterator[pa.RecordBatch]:
        for chunk in batched(rows, _BATCH_SIZE, strict=False):
            dates.extend(map(_parse_date, chunk))
            yield pa.record_batch({column: build_array(row.get(column) for row in chunk) for column in TEXT_COLUMNS})

    dates = array("q")
    table = as_table(pa.table(_concatenate_texts(iter_batches(rows))), name)
    return _set_priorities(table, np.unique(np.array(dates), return_inverse=True)[1])


def _concatenate_texts(batches: Iterable[pa.RecordBatch]) -> dict[str, pa.Array]:
    writers = {column: TextColumnWriter() for column in TEXT_COLUMNS}
    for batch in filter(len, batches):
        for column, writer in writers.items():
            writer.append(batch[column])
    return {column: writer.finish() for column, writer in writers.items()}


def compact_table(table: pa.Table, mask: np.ndarray | None = None) -> pa.Table:
    """Return the entries where `mask` is true, or all, with one chunk per column, without which `take` is slow."""
    is_kept = np.ones(len(table), bool) if mask is None else mask
    if is_kept.all() and all(column.num_chunks == 1 for column in table.columns):
        return table

    def iter_batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(table), _BATCH_SIZE):
            texts = table.select(TEXT_COLUMNS).slice(start, _BATCH_SIZE)
            yield from texts.filter(is_kept[start : start + _BATCH_SIZE]).to_batches()

    attributes = table.drop_columns(list(TEXT_COLUMNS)).filter(is_kept).combine_chunks()
    columns = _concatenate_texts(iter_batches()) | dict(zip(attributes.column_names, attributes.columns, strict=True))
    spill.release_pages()
    return pa.table(columns)


def select_rows(table: pa.Table, indices: np.ndarray) -> pa.Table:
    """Return the entries at `indices`, in the order of `table`, with one chunk per column."""
    mask = np.zeros(len(table), bool)
    mask[indices] = True
    return compact_table(table, mask)


def _parse_date(row: Row) -> int:
    """Return the date of `row` as the integer YYYYMMDDhhmmss, or 0 if it has none."""
    for column in _DATE_COLUMNS:
        if column in row and _YEAR_FIRST_DATE.match(text := str(row[column])):
            return int(re.sub(r"[^0-9]", "", text)[:14].ljust(14, "0"))
    return 0


def get_priorities(table: pa.Table) -> np.ndarray:
    return np.array(table["priority"], np.int32)


def _set_priorities(table: pa.Table, priorities: np.ndarray) -> pa.Table:
    return table.set_column(table.column_names.index("priority"), "priority", pa.array(priorities.astype(np.int32)))


def stack_priorities(tables: Sequence[pa.Table]) -> list[pa.Table]:
    """Return `tables` with priorities offset so that every entry outranks those of the tables before it."""
    stacked_tables, offset = [], 0
    for table in tables:
        stacked_tables.append(_set_priorities(table, priorities := get_priorities(table) + offset))
        offset = priorities.max(initial=offset - 1) + 1
    return stacked_tables


def find_duplicates(tables: Sequence[pa.Table], keys: np.ndarray, name: str, is_growth: bool) -> dict[int, int]:
    """Return the entries to drop so that none is in two of `tables`, each mapped to the copy that is kept.

    Indices count through the concatenated tables. The copy in the later table is kept.

    Args:
        tables: The entries, from the lowest priority to the highest.
        keys: The source key of every entry.
        name: The memory's name, for error messages.
        is_growth: If true, a table that only repeats a source's current translations does not displace them.
    """
    table, sizes = pa.concat_tables(tables), list(map(len, tables))
    table_indices = np.repeat(np.arange(len(tables)), sizes)
    is_in_smaller_table = table_indices != np.argmax(sizes)
    candidates = np.flatnonzero(is_in_smaller_table | np.isin(keys, keys[is_in_smaller_table]))
    _, source_indices, copy_counts = np.unique(keys[candidates], return_inverse=True, return_counts=True)
    candidates = candidates[copy_counts[source_indices] > 1]
    rows_by_source = defaultdict(list)
    for lp, members in group_by_pair(table["lp"], name).items():
        for row in np.intersect1d(candidates, members, assume_unique=True).tolist():
            rows_by_source[lp, keys[row]].append(row)
    table_starts, priorities = np.cumsum([0, *sizes]), get_priorities(table)

    def get_texts(row: int) -> tuple[str, str]:
        owner, index = tables[table_indices[row]], row - table_starts[table_indices[row]]
        return owner["src"][index].as_py(), owner["tgt"][index].as_py()

    duplicates: dict[int, int] = {}
    for rows in rows_by_source.values():
        if table_indices[rows[0]] == table_indices[rows[-1]]:
            continue
        texts = {row: get_texts(row) for row in rows}
        kept_rows: list[int] = []
        for _, group in groupby(rows, table_indices.__getitem__):
            new_rows = list(group)
            new_texts = {texts[row] for row in new_rows}
            top_priority = max((priorities[row] for row in kept_rows), default=0)
            if not (is_growth and new_texts == {texts[row] for row in kept_rows if priorities[row] == top_priority}):
                kept_rows = [row for row in kept_rows if texts[row] not in new_texts] + new_rows
        kept_row_by_text = {texts[row]: row for row in kept_rows}
        duplicates |= {row: kept_row_by_text[texts[row]] for row in sorted(set(rows).difference(kept_rows))}
    return duplicates


def drop_empty_entries(table: pa.Table, name: str) -> pa.Table:
    """Return the entries of `table` that have text on both sides, with one chunk per column."""
    has_text = [pc.match_substring_regex(table[side], r"[^\s\p{Z}]") for side in ("src", "tgt")]
    spill.release_pages()
    kept = compact_table(table, np.asarray(pc.and_kleene(*has_text).fill_null(False)))
    if 0 < len(kept) < len(table):
        log.info("%s: left out %d entries with an empty side", name, len(table) - len(kept))
    return kept


def compute_fingerprint(table: pa.Table, seed: str) -> str:
    """Return a hash of `seed` and of the entries' texts and priorities. Stored models depend on its value."""
    digest = xxhash.xxh3_64(seed.encode())
    for batch in table.select(TEXT_COLUMNS).to_batches(10_000):
        for column in batch.columns:
            digest.update("\0".join(column.fill_null("").to_pylist()).encode())
    if (priorities := get_priorities(table)).any():
        digest.update(priorities.tobytes())
    spill.release_pages()
    return digest.hexdigest()


def hash_entries(table: pa.Table) -> np.ndarray:
    """Return a 64-bit hash of each entry's exact source and translation."""
    pairs = zip(TextColumn(table["src"]), TextColumn(table["tgt"]), strict=True)
    return np.fromiter((xxhash.xxh3_64_intdigest(f"{src}\0{tgt}".encode()) for src, tgt in pairs), np.uint64)


def get_target_language(lp: str) -> str:
    return (languages.parse_pair(lp) or lp).partition("-")[2]


def group_by_pair(lps: pa.ChunkedArray, name: str) -> dict[str, np.ndarray]:
    """Return the entry indices of each language pair. Target variants are separated only if there are several."""
    values = lps.unique().to_pylist()
    group_by_lp: dict[str | None, str] = {}
    for lp in filter(None, values):
        primary = languages.get_primary_pair(lp)
        targets = {
            get_target_language(other) for other in values if other and languages.get_primary_pair(other) == primary
        }
        has_several_variants = sum("_" in target for target in targets) > 1
        group_by_lp[lp] = f"{primary.partition('-')[0]}-{get_target_language(lp)}" if has_several_variants else primary
    groups = sorted(set(group_by_lp.values())) or [ANY_PAIR]
    if len(groups) > 1 and not all(values):
        raise InputError(f"{name}: holds {', '.join(groups)} and entries of no named pair; name those as in en-de=FILE")
    group_indices = np.array([groups.index(group_by_lp.get(lp, groups[0])) for lp in values])
    group_indices = group_indices[np.asarray(pc.index_in(lps, pa.array(values, lps.type)))]
    return {lp: np.flatnonzero(group_indices == index) for index, lp in enumerate(groups)}
