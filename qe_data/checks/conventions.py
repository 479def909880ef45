"""The checks of a team's own conventions: its style rules, and the wording that its editors usually change."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Check, CheckResult, Kind, SegmentBatch
from qe_data.checks.rules.formality import find_address_forms, has_address_forms
from qe_data.checks.segment import Segment, quote_text
from qe_data.text.languages import get_primary_language
lazy from qe_data.checks.style import LanguageStyle, PatternRule

_PATTERN_TIMEOUT_SECONDS = 0.5
_MAX_FINDINGS_PER_RULE = 5
_MIN_RATIO_LENGTH = 10  # characters of source; shorter texts vary too much in length
# The marks that may close each opening mark. Single quotes are left out, as they are also apostrophes.
_CLOSING_MARKS = {'"': '"”', "“": '”“"', "”": "”", "„": '“”"', "«": "»", "»": "«»", "「": "」", "『": "』"}


class HabitCheck(Check):
    """Reports wording that the editors nearly always change. Of overlapping habits, the most frequent is reported."""

    kinds = {"usually_edited": Kind("major", 0.1)}
    requires = ("habits",)

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        assert self.context.habits
        mt, languages = segment.mt, ("", get_primary_language(segment.languages[1]))
        matches = [
            (habit, range(start, start + len(habit.old)))
            for start, word in enumerate(mt.words)
            for habit in self.context.habits.get(word, ())
            if habit.language in languages and mt.words[start : start + len(habit.old)] == list(habit.old)
        ]
        reported_indices: set[int] = set()
        for habit, indices in sorted(matches, key=lambda match: (-match[0].changes, len(match[1]))):
            if reported_indices.isdisjoint(indices):
                reported_indices.update(indices)
                span, frequency = (
                    mt.get_span(indices.start, indices.stop),
                    f"{habit.changes} of {habit.occurrences} times",
                )
                message = f"Editors changed {mt.quote(span)} to {quote_text(habit.new)} {frequency}."
                text = mt.text[slice(*span)]
                replacement = habit.new[:1].upper() + habit.new[1:] if text[:1].isupper() else habit.new
                edit = TextEdit(span, replacement) if text == mt.prose[slice(*span)] else None  # it holds no code
                yield Finding("usually_edited", message, span, expected=habit.new, edit=edit)


def _find_quotations(text: str) -> Iterator[Span]:
    """Yield the span of each quotation in `text`, with its marks. A mark without a partner is skipped."""
    opening_offsets: list[int] = []
    for offset, character in enumerate(text):
        if opening_offsets and character in _CLOSING_MARKS[text[opening_offsets[-1]]]:
            yield opening_offsets.pop(), offset + 1
        elif character in _CLOSING_MARKS and not text[offset - 1 : offset].isdigit():  # after a digit it means inches
            opening_offsets.append(offset)


def _check_quotation_marks(segment: Segment, marks: str) -> Iterator[Finding]:
    text, allowed_pairs = segment.mt.text, [marks[index : index + 2] for index in range(0, len(marks), 2)]
    for start, end in _find_quotations(segment.mt.prose):
        if (pair := text[start] + text[end - 1]) not in allowed_pairs:
            expected = marks[0] + text[start + 1 : end - 1] + marks[1]
            message = f"The style guide has the quotation marks {marks[0]}…{marks[1]}, not {pair[0]}…{pair[1]}."
            yield Finding("style", message, (start, end), expected=expected, edit=TextEdit((start, end), expected))


def _check_length(segment: Segment, rules: LanguageStyle) -> Iterator[Finding]:
    length, src_length = len(segment.mt.text.strip()), len(segment.src.text.strip())
    limits = [rules.max_length] if rules.max_length else []
    if rules.max_length_ratio and src_length >= _MIN_RATIO_LENGTH:
        limits.append(int(rules.max_length_ratio * src_length))
    if limits and length > (limit := min(limits)):
        message = f"The translation has {length} characters, and the style guide allows {limit}."
        yield Finding("too_long", message, (limit, len(segment.mt.text)))


def _check_address(segment: Segment, expected_form: str) -> Iterator[Finding]:
    for form, span in find_address_forms(segment.src.text, segment.mt.text, _get_language(segment)).items():
        if form != expected_form:
            pronoun = segment.mt.quote(span)
            message = f"{pronoun} is the {form} form of address, and the style guide has the {expected_form} one."
            yield Finding("formality", message, span)


def _check_pattern(segment: Segment, rule: PatternRule, is_required: bool) -> Iterator[Finding]:
    """Raises `TimeoutError` if a pattern of `rule` backtracks for too long."""
    source_match = rule.source and rule.source.search(segment.src.text, timeout=_PATTERN_TIMEOUT_SECONDS)
    if rule.source and not source_match:
        return
    src_span = source_match.span() if source_match else None
    matches = rule.pattern.finditer(segment.mt.text, timeout=_PATTERN_TIMEOUT_SECONDS)
    if is_required:
        if not next(matches, None):
            message = (
                rule.message or f"The style guide requires {quote_text(rule.replacement or rule.pattern.pattern)}."
            )
            yield Finding("style", message, None, src_span, rule.replacement, severity=rule.severity)
        return
    for match in islice(matches, _MAX_FINDINGS_PER_RULE):
        expected = None if rule.replacement is None else match.expand(rule.replacement)
        message = rule.message or f"The style guide forbids {quote_text(match[0])}."
        edit = None if expected is None else TextEdit(match.span(), expected)
        yield Finding("style", message, match.span(), src_span, expected, severity=rule.severity, edit=edit)


def _get_language(segment: Segment) -> str:
    return segment.languages[1] or segment.mt.language


class StyleCheck(Check):
    """Applies the rules of `--style` for each row's target language."""

    kinds = {"style": Kind("major", 0.05), "too_long": Kind("major", 0.0), "formality": Kind("major", 0.05)}
    requires = ("style",)

    def check_batch(self, batch: SegmentBatch) -> Iterable[CheckResult]:
        assert self.context.style
        get_rules, has_timed_out = cache(self.context.style.get_rules), False
        for segment in batch.segments:
            findings: list[Finding] = []
            try:
                if not has_timed_out:  # one timeout for each row would stall the job
                    findings += self._apply_rules(segment, get_rules(_get_language(segment)))
            except TimeoutError:
                has_timed_out = True
            yield CheckResult(findings, not_judged=self._explain_not_judged(segment, has_timed_out))

    def _explain_not_judged(self, segment: Segment, has_timed_out: bool) -> str | None:
        assert self.context.style
        if has_timed_out:
            return "A pattern of the style guide took too long to match; simplify its nested repeats."
        if not _get_language(segment) and self.context.style.has_language_rules:
            return "The style guide was not applied, as the language is unknown; name it, as in en-fr=FILE."
        return None

    def _apply_rules(self, segment: Segment, rules: LanguageStyle) -> Iterator[Finding]:
        yield from _check_length(segment, rules)
        if rules.address and self.is_enabled("formality"):
            yield from _check_address(segment, rules.address)
        if self.is_enabled("style"):
            yield from _check_quotation_marks(segment, rules.quotation_marks) if rules.quotation_marks else ()
            for is_required, pattern_rules in ((False, rules.forbidden), (True, rules.required)):
                for rule in pattern_rules:
                    yield from _check_pattern(segment, rule, is_required)

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        assert self.context.style
        notes = []
        for language in sorted({pair.partition("-")[2] for pair in language_pairs} - {""}):
            if (rules := self.context.style.get_rules(language)) == LanguageStyle():
                notes.append(f"The style guide has no rules for {language}.")
            elif rules.address and not has_address_forms(language):
                notes.append(f"The form of address was not checked: there is no list of pronouns for {language}.")
        return notes
