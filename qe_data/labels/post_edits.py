"""Pairing final translations with the MT that they were edited from."""

import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from qe_data.io.columns import ID_COLUMNS, Row, normalize_column_name
from qe_data.io.files import Skipped
from qe_data.io.results import RESULT_TYPES
from qe_data.labels.machine_text import MachineText
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress
from qe_data.text.words import compute_source_key

NO_STATE, NO_MT = "with no state", "with no MT"
_NON_MT_ORIGINS = {"memory": "from the memory", "propagated": "propagated", "human": "not begun as MT"}
_JOB_ONLY_COLUMNS = (
    "position",
    "segment_status",
    "segment_locked",
    "segment_origin",
    "segment_edited",
    "segment_marked",
    "mt_suggestion",
    "src_codes",
    "mt_codes",
    *RESULT_TYPES,
)
_MT_ROW_COLUMNS = ("mt", "segment_status", "segment_locked", "segment_origin")  # with the ids, all that is read of one


class _RepeatedSource:
    """The MT rows of one source. Each is paired once, except the last, which is reused."""

    def __init__(self, rows: list[Row], id_columns: list[str]) -> None:
        self.unpaired_rows, self.id_columns = OrderedDict(enumerate(rows)), id_columns
        self.indices_by_id: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for index, row in enumerate(rows):
            self.indices_by_id[self._get_id(row)].append(index)

    def _get_id(self, row: Row) -> tuple[str, ...]:
        return tuple(str(row.get(name)) for name in self.id_columns)

    def take_row(self, final_row: Row) -> Row:
        """Return the first unpaired row with the id of `final_row`, or else the first unpaired row."""
        indices = self.indices_by_id[self._get_id(final_row)]
        while indices and indices[0] not in self.unpaired_rows:
            indices.popleft()
        index = indices[0] if indices else next(iter(self.unpaired_rows))
        return self.unpaired_rows.pop(index) if len(self.unpaired_rows) > 1 else self.unpaired_rows[index]


@lru_cache
def _list_kept_columns(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in _MT_ROW_COLUMNS or normalize_column_name(name) in ID_COLUMNS]


class _MtLookup:
    """An earlier version of the job, or a table of MT.

    A segment is paired by its location or, where a tool has changed that, by its source within its document. A repeated
    source is paired by id, or else in order. A renamed document is paired only where all documents agree on the MT.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows_by_source: dict[tuple[str | None, int], list[Row]] = defaultdict(list)
        self.row_by_location: dict[tuple[object, ...], Row] = {}
        self.documents: set[str] = set()
        for full_row in rows:
            key = compute_source_key(full_row["src"])
            row = {name: full_row[name] for name in _list_kept_columns(tuple(full_row))}
            self.rows_by_source[None, key].append(row)
            if "segment_status" in row:
                document = full_row["doc"] and sys.intern(full_row["doc"])
                self.rows_by_source[document or "", key].append(row)
                self.row_by_location.setdefault((document, row.get("unit"), row.get("segment"), key), row)
                self.documents.add(document)
        # A file is often renamed between versions, so a single document need not keep its name.
        self.only_document = min(self.documents) if len(self.documents) == 1 else None
        self.ambiguous_keys = {
            key for (_, key), rows in self.rows_by_source.items() if any(row["mt"] != rows[0]["mt"] for row in rows)
        }
        self.repeated_sources: dict[tuple[str | None, int], _RepeatedSource] = {}

    def find_row(self, final_row: Row) -> Row | None:
        key, document = compute_source_key(final_row["src"]), None
        if "segment_status" in final_row:
            document = self.only_document or final_row["doc"]
            if row := self.row_by_location.get((document, final_row.get("unit"), final_row.get("segment"), key)):
                return row
        group = (document if document in self.documents else None, key)
        if len(rows := self.rows_by_source.get(group, [])) < 2:
            return next(iter(rows), None)
        if document and self.documents and document not in self.documents:
            return None if key in self.ambiguous_keys else rows[0]
        if group not in self.repeated_sources:
            id_columns = [name for name in final_row if normalize_column_name(name) in ID_COLUMNS and name in rows[0]]
            self.repeated_sources[group] = _RepeatedSource(rows, id_columns)
        return self.repeated_sources[group].take_row(final_row)


class DeliveredSegment(NamedTuple):
    """A segment of a finished job."""

    row: Row  # with the final translation as `tgt`
    mt_row: Row  # the MT and state of the same segment before it was edited; empty if unknown
    mt: str | None
    machine_text_reason: str | None  # set if `tgt` is machine text that nobody has reviewed

    def get_entry_exclusion(self, assume_confirmed: bool) -> str | None:
        """Return why this translation must not enter a memory, or None if a person has confirmed it."""
        status = self.row.get("segment_status", "confirmed") or ("confirmed" if assume_confirmed else NO_STATE)
        if self.machine_text_reason:
            return self.machine_text_reason
        if self.row.get("segment_locked") or self.mt_row.get("segment_locked"):
            return "locked"
        return None if status == "confirmed" else status

    def get_label_exclusion(self) -> str | None:
        """Return why this segment gets no label. Memory matches and propagated text would look like perfect MT."""
        for origin in (self.row.get("segment_origin"), self.mt_row.get("segment_origin")):
            if origin in _NON_MT_ORIGINS:
                return _NON_MT_ORIGINS[origin]
        return NO_MT if self.mt is None else None

    @property
    def post_edit(self) -> Row:
        """The row with `mt` and `ref`."""
        columns = {name: value for name, value in self.row.items() if name not in (*_JOB_ONLY_COLUMNS, "tgt")}
        origin = {"label_origin": "post-edits"} if "segment_status" in self.row else {}
        return columns | {"mt": self.mt, "ref": self.row["tgt"], **origin}


def iter_delivered_segments(
    final_rows: Iterable[Row], mt_rows: Iterable[Row] | None, machine_text: MachineText
) -> Iterator[DeliveredSegment]:
    """Pair `final_rows` with `mt_rows`, whose accepted translations are added to `machine_text`.

    Without `mt_rows`, the MT is the suggestion that the job kept, or a table's `mt` column.
    """

    def record_accepted_row(row: Row) -> Row:
        machine_text.add_accepted([row])
        return row

    lookup = None if mt_rows is None else _MtLookup(map(record_accepted_row, track_progress(mt_rows, "Reading the MT")))
    for row in track_progress(final_rows, "Reading the post-edits"):
        mt_row = (lookup.find_row(row) if lookup else None) or {}
        has_mt_row = lookup and mt_row.get("segment_status") != "untranslated"
        mt = mt_row.get("mt") if has_mt_row else row.get("mt_suggestion", row.get("mt"))
        yield DeliveredSegment(row, mt_row, mt, machine_text.get_exclusion_reason(row | {"mt": mt} if mt else row))


def iter_post_edits(segments: Iterable[DeliveredSegment], input_name: str, assume_confirmed: bool) -> Iterator[Row]:
    """Yield the `segments` that can be labelled, as rows with `mt` and `ref`. Raise `InputError` if there is none."""
    skipped, row_count, has_mt = Skipped(), 0, False
    for segment in segments:
        has_mt |= segment.mt is not None
        if reason := segment.get_entry_exclusion(assume_confirmed) or segment.get_label_exclusion():
            skipped[reason] += 1
        else:
            row_count += 1
            yield segment.post_edit
    if not row_count:
        remedy = "export the job as it was right after machine translation, and give that with --mt"
        if NO_STATE in skipped and has_mt:
            remedy = "if every segment is final, pass --assume_confirmed"
        raise InputError(f"{input_name}: no confirmed segment that began as MT ({skipped}); {remedy}")
    skipped.report(input_name)
