"""The documents that gave each entry, and the removal of a document.

An entry that several inputs gave is stored once. Its `doc` and `memory` name one contributor, and `other_docs` lists
the rest as JSON. An entry with no `doc` belongs to the document that is named like its memory.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qe_data.io.columns import Row
from qe_data.memory.entries import OTHER_DOCUMENTS, compact_table
from qe_data.runtime.formatting import format_count
from qe_data.text.words import compute_source_key

_CONTRIBUTOR_COLUMNS = ["doc", "memory", OTHER_DOCUMENTS]
_MAX_LISTED_DOCUMENTS = 20


class Contributor(NamedTuple):
    """A document that gave an entry or a labelled row, and the file that it was read from."""

    doc: str | None
    memory: str | None

    @property
    def name(self) -> str | None:
        return self.doc or self.memory


@lru_cache(maxsize=1024)
def _parse_contributors(text: str | None) -> tuple[Contributor, ...]:
    return tuple(Contributor(*values) for values in json.loads(text or "[]"))


def get_contributors(row: Row) -> list[Contributor]:
    """Return every contributor of the entry or labelled row `row`."""
    return [Contributor(row.get("doc"), row.get("memory")), *_parse_contributors(row.get(OTHER_DOCUMENTS))]


def encode_contributors(contributors: Iterable[Contributor]) -> Row:
    """Return the columns that store `contributors`, without repeated names."""
    by_name: dict[str | None, Contributor] = {}
    for contributor in contributors:
        by_name.setdefault(contributor.name, contributor)
    first, *others = by_name.values()
    return first._asdict() | {OTHER_DOCUMENTS: json.dumps(others, ensure_ascii=False) if others else None}


def _read_contributors(table: pa.Table, indices: Sequence[int]) -> dict[int, list[Contributor]]:
    rows = table.select(_CONTRIBUTOR_COLUMNS).take(np.array(indices, np.int64)).to_pylist()
    return dict(zip(indices, map(get_contributors, rows), strict=True))


def _replace_values(table: pa.Table, column: str, values_by_index: Mapping[int, Any]) -> pa.Table:
    mask = np.zeros(len(table), bool)
    mask[list(values_by_index)] = True
    is_dictionary = pa.types.is_dictionary(table[column].type)
    values = (table[column].cast(pa.string()) if is_dictionary else table[column]).combine_chunks()
    if mask.any():
        replacements = pa.array([values_by_index[index] for index in sorted(values_by_index)], values.type)
        values = pc.replace_with_mask(values, pa.array(mask), replacements)
    return table.set_column(
        table.column_names.index(column), column, values.dictionary_encode() if is_dictionary else values
    )


def merge_contributors(table: pa.Table, duplicates: Mapping[int, int]) -> tuple[pa.Table, bool]:
    """Give each entry that is kept the contributors of its `duplicates`. Return the table, and whether it changed."""
    contributors = _read_contributors(table, sorted({*duplicates, *duplicates.values()}))
    added: dict[int, list[Contributor]] = defaultdict(list)
    for dropped_index, kept_index in duplicates.items():
        added[kept_index] += contributors[dropped_index]
    changes = {}
    for index, new_contributors in added.items():
        if {contributor.name for contributor in new_contributors} - {known.name for known in contributors[index]}:
            changes[index] = encode_contributors(contributors[index] + new_contributors)[OTHER_DOCUMENTS]
    return (_replace_values(table, OTHER_DOCUMENTS, changes), True) if changes else (table, False)


def _get_primary_names(table: pa.Table) -> pa.ChunkedArray:
    has_doc = pc.not_equal(table["doc"], "").fill_null(False)
    return pc.if_else(has_doc, table["doc"], table["memory"].cast(pa.large_string()))


def list_documents(table: pa.Table) -> set[str]:
    """Return the names of all documents that gave an entry of `table`."""
    others = (other for text in table[OTHER_DOCUMENTS].unique().to_pylist() for other in _parse_contributors(text))
    return set(filter(None, [*_get_primary_names(table).unique().to_pylist(), *(other.name for other in others)]))


def remove_documents(table: pa.Table, names: Collection[str]) -> tuple[pa.Table, list[Row]]:
    """Remove the documents `names` from `table`. An entry that another document also gave stays, under that one.

    Returns:
        The remaining entries, and the `src` and `tgt` of every entry that these documents gave.
    """
    lists = table[OTHER_DOCUMENTS].unique().to_pylist()
    matching_lists = [text for text in lists if any(other.name in names for other in _parse_contributors(text))]
    is_affected = pc.or_(
        pc.is_in(_get_primary_names(table), pa.array(list(names), pa.large_string())),
        pc.is_in(table[OTHER_DOCUMENTS], pa.array(matching_lists, pa.string())),
    )
    indices = np.flatnonzero(np.asarray(is_affected))
    texts = table.select(["src", "tgt"]).take(indices).to_pylist()
    is_kept, changes = np.ones(len(table), bool), {}
    for index, contributors in _read_contributors(table, indices.tolist()).items():
        if remaining := [contributor for contributor in contributors if contributor.name not in names]:
            changes[index] = encode_contributors(remaining)
        else:
            is_kept[index] = False
    for column in _CONTRIBUTOR_COLUMNS:
        table = _replace_values(table, column, {index: values[column] for index, values in changes.items()})
    # Re-encoding drops the names of memories that have no entry left.
    return (_replace_values(compact_table(table, is_kept), "memory", {}) if is_kept.any() else table[:0]), texts


class RemovedText:
    """The sources and translations that removed documents gave, to search for in what remains."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.source_keys: set[int] = set()
        self.translations: set[str] = set()
        for row in rows:
            self.source_keys.add(compute_source_key(row["src"]))
            self.translations.update(filter(None, (row.get("tgt"), row.get("ref"))))

    def occurs_in(self, row: Row) -> bool:
        """Return whether the labelled `row` has one of the sources or translations."""
        return compute_source_key(row["src"]) in self.source_keys or row.get("ref") in self.translations

    def find_entries(self, table: pa.Table, keys: np.ndarray) -> list[Row]:
        """Return the entries of `table`, whose source keys are `keys`, that have one of the sources or translations."""
        has_translation = pc.is_in(table["tgt"], pa.array(list(self.translations), pa.large_string()))
        mask = np.isin(keys, np.array(list(self.source_keys), np.uint64)) | np.asarray(has_translation)
        return table.filter(mask).to_pylist()


def describe_remaining_copies(entries: Iterable[Row], labelled_rows: Iterable[Row] = ()) -> str:
    """Return a sentence that names the documents of `entries` and `labelled_rows`, which hold removed text."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for noun, rows in (("entry", entries), ("labelled row", labelled_rows)):
        for row in rows:
            for contributor in get_contributors(row):
                counts[contributor.name or "rows that name no document"][noun] += 1
    if not counts:
        return "No other document holds the same text."
    names = sorted(counts, key=lambda name: (-counts[name].total(), name))
    listed = [
        f"{name} ({', '.join(format_count(count, noun) for noun, count in counts[name].items())})"
        for name in names[:_MAX_LISTED_DOCUMENTS]
    ]
    rest = f", and {len(names) - len(listed):,} more" if len(names) > len(listed) else ""
    return f"The same text is still held by {', '.join(listed)}{rest}. To remove it too, name each with --remove_doc."
