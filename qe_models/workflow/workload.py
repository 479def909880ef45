"""The review status of a scored job's segments, which the summary, report, quote and audit share."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from qe_data.io import notes
from qe_data.io.columns import ReadOptions, Row
from qe_data.io.rows import iter_job_rows
from qe_data.io.states import is_settled
from qe_data.io.tables import Rows
from qe_data.labels.scale import HIGHER_IS_BETTER
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress
from qe_data.text.words import count_words

ReviewStatus = Literal["review", "accepted", "settled", "untranslated"]
REQUIRED_COLUMNS = ("src", "qe_accept", "segment_status", "segment_locked", "segment_marked")
MATCH_BANDS = {95: "95-99%", 85: "85-94%", 75: "75-84%", 50: "50-74%", 0: "under 50%"}


def get_review_statuses(rows: Rows) -> list[ReviewStatus]:
    """Return each row's status. States are ignored if all are confirmed, as some engines mark all their output."""
    are_states_informative = any(row.get("segment_status") not in ("confirmed", "untranslated") for row in rows)

    def get_status(row: Row) -> ReviewStatus:
        if is_settled(row) and (are_states_informative or row.get("segment_locked")):
            return "settled"
        if row.get("segment_status") == "untranslated":
            return "untranslated"
        return "accepted" if row.get("qe_accept") else "review"

    return list(map(get_status, rows))


def _check_scored(rows: Sequence[Row], name: str) -> None:
    """Raise `InputError` if a row has neither a score nor findings. A CAT file stores none for a skipped segment."""
    has_results = any(row.get("qe_score") is not None or row.get("qe_findings") is not None for row in rows)
    for row_number, row in enumerate(rows, 1):
        may_lack_score = has_results and ("segment_status" in row or row.get("qe_findings") is not None)
        if row.get("qe_score") is None and not may_lack_score:
            if all(other.get("segment_status") == "untranslated" for other in rows):
                raise InputError(f"{name} has no translation, and so holds no score; score it into a table")
            raise InputError(f"{name}, row {row_number}: no qe_score; score the job with `qe score` first")


def read_scored(names: Sequence[str], read_options: ReadOptions) -> list[Row]:
    rows = list(track_progress(iter_job_rows(names, ("src", "mt"), read_options), "Reading"))
    _check_scored(rows, ", ".join(names))
    return rows


def get_first_value(rows: Rows, column: str) -> Any:
    return next((row[column] for row in rows if row.get(column) not in (None, "")), None)


def is_edit_rate(rows: Sequence[Row]) -> bool:
    return notes.is_edit_rate(get_first_value(rows, "qe_scale"))


def is_calibrated(rows: Sequence[Row]) -> bool:
    return notes.UNCALIBRATED not in str(get_first_value(rows, "qe_scale"))


def is_higher_better(rows: Rows, name: str, override: bool | None = None) -> bool:
    """Return the direction of the scores in `rows`, or `override` if it is set."""
    if (stated := get_first_value(rows, "qe_higher_is_better") if override is None else override) is not None:
        return bool(stated)
    if (kind := str(get_first_value(rows, "label_kind"))) in HIGHER_IS_BETTER:
        return HIGHER_IS_BETTER[kind]
    raise InputError(f"{name} does not say which way its scores run; give --higher_is_better true or false")


def get_match_band(row: Row) -> str | None:
    """Return the CAT match band of `row`, or None if it was scored without a memory."""
    if row.get("fm_exact"):
        return "exact"
    if row.get("fm_score") is None:
        return None
    return next(name for minimum, name in MATCH_BANDS.items() if 100 * max(row["fm_score"], 0) + 1e-6 >= minimum)


def format_headline(rows: Rows) -> list[str]:
    """Return a sentence on the segments and words to review, and one for each other status present."""
    segments, words = Counter[str](), Counter[str]()
    for row, status in zip(rows, get_review_statuses(rows), strict=True):
        segments[status] += 1
        words[status] += count_words(row["src"])
    titles = {"accepted": "Accepted", "settled": "Confirmed or locked by a person", "untranslated": "Not translated"}
    return [
        f"To review: {segments['review']:,} of {format_count(len(rows), 'segment')}, "
        f"{words['review']:,} of {format_count(words.total(), 'source word')}.",
        *(
            f"{title}: {format_count(segments[name], 'segment')}, {format_count(words[name], 'word')}."
            for name, title in titles.items()
            if segments[name]
        ),
    ]
