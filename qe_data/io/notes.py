"""Formatting a segment's results as comments for a copy of its file, and parsing them.

The first comment is the segment's record, as `key=value` pairs. Each finding has its own comment, and so has a
suggestion, which alone may hold a whole translation from the memory.
"""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

import xxhash

from qe_data.io.columns import Row
from qe_data.io.suggestions import ORIGIN, SUGGESTION, is_pending

AUTHOR = "precedent"
PROMISE = ("qe_limit", "qe_risk")  # the values of --accept and --risk
SUMMARY, LINE_BREAK = "qe_summary", " | "  # one row of a scored job holds it, as one line
COLUMN = "qe_notes"  # in a workbook
UNCALIBRATED = "-uncalibrated"  # suffix of a scale that ranks segments, but is not on the user's scale
_MIN_UNTRANSLATED_MATCH = 0.5  # no CAT tool counts a worse match
_NUMERIC_COLUMNS = {"score": "qe_score", "error": "qe_error", "limit": "qe_limit", "risk": "qe_risk"}
_RECORD = re.compile(rf"{AUTHOR}: ((?:segment|score|flags|match)=.*)")
_FINDING = re.compile(
    rf"{AUTHOR}: \[(?P<severity>critical|major|minor) (?P<kind>\w+)\] (?P<message>.*?)"
    r'(?: Expected: (?P<expected>"(?:[^"\\]|\\.)*"))?(?: \((?P<pairs>(?:segment|mt|src)=[^()]*)\))?'
)
_SUGGESTION = re.compile(rf'{AUTHOR}: Suggestion: (?P<text>"(?:[^"\\]|\\.)*")(?: \((?P<pairs>segment=[^()]*)\))?')
_SUMMARY = re.compile(rf'{AUTHOR}: summary=("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{{4}})*")')
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x85\u2028\u2029\ufffe\uffff]")


@dataclass(frozen=True)
class Marks:
    """The `kinds` of mark that Precedent set on a segment, and the attributes' `previous_values`."""

    kinds: frozenset[str] = frozenset()  # of confirm and lock
    previous_values: dict[str, str] = field(default_factory=dict)


def is_edit_rate(scale: str | None) -> bool:
    """Return whether the `qe_scale` value `scale` is TER or HTER."""
    return bool(re.match(r"h?ter\b", str(scale)))


def _hash_translation(target: str) -> str:
    """Return the hash that reveals a later edit of `target`. It ignores spacing, since tools reindent files."""
    return xxhash.xxh32_hexdigest(" ".join(target.split()).encode())


def _format_pairs(pairs: dict[str, Any]) -> str:
    return " ".join(
        f"{key}={quote(str(value), ',:+')}" for key, value in pairs.items() if value is not None and value != ""
    )


def _parse_pairs(text: str) -> dict[str, str]:
    return {key: unquote(value) for key, _, value in (pair.partition("=") for pair in text.split())}


def _format_match(row: Row) -> str | int | None:
    match = row.get("fm_score")
    return "exact" if row.get("fm_exact") else None if match is None else int(100 * match + 1e-6)


def _format_record(row: Row, marks: Marks, scored_digest: str | None) -> str:
    score = row.get("qe_score")
    pairs = {
        "segment": row.get("segment"),
        "score": None if score is None else f"{score:.3f}",
        "flags": ",".join(row.get("qe_flags") or ["none"]),
        "decision": {True: "accept", False: "review", None: None}[row.get("qe_accept")],
        "judged": {True: "yes", False: "no", None: None}[row.get("qe_judged")],
        "match": _format_match(row),
        "error": round(row.get("qe_error") or 0, 3) or None,
        "scale": re.split(r"[, ]", row.get("qe_scale") or "")[0],
        "better": {True: "higher", False: "lower", None: None}[row.get("qe_higher_is_better")],
        "limit": row.get("qe_limit"),
        "risk": row.get("qe_risk"),
        "suggested" if is_pending(row) else "applied": None if row.get("segment_edited") else row.get(ORIGIN),
        "marked": ",".join(sorted(marks.kinds)),
        **{f"was_{name}": value for name, value in sorted(marks.previous_values.items())},
        # A score that is kept is still about the text that was scored.
        "text": (scored_digest or "edited") if row.get("segment_edited") else _hash_translation(row["mt"]),
    }
    return f"{AUTHOR}: {_format_pairs(pairs)}"


def _format_finding(finding: Row, segment: str | None) -> str:
    spans = {key: finding.get(name) for key, name in (("mt", "span"), ("src", "src_span"))}
    location = _format_pairs(
        {"segment": segment} | {key: span and f"{span[0]}-{span[1]}" for key, span in spans.items()}
    )
    parts = [
        f"{AUTHOR}: [{finding['severity']} {finding['kind']}] {finding['message']}",
        finding.get("expected") and f"Expected: {json.dumps(finding['expected'], ensure_ascii=False)}",
        location and f"({location})",
    ]
    return _UNPRINTABLE.sub(" ", " ".join(filter(None, parts)))


def _format_suggestion(row: Row) -> str:
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(row[SUGGESTION], ensure_ascii=False))
    location = _format_pairs({"segment": row.get("segment")})
    return f"{AUTHOR}: Suggestion: {text}" + (f" ({location})" if location else "")


def _parse_quoted_text(quoted: str) -> str | None:
    with suppress(ValueError):
        return json.loads(quoted).encode(errors="replace").decode()
    return None


def format_comments(row: Row, marks: Marks | None = None, scored_digest: str | None = None) -> list[str]:
    """Return the record, findings and suggestion of `row`. An untranslated one keeps only its match, for a quote."""
    marks, findings = marks or Marks(), row.get("qe_findings") or []
    if row.get("segment_status") == "untranslated":
        pairs = _format_pairs({"segment": row.get("segment"), "match": _format_match(row)})
        is_discounted = row.get("fm_exact") or (row.get("fm_score") or 0) >= _MIN_UNTRANSLATED_MATCH
        return [f"{AUTHOR}: {pairs}"] if is_discounted else []
    if row.get("qe_score") is None and not (findings or marks.kinds):
        return []
    return [
        _format_record(row, marks, scored_digest),
        *(_format_finding(finding, row.get("segment")) for finding in findings),
        *([_format_suggestion(row)] if is_pending(row) else []),
    ]


def format_summary_comment(rows: Iterable[Row]) -> str:
    """Return the job's summary, if one of `rows` holds it, as ASCII that is valid in an XML comment."""
    summary = next(filter(None, (row.get(SUMMARY) for row in rows if row.get("qe_score") is not None)), None)
    return f"{AUTHOR}: summary={json.dumps(summary)}".replace("-", "\\u002d") if summary else ""


def parse_summary_comment(text: str) -> Row:
    """Return the `qe_summary` column from a summary comment in `text`, if there is one."""
    match = _SUMMARY.search(text)
    return {SUMMARY: json.loads(match[1]).encode(errors="replace").decode()} if match else {}


def is_precedent_comment(comment: str) -> bool:
    """Return whether `comment` has one of Precedent's formats. A person's comment may have the same prefix."""
    return any(form.fullmatch(comment.strip()) for form in (_RECORD, _FINDING, _SUGGESTION, _SUMMARY))


def _parse_span(text: str | None) -> list[int] | None:
    match = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", text or "")
    return [int(match[1]), int(match[2])] if match else None


def _parse_number(text: str | None) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(text or "")) else None
    return None


class Notes:
    """The parsed comments of an earlier run on one segment. It is falsy if there is no record."""

    def __init__(self, comments: Iterable[str], target: str, segment: str | None = None) -> None:
        """With `segment`, `comments` belong to a whole unit, and those on its other segments are ignored."""
        self.record: dict[str, str] = {}
        self.findings: list[tuple[re.Match[str], dict[str, str]]] = []
        self.target, self.suggestion = target, ""
        for line in dict.fromkeys(line.strip() for comment in comments for line in comment.split("\n")):
            if match := _RECORD.fullmatch(line):
                if segment in (None, (pairs := _parse_pairs(match[1])).get("segment", segment)):
                    self.record = self.record or pairs
            elif match := _FINDING.fullmatch(line):
                pairs = _parse_pairs(match["pairs"] or "")
                self.findings += [(match, pairs)] if segment in (None, pairs.get("segment", segment)) else []
            elif (match := _SUGGESTION.fullmatch(line)) and segment in (
                None,
                _parse_pairs(match["pairs"] or "").get("segment", segment),
            ):
                self.suggestion = _parse_quoted_text(match["text"]) or ""
        self.is_edited = "text" in self.record and self.record["text"] != _hash_translation(target)

    def __bool__(self) -> bool:
        return bool(self.record)

    @property
    def marks(self) -> Marks:
        previous_values = {
            key.removeprefix("was_"): value for key, value in self.record.items() if key.startswith("was_")
        }
        return Marks(frozenset(self.record.get("marked", "").split(",")) & {"confirm", "lock"}, previous_values)

    def _parse_finding(self, match: re.Match[str], pairs: dict[str, str]) -> Row:
        return {
            "kind": match["kind"],
            "severity": match["severity"],
            "span": None if self.is_edited else _parse_span(pairs.get("mt")),
            "src_span": _parse_span(pairs.get("src")),
            "message": match["message"],
            "expected": match["expected"] and _parse_quoted_text(match["expected"]),
            "precedent": None,
        }

    @property
    def columns(self) -> Row:
        if not (record := self.record):
            return {}
        match, better = record.get("match"), record.get("better")
        percent = 100 if match == "exact" else _parse_number(match)
        match_columns = {} if percent is None else {"fm_score": percent / 100, "fm_exact": match == "exact"}
        if record.keys() <= {"segment", "match"}:  # the segment was untranslated, so its text has no results
            return match_columns
        columns = {
            **{column: _parse_number(record.get(key)) for key, column in _NUMERIC_COLUMNS.items()},
            "qe_flags": [flag for flag in record.get("flags", "").split(",") if flag not in ("", "none")],
            "qe_findings": [self._parse_finding(match, pairs) for match, pairs in self.findings],
            "qe_accept": record["decision"] == "accept" if "decision" in record else None,
            "qe_judged": record["judged"] == "yes" if "judged" in record else None,
            "qe_scale": record.get("scale") and record["scale"] + (f", {better} is better" if better else ""),
            "qe_higher_is_better": better == "higher" if better else None,
            **match_columns,
            "segment_edited": self.is_edited,
        }
        if not self.is_edited and (suggestion := self.target if "applied" in record else self.suggestion):
            columns |= {SUGGESTION: suggestion, ORIGIN: record.get("applied") or record.get("suggested")}
        columns["qe_error"] = columns["qe_error"] or 0.0
        return {name: value for name, value in columns.items() if value is not None}
