"""Validation of one row's values. Each problem is a `ValueError` with the remedy; the reader adds file and line."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from qe_data.io.columns import Row
from qe_data.io.notes import PROMISE
from qe_data.io.results import list_columns_of_type
from qe_data.text.languages import parse_pair

MAX_SEGMENT_CHARACTERS = 100_000
MAX_NESTING = 20
_TEXT_COLUMNS = ("src", "mt", "ref", "tgt")
_NUMBER_COLUMNS, _LIST_COLUMNS = (*list_columns_of_type(float), *PROMISE), list_columns_of_type(list)
_BOOLEAN_COLUMNS = (
    *list_columns_of_type(bool),
    "may_omit_count",
    "segment_locked",
    "segment_edited",
    "segment_rejected",
    "hallucination",
)
_METADATA_COLUMNS = ("message_format", "plural_category", "ignored_checks")
_CODE_COLUMNS = ("src_codes", "mt_codes")
# Few rows of a corpus have one of these, so the others skip `_validate_optional_columns`.
_OPTIONAL_COLUMNS = frozenset(
    (*_METADATA_COLUMNS, *_CODE_COLUMNS, "tags", *_NUMBER_COLUMNS, *_LIST_COLUMNS, *_BOOLEAN_COLUMNS)
)
_SCALAR_TYPES = frozenset((str, int, float, bool, type(None)))
_TOTAL_ROW_NAMES = ("total", "sum", "average", "mean")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_CODES = re.compile(
    r'\[(?:\[\d+, "(?:open|close|alone)", "(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"\](?:, (?=\[))?)+\]'
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_text(value: Any, column: str) -> str:
    """Return `value` as the string of `column`, within `MAX_SEGMENT_CHARACTERS`."""
    if value is None:
        return ""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"{column} is not text; give one string a row")
    value = str(value)
    if len(value) > MAX_SEGMENT_CHARACTERS:
        raise ValueError(
            f"{column} has {len(value):,} characters; the limit is {MAX_SEGMENT_CHARACTERS:,}, so split it"
        )
    if not value.isascii() and _SURROGATE.search(value):
        raise ValueError(f"{column} holds half of a surrogate pair; remove the broken character")
    return value


def parse_json(json_text: str) -> Any:
    """Parse `json_text`, raising `ValueError` with a remedy if it is invalid or has a lone surrogate."""
    try:
        parsed = json.loads(json_text)
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", "too deep or too long")
        raise ValueError(f"not JSON ({problem}); write one whole object a line") from error
    # JSON can spell half of a surrogate pair, which no file could then hold.
    if _ESCAPED_SURROGATE.search(json_text) and _SURROGATE.search(json.dumps(parsed, ensure_ascii=False)):
        raise ValueError("the row holds half of a surrogate pair; remove the broken character")
    return parsed


def _check_nesting(row: Row) -> None:
    if _SCALAR_TYPES.issuperset(map(type, row.values())):
        return
    values = list(row.values())
    for _ in range(MAX_NESTING + 1):
        if not (nested := [value for value in values if isinstance(value, list | dict)]):
            return
        values = [child for value in nested for child in (value.values() if isinstance(value, dict) else value)]
    raise ValueError(f"a value is nested too deep, past the limit of {MAX_NESTING} levels; flatten or remove it")


def parse_number(value: Any, column: str, may_be_large: bool = False) -> float | None:
    """Parse `value` as a finite number with a decimal point or comma; return None for an empty cell."""
    literal = "" if value is None else str(value).strip().replace("\u2212", "-")
    if not literal:
        return None
    if may_be_large and _THOUSANDS.fullmatch(literal):
        raise ValueError(f"{column} '{literal}' could hold a decimal comma or a thousands one; use a decimal point")
    try:
        parsed = float(literal.replace(",", "."))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise ValueError(f"{column} '{literal[:40]}' is not a number; correct it or remove the row")
    return parsed


def parse_word_tags(value: Any, mt: str) -> str:
    """Return OK or BAD for each space-separated word of `mt`, without the gap tags that WMT puts between words."""
    tags = [str(tag).upper() for tag in (value if isinstance(value, list) else str(value).split())]
    word_count = len(mt.split())
    if len(tags) == 2 * word_count + 1:
        tags = tags[1::2]
    if len(tags) != word_count:
        raise ValueError(
            f"{len(tags)} tags for {word_count} words of mt; give {word_count}, or {2 * word_count + 1} with gaps"
        )
    return " ".join(tags)


def _are_word_tags(value: Any) -> bool:
    return bool(value) and set(map(str, value if isinstance(value, list) else str(value).split())) <= {"OK", "BAD"}


def _are_findings(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(finding, dict) and all(isinstance(finding.get(key), str) for key in ("kind", "severity", "message"))
        for finding in value
    )


def validate_row(row: Row, need: Sequence[str]) -> None:
    """Convert the standard columns of `row` to their types, in place. `need` lists the required columns."""
    for column in _TEXT_COLUMNS:
        if column in row:
            row[column] = parse_text(row[column], column)
    if "label" in row:
        if str(row["label"]).strip().lower() == "hallucination":  # WMT23's mark for a planted bad translation
            row.update(label=None, hallucination=True)
        else:
            row["label"] = parse_number(row["label"], "label", may_be_large="label_kind" not in row)
            if row["label"] is None and "label" in need:
                raise ValueError("the label is empty; fill it in or remove the row")
    if row.get("lp"):
        if not (lp := parse_pair(str(row["lp"]))):
            raise ValueError(f"lp '{str(row['lp'])[:40]}' is not a language pair; write it like en-de")
        row["lp"] = lp
    elif "lp" in row:
        row["lp"] = None
    for column in ("doc", "src_plural"):
        if column in row:
            row[column] = parse_text(row[column], column)
    if not _OPTIONAL_COLUMNS.isdisjoint(row):
        _validate_optional_columns(row)
    _check_nesting(row)


def _validate_optional_columns(row: Row) -> None:
    for column in _METADATA_COLUMNS:
        if row.get(column) is not None:
            names = row[column] if isinstance(row[column], list) else parse_text(row[column], column).split(",")
            row[column] = ",".join(filter(None, (str(name).strip() for name in names))) or None
    for column in _CODE_COLUMNS:
        if row.get(column) and not _CODES.fullmatch(str(row[column])):
            raise ValueError(f"{column} is not as Precedent wrote it; remove or rename the column")
    if "mt" in row and _are_word_tags(row.get("tags")):
        row["word_tags"] = parse_word_tags(row["tags"], row["mt"])
    for column in _NUMBER_COLUMNS:
        if column in row:
            row[column] = parse_number(row[column], column)
    for column in _LIST_COLUMNS:
        if isinstance(cell := row.get(column), str):  # JSON, or flags as a scored workbook lists them
            row[column] = parse_json(cell) if cell.startswith("[") else cell.replace(",", " ").split()
    if row.get("qe_findings") and not _are_findings(row["qe_findings"]):
        raise ValueError("qe_findings is not as Precedent wrote it; remove or rename the column")
    for column in _BOOLEAN_COLUMNS:
        if isinstance(cell := row.get(column), str):
            row[column] = cell.strip().lower() in ("true", "1") if cell.strip() else None


class TotalsDetector:
    """Detects a spreadsheet's row of totals, by its name or by a label that equals the sum of those before it."""

    total, count = 0.0, 0

    def add(self, row: Row) -> None:
        if label := row.get("label"):
            name = row.get("src", "").strip(" :").lower() if row.get("mt") == "" else None
            if name in _TOTAL_ROW_NAMES or (
                name == "" and self.count > 1 and abs(label - self.total) < abs(label) / 200
            ):
                raise ValueError("this looks like a spreadsheet's row of totals; remove it")
            self.total, self.count = self.total + label, self.count + 1
