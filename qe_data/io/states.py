"""Segment states: whether a person or Precedent set one, and which states a job is handed back with."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Literal

from qe_data.io.columns import Row
from qe_data.io.notes import Marks, Notes, format_comments
from qe_data.io.suggestions import ORIGINAL_MT, revert_application
from qe_data.io.tables import RowTable
from qe_data.runtime.formatting import format_count

Mark = Literal["confirm", "lock"]
ALL_MARKS = frozenset(["confirm", "lock"])


def get_active_marks(previous_notes: Notes, unchanged: Collection[str]) -> frozenset[str]:
    """Return Precedent's marks whose states are in `unchanged`. An edit makes a confirmation the editor's."""
    return previous_notes.marks.kinds.intersection(unchanged) - ({"confirm"} if previous_notes.is_edited else set())


def build_state_columns(status: str | None, previous_notes: Notes, marks: Collection[str]) -> Row:
    """Return a segment's state columns and previous results. Precedent's own confirmation reads as `unconfirmed`."""
    columns = previous_notes.columns
    if "confirm" in marks or (status is None and columns.get("qe_accept") and not previous_notes.is_edited):
        status = "unconfirmed"
    return {"segment_status": status, **columns, **({"segment_marked": ",".join(sorted(marks))} if marks else {})}


def get_marks(row: Row) -> frozenset[str]:
    """Return the marks that Precedent set on `row` and that are still in place."""
    return ALL_MARKS.intersection((row.get("segment_marked") or "").split(","))


def is_settled(row: Row) -> bool:
    """Return whether a person has confirmed or locked the segment in `row`."""
    return row.get("segment_status") == "confirmed" or (
        bool(row.get("segment_locked")) and "lock" not in get_marks(row)
    )


def is_closed(row: Row) -> bool:
    """Return whether `row` is confirmed or locked in its file, by a person or by Precedent, or not yet begun."""
    is_marked = bool(row.get("segment_locked") or get_marks(row))
    return is_marked or row.get("segment_status") in ("confirmed", "untranslated")


def group_by_position(scored: RowTable) -> Iterator[tuple[int, list[Row]]]:
    """Yield the position of each unit with its rows. `scored` is in the order of its file."""
    for position, rows in groupby(scored, lambda row: int(row["position"])):  # a table may have made the column text
        yield position, list(rows)


class HandBack:
    """Chooses each segment's marks and comments, and counts the changes.

    With no `mark`, no mark is set. Precedent's earlier marks are still removed from rows that are no longer accepted.
    With `apply`, the rows that have `qe_original_mt` replace their translations in the file.
    """

    def __init__(self, mark: Mark | None = None, apply: bool = False) -> None:
        self.mark, self.apply, self.counts = mark, apply, Counter[str]()

    def is_applied(self, row: Row) -> bool:
        return self.apply and row.get(ORIGINAL_MT) is not None

    def revert_row(self, row: Row) -> Row:
        """Return the applied `row` with its original translation, and count it as one that its file cannot hold."""
        self.counts["unapplied"] += 1
        return revert_application(row)

    def choose_marks(
        self, rows: Sequence[Row], per_unit: Collection[str], is_whole: bool = True
    ) -> list[frozenset[str]]:
        """Return the marks of each of a unit's `rows`.

        Args:
            rows: The scored segments of one unit.
            per_unit: The marks that the format can set only for a whole unit.
            is_whole: Whether `rows` are all of the unit's segments.
        """
        if not self.mark:
            return self._remove_withdrawn_marks(rows, per_unit)
        requested = ALL_MARKS if self.mark == "lock" else frozenset(["confirm"])
        open_flags = [not is_settled(row) for row in rows]
        accepted_flags = [
            bool(row.get("qe_accept")) and row["segment_status"] != "untranslated" and not is_settled(row)
            for row in rows
        ]
        marks_by_row = []
        for row, is_open, is_accepted in zip(rows, open_flags, accepted_flags, strict=True):
            kinds = (requested if is_accepted else frozenset()) if is_open else get_marks(row)
            if is_open and not (is_whole and all(accepted_flags)):
                kinds = kinds.difference(per_unit) | get_marks(row).intersection(() if all(open_flags) else per_unit)
            marks_by_row.append(kinds)
            self.counts.update(kinds if is_open else ["settled"])
            self.counts["shared"] += is_accepted and kinds != requested
            self.counts["reopened"] += bool(get_marks(row)) and not kinds
        return marks_by_row

    def _remove_withdrawn_marks(self, rows: Sequence[Row], per_unit: Collection[str]) -> list[frozenset[str]]:
        withdrawn_flags = [row.get("qe_accept") is False and not is_settled(row) for row in rows]
        marks_by_row = [
            get_marks(row).difference(ALL_MARKS if is_withdrawn else per_unit if any(withdrawn_flags) else ())
            for row, is_withdrawn in zip(rows, withdrawn_flags, strict=True)
        ]
        self.counts["reopened"] += sum(kinds != get_marks(row) for row, kinds in zip(rows, marks_by_row, strict=True))
        return marks_by_row

    def build_comments(self, row: Row, marks: Marks, previous_notes: Notes) -> list[str]:
        """Return the comments for `row`. With a `mark`, a segment that a person settled gets no first comment."""
        is_skipped = self.mark and is_settled(row) and not previous_notes
        return [] if is_skipped else format_comments(row, marks, previous_notes.record.get("text"))

    def format_summary(self) -> list[str]:
        """Return a sentence for each kind of change."""

        def describe_segments(name: str) -> str:
            return format_count(self.counts[name], "segment")

        sentences = {
            "settled": f"Left alone {describe_segments('settled')} that a person had confirmed or locked.",
            "shared": f"Could not {self.mark} {describe_segments('shared')}, as the rest of the unit is not accepted.",
            "reopened": f"Reopened {describe_segments('reopened')} that an earlier run had marked.",
            "unapplied": f"Left {describe_segments('unapplied')} unchanged, as the file cannot hold the suggestion.",
        }
        locked = f", and locked {self.counts['lock']:,}" if self.mark == "lock" else ""
        confirmed = [f"Confirmed {describe_segments('confirm')}{locked}."] if self.mark else []
        return confirmed + [sentence for name, sentence in sentences.items() if self.counts[name]]
