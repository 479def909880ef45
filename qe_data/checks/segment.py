"""A source and its translation as the checks read them. Values that several checks need are computed once."""

import json
from dataclasses import dataclass, field

from qe_data.checks.detection import detect_segment_language
from qe_data.checks.findings import Finding, Span
from qe_data.checks.lexicon import Cue, get_lexicon
from qe_data.io.columns import Row
from qe_data.text.codes import InlineCode, blank_codes
from qe_data.text.words import find_word_spans, split_words

MIN_CLOSE_MATCH_SCORE = 0.7


class Side:
    """The source or the translation. `prose` is `text` with placeholders, tags and addresses replaced by spaces.

    Unless `is_named`, `language` is only a default, and a text that is clearly in another language takes that one.
    """

    def __init__(self, text: str, language: str, is_named: bool = True, codes: str | None = None) -> None:
        self.text, self.prose = text, blank_codes(text)
        self.words = split_words(self.prose)
        self.language = language if is_named else detect_segment_language(self.prose, self.words, language)
        self.lexicon = get_lexicon(self.language)
        self.codes = [InlineCode(*code) for code in json.loads(codes)] if codes else []
        self._spans: list[Span] | None = None
        self._cues: dict[str, list[Cue]] | None = None

    @property
    def cues(self) -> dict[str, list[Cue]]:
        if self._cues is None:
            self._cues = self.lexicon.find_cues(self.words)
        return self._cues

    @property
    def spans(self) -> list[Span]:
        """The character span of each word."""
        if self._spans is None:
            self._spans = find_word_spans(self.prose)
        return self._spans

    def get_span(self, start: int, end: int) -> Span:
        """Return the character span of the words from index `start` up to `end`."""
        spans = self.spans
        return spans[min(start, len(spans) - 1)][0], spans[min(end, len(spans)) - 1][1]

    def get_cue_span(self, cue: Cue) -> Span:
        return self.get_span(cue.start, cue.end)

    def quote(self, span: Span) -> str:
        """Return the text at `span`, quoted for a message."""
        return quote_text(self.text[span[0] : span[1]])


def quote_text(text: str) -> str:
    """Return `text` in quotes for a message, on one line and shortened to about 70 characters."""
    text = " ".join(text.split())
    return f"'{text}'" if len(text) <= 70 else f"'{text[:40]} … {text[-25:]}'"


@dataclass(slots=True, eq=False)
class Segment:
    """One row in one run of the checks. Checks read it; only the `Checker` updates it."""

    src: Side
    mt: Side
    row: Row = field(default_factory=dict)  # the columns in `CHECK_COLUMNS` that the job has
    languages: tuple[str, str] = ("", "")  # the job's, whichever languages this row appears to be in
    index: int = 0  # of the row in its batch
    findings: list[Finding] = field(default_factory=list)  # of the checks that have run, with severities
    features: dict[str, float] = field(default_factory=dict)  # of the checks that have run

    @property
    def message_formats(self) -> list[str]:
        """The formats that the file declares for this message, such as `c-format` or `icu`."""
        return split_names(self.row.get("message_format"))


def split_names(names: str | None) -> list[str]:
    """Split a comma-separated cell into lower-case names."""
    return [name for part in names.lower().split(",") if (name := part.strip())] if names else []


def is_ignored(kind: str, row: Row) -> bool:
    """Return whether an ignore comment of `row` covers findings of `kind`."""
    return not {kind, "all"}.isdisjoint(split_names(row.get("ignored_checks")))
