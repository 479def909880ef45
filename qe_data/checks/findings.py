"""What a check reports about a segment, and the edit that would correct it."""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from qe_data.io.columns import Row
from qe_data.io.results import FindingRecord, Precedent
from qe_data.text.codes import InlineCode

Span = tuple[int, int]  # [start, end), in code points
Severity = Literal["critical", "major", "minor"]
SEVERITIES: tuple[Severity, ...] = ("critical", "major", "minor")
INCONSISTENT = "inconsistent"


class TextEdit(NamedTuple):
    """Replaces `span` of the MT with `replacement`. An empty span inserts; an empty replacement deletes."""

    span: Span
    replacement: str

    def apply(self, text: str) -> str:
        """Return `text` with the edit made."""
        start, end = self.span
        if not 0 <= start <= end <= len(text):
            raise ValueError(f"edit span {self.span} is outside 0..{len(text)}")
        return text[:start] + self.replacement + text[end:]

    def shift_codes(self, codes: Sequence[InlineCode]) -> list[InlineCode]:
        """Return all `codes`, in order, at their offsets in the edited text.

        A code inside `span` moves to the start of the replacement if it opens a pair, and to its end otherwise.
        """
        (start, end), shifted, previous_offset = self.span, [], 0
        for offset, role, name in codes:
            if offset > start and offset >= end:
                offset += len(self.replacement) - (end - start)
            elif offset > start:
                offset = start if role == "open" else start + len(self.replacement)
            previous_offset = max(offset, previous_offset)
            shifted.append(InlineCode(previous_offset, role, name))
        return shifted


class Finding(NamedTuple):
    """One error in a translation. `span` is in the MT, and `src_span` in the source."""

    kind: str
    message: str  # one sentence, for a translator
    span: Span | None = None
    src_span: Span | None = None
    expected: str | None = None
    precedent: Precedent | None = None  # a memory entry that shows the expected wording
    severity: Severity | None = None  # None takes the default of the kind
    probability: float | None = None  # of an error of meaning; None takes the default of the kind
    edit: TextEdit | None = None
    needs_confirmation: bool = False  # minor alone; a later check may raise it to the severity of its kind

    @property
    def is_blocking(self) -> bool:
        """Whether the finding is a flag, which blocks acceptance."""
        return self.severity != "minor"

    def compute_fingerprint(self, row: Row) -> str:
        """Return an id that is independent of the position of `row`, and changes with its source or translation."""
        identity = [row.get("lp"), row["src"], self.kind]
        if self.kind == INCONSISTENT:  # the later of two rows gets it, so it identifies the pair
            identity += sorted([row["mt"], self.expected or ""])
        else:
            identity += [row.get("key"), row["mt"], self.span, self.src_span]
        return hashlib.blake2b(json.dumps(identity, default=str).encode(), digest_size=12).hexdigest()

    @classmethod
    def from_record(cls, record: FindingRecord) -> Finding:
        """Return the finding for an element of the `qe_findings` column."""
        span, src_span = ((ends[0], ends[1]) if ends else None for ends in (record["span"], record["src_span"]))
        severity = cast(Severity, record["severity"])
        return cls(record["kind"], record["message"], span, src_span, record["expected"], record["precedent"], severity)

    def to_record(self) -> FindingRecord:
        """Return the finding as an element of the `qe_findings` column."""
        return {
            "kind": self.kind,
            "severity": self.severity or "major",
            "span": list(self.span) if self.span else None,
            "src_span": list(self.src_span) if self.src_span else None,
            "message": self.message,
            "expected": self.expected,
            "precedent": self.precedent,
        }


def insert_codes(text: str, codes: Sequence[InlineCode], markup: Sequence[str], span: Span) -> tuple[str, Span]:
    """Return `text` with the `markup` of each of `codes` inserted, and `span` mapped into that string.

    Codes at either boundary of `span` stay outside it.
    """
    pieces, text_offset, (start, end) = [], 0, span
    for (offset, _, _), code_markup in zip(codes, markup, strict=True):
        pieces += [text[text_offset:offset], code_markup]
        text_offset = offset
        start += len(code_markup) * (offset <= span[0])
        end += len(code_markup) * (offset < span[1] or offset <= span[0])
    return "".join([*pieces, text[text_offset:]]), (start, end)
