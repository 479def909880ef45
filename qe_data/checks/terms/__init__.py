"""Checking against a termbase: reading it, matching its terms in any inflection, and the check itself."""

from collections.abc import Iterator, Sequence

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Check, Kind
from qe_data.checks.rules.base import match_capitalisation
from qe_data.checks.segment import Segment, quote_text
lazy from qe_data.checks.terms.matching import iter_term_occurrences
lazy from qe_data.io.formats.cat.tbx import Term


def _build_edit(mt_text: str, span: Span, wrong_term: str, term: str) -> TextEdit | None:
    """Return the edit that replaces `wrong_term` with `term`, if it is in its base form or a plural in s."""
    written = mt_text[slice(*span)]
    if written.lower() == f"{wrong_term.lower()}s" and " " not in term:
        term += "" if term.endswith(("s", "x", "z")) else "s"
    elif written.lower() != wrong_term.lower():
        return None
    return TextEdit(span, term if wrong_term[0].isupper() else match_capitalisation(term, written) or term)


def _check_source_term(segment: Segment, src_span: Span, translations: list[Term]) -> Finding | None:
    src, mt = segment.src, segment.mt
    by_preference = sorted(translations, key=lambda term: not term.is_preferred)
    allowed = list(dict.fromkeys(term.text for term in by_preference if not term.is_forbidden))
    allowed_ranges = [word_range for text in allowed for word_range in iter_term_occurrences(text, mt)]
    alternatives, expected = " or ".join(map(quote_text, allowed[:3])), next(iter(allowed), None)
    for forbidden in (term.text for term in translations if term.text not in allowed):
        for start, end in iter_term_occurrences(forbidden, mt):
            # A forbidden word may be part of an allowed term.
            if not any(first <= start and end <= last for first, last in allowed_ranges):
                span, remedy = mt.get_span(start, end), f", and has {alternatives}" if allowed else ""
                message = f"The termbase forbids {mt.quote(span)} for {src.quote(src_span)}{remedy}."
                edit = _build_edit(mt.text, span, forbidden, expected) if expected else None
                return Finding("term", message, span, src_span, expected, edit=edit)
    if not expected or allowed_ranges:
        return None
    source_term = src.text[slice(*src_span)]
    copied = next(iter_term_occurrences(source_term, mt), None)
    edit = _build_edit(mt.text, mt.get_span(*copied), source_term.lower(), expected) if copied else None
    message = f"The termbase has {alternatives} for {src.quote(src_span)}, and the translation does not."
    return Finding("term", message, None, src_span, expected, edit=edit)


class TermCheck(Check):
    """Finds required terms that are missing, and forbidden terms that are used."""

    kinds = {"term": Kind("major", 0.4)}
    requires = ("termbase",)

    def check_segment(self, segment: Segment) -> Iterator[Finding]:
        assert self.context.termbase
        src, mt = segment.src, segment.mt
        terms, checked_terms = self.context.termbase.for_pair(*segment.languages), set()
        for start, end, source_terms in terms.iter_source_matches(src):
            if source_terms[0] not in checked_terms:
                checked_terms.add(source_terms[0])
                translations = [term for source_term in source_terms for term in terms.translations[source_term]]
                if finding := _check_source_term(segment, src.get_span(start, end), translations):
                    yield finding
        for text in terms.get_forbidden_index(mt.language).find_candidates(mt):
            if word_range := next(iter_term_occurrences(text, mt), None):
                yield Finding(
                    "term", f"The termbase forbids {mt.quote(mt.get_span(*word_range))}.", mt.get_span(*word_range)
                )

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        assert self.context.termbase
        return self.context.termbase.get_notes(language_pairs)


CHECKS: tuple[type[Check], ...] = (TermCheck,)
