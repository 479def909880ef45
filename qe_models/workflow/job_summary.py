"""Storing a job's summary in its scored rows for `qe report`, and the summary lines about its workload."""

import pyarrow as pa

from qe_data.io import notes
from qe_data.io.chunks import ChunkedColumn, build_constant_chunks
from qe_data.io.states import is_settled
from qe_data.io.tables import Rows, RowTable
from qe_data.runtime.formatting import format_count
from qe_models.workflow import workload


def _select_state_rows(scored: RowTable) -> Rows:
    """Return the columns of `scored` that the workload needs, or no rows if the job has no CAT file."""
    return scored.select_columns(workload.REQUIRED_COLUMNS) if "segment_status" in scored.column_names else []


def attach_summary(scored: RowTable, summary: str) -> RowTable:
    """Return `scored` with `summary`, as one line, on the first row that is sure to get a comment in a CAT file."""
    are_open = (row["segment_status"] != "untranslated" and not is_settled(row) for row in _select_state_rows(scored))
    first_open_index = next((index for index, is_open in enumerate(are_open) if is_open), 0)
    chunks = [
        *build_constant_chunks(None, first_open_index),
        *build_constant_chunks(notes.LINE_BREAK.join(summary.splitlines()), 1),
        *build_constant_chunks(None, len(scored) - first_open_index - 1),
    ]
    return scored.with_columns({notes.SUMMARY: ChunkedColumn(chunks, pa.string())})


def describe_workload(scored: RowTable) -> list[str]:
    """Return summary lines on the number of files in `scored`, and on the words that are left to review."""
    file_count = len(set(map(str, scored.iter_column("file"))))
    rows = _select_state_rows(scored) if "qe_accept" in scored.column_names else []
    lines = [f"The job has {format_count(file_count, 'file')}."] if file_count > 1 else []
    return lines + ([" ".join(workload.format_headline(rows))] if rows else [])
