"""Reading a result file's gold annotations and predictions into arrays, in one pass and without keeping its text."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import xxhash

from qe_data.io import cells
from qe_data.io.columns import Row, normalize_column_name
from qe_data.io.notes import is_edit_rate
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_models.evaluation.metrics import ErrorSpan, count_span_overlap
from qe_models.evaluation.scores import SCORE_COLUMNS

ALL_MARKED = "everything marked"
ANNOTATION_COLUMNS = ("bad", "spans", "src_spans", "tags", "scores")
BOOLEANS = {
    **dict.fromkeys(("true", "1", "1.0", "yes", "bad", "err"), True),
    **dict.fromkeys(("false", "0", "0.0", "no", "ok", "not"), False),
}
_IS_MAJOR = {"critical": True, "major": True, "minor": False}
_NEUTRAL_SEVERITIES = ("neutral", "no-error", "undecided")
_FLAG_PROBABILITY = 0.5  # for a file with qe_error and no qe_flags
_PREDICTIONS = ("qe_score", "qe_error")
_WORD = re.compile(r"\S+")
_MISSING_COUNTS = (math.nan,) * 4

type Counts = tuple[float, float, float, float]  # true positives, gold positives, predicted positives, items


@dataclass
class AnnotatedFile:
    """One result file. Every array has a row for each of its rows, and NaN where a value is missing."""

    name: str
    language_pairs: np.ndarray
    source_ids: np.ndarray
    columns: dict[str, np.ndarray]  # SCORE_COLUMNS, qe_error, bad, is_flagged and source_length
    peer_scores: dict[str, np.ndarray]
    overlaps: dict[str, dict[str, np.ndarray]]  # gold column -> predictor -> [row, Counts]
    score_is_higher_better: bool | None
    label_is_higher_better: bool | None
    notes: list[str] = field(default_factory=list)

    def has_column(self, name: str) -> bool:
        return not np.isnan(self.columns[name]).all()


def is_empty(value: Any) -> bool:
    """Return whether `value` is an empty cell. An empty list is a value: a row with no error spans."""
    return value is None or (isinstance(value, str) and not value.strip())


def _decode_cell(value: Any) -> Any:
    """Return the list or mapping that a table stores as JSON in `value`; any other value is unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def parse_boolean(value: Any, column: str) -> bool | None:
    if is_empty(value):
        return None
    if (parsed := BOOLEANS.get(str(value).strip().lower())) is None:
        raise ValueError(f"{column} '{str(value)[:40]}' is not a binary label; write true or false, or 1 or 0")
    return parsed


def _parse_spans(value: Any, column: str, length: int, default_severity: str) -> list[tuple[int, int, str]]:
    """Return the (start, end, severity) of each span in `value`, validated against a text of `length` characters."""
    remedy = "write a JSON list of [start, end, severity], in characters"
    if not isinstance(items := _decode_cell(value), list):
        raise ValueError(f"{column} '{str(value)[:40]}' is not a list of spans; {remedy}")
    spans = []
    for item in items:
        match [item.get(key) for key in ("start", "end", "severity")] if isinstance(item, dict) else item:
            case [int(start), int(end), *details] if 0 <= start <= end <= length:
                severity = str(details[0] if details and details[0] else default_severity).lower()
            case _:
                raise ValueError(f"{column} has {str(item)[:60]}, which is not a span within 0..{length}; {remedy}")
        if severity not in _IS_MAJOR and severity not in _NEUTRAL_SEVERITIES:
            raise ValueError(f"{column} has the severity '{severity[:40]}'; use minor, major, critical or neutral")
        spans.append((start, end, severity))
    return spans


def parse_categorised_spans(value: Any, column: str, length: int) -> list[tuple[int, int, str, str]]:
    """Return the (start, end, severity, category) of each error in `value`. The default category is accuracy."""
    errors = []
    for span, item in zip(_parse_spans(value, column, length, "major"), _decode_cell(value), strict=True):
        category = item.get("category") if isinstance(item, dict) else next(iter(item[3:]), None)
        if span[2] in _IS_MAJOR:
            errors.append((*span, str(category or "accuracy").lower()))
    return errors


def _select_errors(spans: Iterable[tuple[int, int, str]]) -> list[ErrorSpan]:
    return [(start, end, _IS_MAJOR[severity]) for start, end, severity in spans if severity in _IS_MAJOR]


def _get_predicted_spans(row: Row, side: str) -> dict[str, list[ErrorSpan]]:
    """Return each predictor's spans in `row[side]`. `qe_spans` have no severity, and count as minor."""
    length, key = len(row[side]), "span" if side == "mt" else "src_span"
    columns: dict[str, Any] = {}
    if row.get("qe_findings") is not None:
        columns["qe_findings"] = [[*item[key], item["severity"]] for item in row["qe_findings"] if item.get(key)]
    if side == "mt" and row.get("qe_spans") is not None:
        columns["qe_spans"] = row["qe_spans"]
    predicted = {name: _select_errors(_parse_spans(spans, name, length, "minor")) for name, spans in columns.items()}
    return predicted | {ALL_MARKED: [(0, length, False)]}


def _count_word_overlap(mt: str, is_bad: list[bool], spans: list[ErrorSpan]) -> Counts:
    """A space-separated word of `mt` is predicted bad if any of `spans` covers one of its characters."""
    is_marked = bytearray(len(mt))
    for start, end, _ in spans:
        is_marked[start:end] = b"\1" * (end - start)
    predicted = [any(is_marked[word.start() : word.end()]) for word in _WORD.finditer(mt)]
    hits = sum(gold and marked for gold, marked in zip(is_bad, predicted, strict=True))
    return hits, sum(is_bad), sum(predicted), len(is_bad)


class _AnnotationReader:
    """Accumulates the rows of one file."""

    def __init__(self, bad_column: str) -> None:
        self.bad_column = normalize_column_name(bad_column)
        self.values: list[list[Any]] = []
        self.language_pairs: list[str] = []
        self.source_ids: list[int] = []
        self.first_index_of_source: dict[int, int] = {}
        self.peer_scores: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self.overlaps: defaultdict[str, defaultdict[str, dict[int, Counts]]] = defaultdict(lambda: defaultdict(dict))
        self.ignored: Counter[tuple[str, str]] = Counter()  # (noun, reason) -> count
        self.directions: dict[str, bool] = {}

    def add_row(self, row: Row) -> None:
        index, source = len(self.values), row.get("src")
        gold = {normalize_column_name(name): value for name, value in row.items() if not is_empty(value)}
        is_bad = parse_boolean(gold.get(self.bad_column), self.bad_column)
        if row.get("qe_flags") is not None:
            is_flagged: bool | None = bool(row["qe_flags"])
        else:
            is_flagged = None if row.get("qe_error") is None else row["qe_error"] >= _FLAG_PROBABILITY
        source_length = None if source is None else len(source)
        self.values.append([*map(row.get, (*SCORE_COLUMNS, "qe_error")), is_bad, is_flagged, source_length])
        self.language_pairs.append(row.get("lp") or "")
        source_hash = xxhash.xxh3_64_intdigest(source.encode()) if source else None
        self.source_ids.append(self.first_index_of_source.setdefault(source_hash, index) if source_hash else index)
        if row.get("qe_higher_is_better") is not None:
            self.directions["score"] = row["qe_higher_is_better"]
        if row.get("label_kind"):
            self.directions["label"] = not is_edit_rate(row["label_kind"])
        if "scores" in gold:
            self._add_peer_scores(index, gold["scores"])
        for column, side in (("spans", "mt"), ("src_spans", "src"), ("tags", "mt")):
            value = gold.get(column, gold.get("word_tags") if column == "tags" else None)
            if value is None:
                continue
            if row.get(side) is None:
                self.ignored["row", f"with {column} and no {side} column"] += 1
            elif column == "tags":
                self._add_tags(index, value, row)
            else:
                self._add_spans(index, value, row, column, side)

    def _add_peer_scores(self, index: int, value: Any) -> None:
        if not isinstance(scores := _decode_cell(value), dict):
            self.ignored["value", "of scores, which must map systems' names to numbers"] += 1
            return
        for name, score in scores.items():
            if (number := cells.parse_number(score, f"the score of {name[:40]}")) is not None:
                self.peer_scores[name][index] = number

    def _add_spans(self, index: int, value: Any, row: Row, column: str, side: str) -> None:
        length = len(row[side])
        spans = _parse_spans(value, column, length, "major")
        errors = _select_errors(spans)
        self.ignored["neutral span", f"in {column}"] += len(spans) - len(errors)
        self.ignored["empty span", f"in {column}, as F1 counts characters"] += sum(
            span[0] == span[1] for span in errors
        )
        for predictor, predicted in _get_predicted_spans(row, side).items():
            self.overlaps[column][predictor][index] = (*count_span_overlap(errors, predicted, length), length)

    def _add_tags(self, index: int, value: Any, row: Row) -> None:
        decoded = _decode_cell(value)
        tags = [str(tag).upper() for tag in (decoded if isinstance(decoded, list) else str(value).split())]
        if not set(tags) <= {"OK", "BAD"}:
            self.ignored["value", "of tags, which must be OK or BAD for each word"] += 1
            return
        is_bad = [tag == "BAD" for tag in cells.parse_word_tags(tags, row["mt"]).split()]
        self.ignored["gap tag", "between words"] += len(tags) - len(is_bad)
        for predictor, predicted in _get_predicted_spans(row, "mt").items():
            self.overlaps["tags"][predictor][index] = _count_word_overlap(row["mt"], is_bad, predicted)

    def build(self, name: str) -> AnnotatedFile:
        indices = range(len(self.values))
        column_names = (*SCORE_COLUMNS, "qe_error", "bad", "is_flagged", "source_length")
        return AnnotatedFile(
            name,
            np.array(self.language_pairs),
            np.array(self.source_ids),
            dict(zip(column_names, np.array(self.values, float).T, strict=True)),
            {peer: np.array([*map(scores.get, indices)], float) for peer, scores in self.peer_scores.items()},
            {
                column: {
                    predictor: np.array([counts.get(index, _MISSING_COUNTS) for index in indices], float)
                    for predictor, counts in by_predictor.items()
                }
                for column, by_predictor in self.overlaps.items()
            },
            self.directions.get("score"),
            self.directions.get("label"),
            [
                f"Not evaluated: {format_count(count, noun)} {reason}."
                for (noun, reason), count in (+self.ignored).items()
            ],
        )


def _complete_results(rows: Iterable[Row], name: str, notes: list[str]) -> Iterator[Row]:
    """Yield the rows that have a result, with the columns that CAT files and workbooks omit when they are empty.

    `qe score` stores no result for a CAT segment that it skips, and `qe check` none for a segment with no findings.
    """
    rows = iter(rows)
    leading_rows = []
    for row in rows:
        leading_rows.append(row)
        if any(row.get(column) is not None for column in _PREDICTIONS) or not _can_omit_result(row):
            break
    first = leading_rows[-1]
    required = next((column for column in _PREDICTIONS if first.get(column) is not None), "qe_score")
    has_results = first.get(required) is not None or ("qe_flags" in first and _can_omit_result(first))
    is_scored, skipped_count = first.get("qe_score") is not None, 0
    for row_number, row in enumerate(chain(leading_rows, rows), 1):
        if has_results and _can_omit_result(row):
            if is_scored and row.get("qe_score") is None and "segment_status" in row:
                skipped_count += 1
                continue
            if row.get("qe_error") is None and not is_scored:
                row = row | {"qe_error": 0.0, "qe_findings": [], "qe_flags": []}
        if row.get(required if is_scored else "qe_error") is None:
            missing = required if has_results else "qe_score or qe_error"
            raise InputError(f"{name}, row {row_number}: no {missing}; run `qe score` or `qe check` on the file first")
        yield row
    if skipped_count:
        notes.append(f"Left out {format_count(skipped_count, 'segment')} with no score.")


def _can_omit_result(row: Row) -> bool:
    return "segment_status" in row or "workbook_row" in row


def read_annotations(rows: Iterable[Row], name: str, bad_column: str = "bad") -> AnnotatedFile:
    """Collect the gold annotations and the predictions in `rows`, which `qe score` or `qe check` wrote to `name`."""
    reader, notes = _AnnotationReader(bad_column), list[str]()
    for row_number, row in enumerate(_complete_results(rows, name, notes), 1):
        try:
            reader.add_row(row)
        except ValueError as error:
            raise InputError(f"{name}, row {row_number}: {error}") from error
    annotated = reader.build(name)
    annotated.notes += notes
    if bad_column != "bad" and not annotated.has_column("bad"):
        raise InputError(f"{name}: no values in a column '{bad_column}'; give --bad_column a column of true and false")
    return annotated
