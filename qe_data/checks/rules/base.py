"""The base class of the rule checks, and constructors for the findings that several of them report."""

import re
from collections.abc import Iterable, Sequence

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import NO_FINDINGS, Check, CheckResult, SegmentBatch
from qe_data.checks.segment import Segment
from qe_data.text.languages import get_primary_language

# Messages that ask the translator for a list of names or for a setting, and not for a translation.
_METADATA_MESSAGES = re.compile(
    r"translator[-_ ]credits|Your (?:names|emails)|(?:NAME|EMAIL) OF TRANSLATORS|default:(?:LTR|mm)|calendar:\S+",
    re.IGNORECASE,
)
_MAX_METADATA_LENGTH = 40
# The target languages in which a kind is minor, because most of its flags on human translations were wrong.
_IMPRECISE_LANGUAGES: dict[str, frozenset[str]] = {
    "modality": frozenset(["ja"]),
    "sentence_dropped": frozenset(["th", "lo", "km"]),  # these end a sentence with a space
}


def mark_unconfirmed(finding: Finding) -> Finding:
    """Return `finding` as minor, and marked so that the memory or a meaning model may confirm it."""
    return finding._replace(severity="minor", needs_confirmation=True)


def _apply_language_severity(finding: Finding, segment: Segment) -> Finding:
    is_imprecise = get_primary_language(segment.mt.language) in _IMPRECISE_LANGUAGES.get(finding.kind, ())
    return mark_unconfirmed(finding) if is_imprecise and finding.severity is None else finding


def is_metadata_message(src: str) -> bool:
    return len(src) < _MAX_METADATA_LENGTH and _METADATA_MESSAGES.fullmatch(src) is not None


class RuleCheck(Check):
    """A check of the two texts alone. It skips metadata messages, and applies each language's severities."""

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        results = []
        for segment in batch.segments:
            findings = list(self.check_segment(segment))
            if findings and not is_metadata_message(segment.src.text):
                results.append(CheckResult([_apply_language_severity(finding, segment) for finding in findings]))
            else:
                results.append(NO_FINDINGS)
        return results


def list_languages(language_pairs: Sequence[str]) -> list[str]:
    return sorted({language for pair in language_pairs for language in pair.split("-") if language})


def build_substitution(
    kind: str, segment: Segment, src_span: Span, span: Span, replacement: str | None = None, note: str = ""
) -> Finding:
    """Return the finding that the MT has the text at `span` for the source's at `src_span`.

    `replacement` corrects `span`, and `note` is appended to the message.
    """
    message = f"The source has {segment.src.quote(src_span)}, and the translation has {segment.mt.quote(span)}{note}."
    edit = TextEdit(span, replacement) if replacement else None
    return Finding(kind, message, span, src_span, replacement, edit=edit)


def match_capitalisation(replacement: str | None, original: str) -> str | None:
    """Return `replacement` with an initial capital if `original` has one."""
    return replacement[0].upper() + replacement[1:] if replacement and original[:1].isupper() else replacement


def build_deletion(text: str, span: Span) -> TextEdit:
    """Return the edit that deletes `span` of `text`, with the white space before it or, at the start, after it."""
    start, end = len(text[: span[0]].rstrip()), span[1]
    if not start:
        return TextEdit((span[0], len(text) - len(text[end:].lstrip())), "")
    return TextEdit((span[0] if text[end : end + 1].isalnum() else start, end), "")
