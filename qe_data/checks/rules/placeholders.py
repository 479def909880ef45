"""Placeholders, compared by the grammar of the format that the file declares, or else by a guess at their syntax."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from qe_data.checks.findings import Finding, Severity, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck, build_deletion
from qe_data.checks.rules.icu_messages import PLACEHOLDER_KIND, compare_icu_messages, is_narrow_category
from qe_data.checks.segment import Segment, quote_text
from qe_data.io.columns import Row
from qe_data.text.codes import may_have_codes
from qe_data.text.placeholders.guessing import guess_placeholders
from qe_data.text.placeholders.icu import ICU_CHOICE
from qe_data.text.placeholders.registry import PARSERS, parse_declared_formats
from qe_data.text.placeholders.syntax import FormatSyntaxError, Placeholder

_GETTEXT_FILE = re.compile(r"\.pot?(?:\.gz)?$", re.IGNORECASE)
_LONE_APOSTROPHE = re.compile(r"(?<!')'(?!')")
_ELISION_BEFORE_BRACE = re.compile(r"(?<=[^\W\d_])'(?=\{\w+\})")
_COUNT_ARGUMENTS = frozenset(["count", "{count}", "{{count}}", "%{count}"])


class _Comparison(NamedTuple):
    """The placeholders of a message and of its translation, under one grammar."""

    src_text: str
    mt_text: str
    source: list[Placeholder]
    target: list[Placeholder]

    def get_source_text(self, placeholder: Placeholder) -> str:
        return self.src_text[slice(*placeholder.span)]

    def get_target_text(self, placeholder: Placeholder) -> str:
        return self.mt_text[slice(*placeholder.span)]


def _is_gettext(row: Row) -> bool:
    return _GETTEXT_FILE.search(row.get("file") or row.get("doc") or "") is not None


def _may_omit_count(segment: Segment) -> bool:
    """Return whether this plural form serves so few counts that it can spell the count out."""
    category = segment.row.get("plural_category")
    if category and not _is_gettext(segment.row):
        return is_narrow_category(category, segment.mt.language)
    return bool(segment.row.get("may_omit_count"))


def _subtract(placeholders: list[Placeholder], others: list[Placeholder], counts_repeats: bool) -> list[Placeholder]:
    """Return the `placeholders` that `others` lack. With `counts_repeats`, each of `others` matches only one."""
    remaining, unmatched = Counter(other[:2] for other in others), []
    for placeholder in placeholders:
        if remaining[placeholder[:2]] <= 0:
            unmatched.append(placeholder)
        remaining[placeholder[:2]] -= counts_repeats
    return unmatched


def _number_placeholders(comparison: _Comparison) -> TextEdit | None:
    """Return the edit that gives reordered printf placeholders their positions, if their texts tell them apart."""
    positions = {comparison.get_source_text(placeholder): placeholder.argument for placeholder in comparison.source}
    if len(positions) < len(comparison.source) or not all(text[0] == "%" for text in positions):
        return None
    start = offset = comparison.target[0].span[0]
    pieces = []
    for placeholder in comparison.target:
        text = comparison.get_target_text(placeholder)
        pieces.append(f"{comparison.mt_text[offset : placeholder.span[0]]}%{positions[text]}${text[1:]}")
        offset = placeholder.span[1]
    return TextEdit((start, offset), "".join(pieces))


def _insert_at_boundary(comparison: _Comparison, missing: Placeholder) -> TextEdit | None:
    """Return the edit that restores a placeholder which ends the source after a colon, or starts it before one."""
    src_text, mt_text, text = comparison.src_text, comparison.mt_text, comparison.get_source_text(missing)
    if src_text.endswith(f": {text}") and mt_text.rstrip().endswith((":", "：")):
        return TextEdit((len(mt_text.rstrip()), len(mt_text)), f" {text}")
    return TextEdit((0, 0), text) if src_text.startswith(f"{text}:") and mt_text.lstrip().startswith(":") else None


def _describe_difference(
    comparison: _Comparison, missing: list[Placeholder], extra: list[Placeholder], has_positions: bool
) -> Finding:
    if not missing:
        message = f"The translation has one placeholder {quote_text(comparison.get_target_text(extra[0]))} too many."
        edit: TextEdit | None = build_deletion(comparison.mt_text, extra[0].span)
        start = extra[0].span[0]
        if comparison.mt_text.startswith("% ", start):  # as in "%d% erledigt"
            edit = TextEdit((start, start + 1), "%%")
        return Finding(PLACEHOLDER_KIND, message, extra[0].span, edit=edit)
    expected = comparison.get_source_text(missing[0])
    if not extra:
        message, edit = (
            f"The placeholder {quote_text(expected)} is missing.",
            _insert_at_boundary(comparison, missing[0]),
        )
        return Finding(PLACEHOLDER_KIND, message, None, missing[0].span, expected, edit=edit)
    actual, span = comparison.get_target_text(extra[0]), extra[0].span
    source_texts = sorted(map(comparison.get_source_text, comparison.source))
    if source_texts == sorted(map(comparison.get_target_text, comparison.target)):
        message = f"The placeholders changed places, so {quote_text(actual)} gets the wrong value."
        edit = _number_placeholders(comparison) if has_positions else None
        return Finding(PLACEHOLDER_KIND, message, span, missing[0].span, edit=edit)
    is_one_change = len(missing) == len(extra) and (len(missing) == 1 or not missing[0].is_implicit)
    replacement = expected
    if missing[0].is_implicit and not extra[0].is_implicit and "$" in actual:
        replacement = f"%{missing[0].argument}${expected[1:]}"
    message = f"The placeholder {quote_text(expected)} became {quote_text(actual)}."
    edit = TextEdit(span, replacement) if is_one_change else None
    return Finding(PLACEHOLDER_KIND, message, span, missing[0].span, expected, edit=edit)


def _compare_placeholders(comparison: _Comparison, segment: Segment, format_name: str | None) -> Finding | None:
    """Compare the two sides of `comparison`. `format_name` is None if the syntax was guessed."""
    is_plural = bool(segment.row.get("src_plural") or segment.row.get("plural_category"))
    # Vue, Laravel and Symfony separate plural forms with a bar, and languages differ in how many they have.
    counts_repeats = not (format_name or is_plural or "|" in comparison.mt_text or "|" in comparison.src_text)
    missing = _subtract(comparison.source, comparison.target, counts_repeats)
    extra = _subtract(comparison.target, comparison.source, counts_repeats)
    if is_plural and not _is_gettext(segment.row):  # the library passes the count to every form
        extra = [placeholder for placeholder in extra if placeholder.argument not in _COUNT_ARGUMENTS]
    if format_name == "fluent":  # a language may add terms and messages of its own
        extra = [placeholder for placeholder in extra if placeholder.argument.startswith("$")]
    if missing and not extra and _may_omit_count(segment):
        omitted = {
            placeholder.argument
            for placeholder in missing
            if comparison.get_source_text(placeholder) in segment.src.text
        }
        names = {placeholder.argument for placeholder in comparison.source}
        is_count = omitted <= _COUNT_ARGUMENTS if names & _COUNT_ARGUMENTS else len(omitted) <= 1
        # Python's % operator raises an exception if a tuple has an unused element.
        if is_count and not (format_name == "python-format" and missing[0].is_implicit):
            return None
    if not (missing or extra):
        return None
    finding = _describe_difference(comparison, missing, extra, has_positions=format_name != "python-format")
    is_repeat = {placeholder[:2] for placeholder in comparison.source} == {other[:2] for other in comparison.target}
    # A numbered or named placeholder may be used any number of times, so another count breaks nothing.
    return finding._replace(severity="major") if is_repeat else finding


def _describe_syntax_error(error: FormatSyntaxError, format_name: str) -> Finding:
    edit = TextEdit(error.span, error.replacement) if error.span and error.replacement else None
    message = f"The translation is not valid as {format_name}: {error}."
    return Finding(PLACEHOLDER_KIND, message, error.span, expected=error.replacement, edit=edit)


def _explain_java_apostrophes(comparison: _Comparison, finding: Finding) -> Finding:
    """Return a finding about the lone apostrophes of a Java message if they caused `finding`, else `finding`."""
    text = comparison.mt_text
    offsets = [match.start() for match in _LONE_APOSTROPHE.finditer(text)]
    if not offsets or finding.span or not finding.expected or finding.expected not in text:
        return finding
    span = offsets[0], offsets[-1] + 1
    message = f"A lone apostrophe quotes the text after it, so {quote_text(finding.expected)} is not filled in."
    edit = TextEdit(span, _LONE_APOSTROPHE.sub("''", text[span[0] : span[1]]))
    return Finding(PLACEHOLDER_KIND, message, (span[0], span[0] + 1), finding.src_span, "''", edit=edit)


def _check_declared_format(segment: Segment, src_text: str, name: str, source: list[Placeholder]) -> Finding | None:
    try:
        target = PARSERS[name](segment.mt.text)
    except FormatSyntaxError as error:
        return _describe_syntax_error(error, name)
    if name == "java-format" and not _is_gettext(segment.row):  # Java accepts {0,choice,...} for {0}; msgfmt does not
        source, target = ([placeholder._replace(type="") for placeholder in side] for side in (source, target))
    comparison = _Comparison(src_text, segment.mt.text, source, target)
    finding = _compare_placeholders(comparison, segment, name)
    return _explain_java_apostrophes(comparison, finding) if finding and name == "java-format" else finding


def _check_guessed_format(segment: Segment, src_text: str, allows_printf: bool) -> Finding | None:
    mt_text = segment.mt.text
    try:
        source, target = guess_placeholders(src_text, mt_text, allows_printf)
    except FormatSyntaxError as error:
        return _describe_syntax_error(error, "a printf format")
    if finding := _compare_placeholders(_Comparison(src_text, mt_text, source, target), segment, None):
        return finding
    is_undeclared = not (segment.row.get("message_format") or _is_gettext(segment.row))
    if is_undeclared and "'{" not in src_text and (apostrophe := _ELISION_BEFORE_BRACE.search(mt_text)):
        message = "In an ICU or Java message, an apostrophe before a brace stops the placeholder from being filled in."
        edit = TextEdit(apostrophe.span(), "’")
        return Finding(PLACEHOLDER_KIND, message, apostrophe.span(), None, "’", severity="major", edit=edit)
    return None


def _compare_boundary_newlines(segment: Segment) -> Iterator[Finding]:
    """`msgfmt` rejects a message unless both texts start with a newline or neither does, and likewise at the end."""
    src_text, mt_text = segment.src.text, segment.mt.text
    severity: Severity | None = None if _is_gettext(segment.row) else "minor"
    length = len(mt_text)
    for verb, index, run in (
        ("starts", 0, (0, length - len(mt_text.lstrip("\n")))),
        ("ends", -1, (len(mt_text.rstrip("\n")), length)),
    ):
        if src_text and (is_expected := src_text[index] == "\n") != (mt_text[index] == "\n"):
            sides = ("source", "translation") if is_expected else ("translation", "source")
            message = f"The {sides[0]} {verb} with a line break, and the {sides[1]} does not."
            edit = TextEdit(run, "\n" * is_expected)
            yield Finding(PLACEHOLDER_KIND, message, run, severity=severity, probability=0.0, edit=edit)


def _iter_placeholder_findings(segment: Segment, src_text: str) -> Iterator[Finding | None]:
    formats, mt_text = parse_declared_formats(segment.row.get("message_format")), segment.mt.text
    is_decided = False
    for name in formats.names:
        try:
            source = PARSERS[name](src_text)
        except FormatSyntaxError:
            continue  # the declaration does not hold for this message
        # In a resource file, a message with no placeholder is not passed to the formatter, or is in another syntax.
        if source or name == "fluent" or (name.endswith("-format") and _is_gettext(segment.row)):
            finding = _check_declared_format(segment, src_text, name, source)
            is_decided |= bool(source or finding)
            yield finding
    if is_decided or not (may_have_codes(src_text) or may_have_codes(mt_text)):
        return
    if formats.is_icu or ICU_CHOICE.search(src_text) or ICU_CHOICE.search(mt_text):
        # Flutter takes an apostrophe literally.
        texts = [text.replace("'", "’") if "arb" in segment.message_formats else text for text in (src_text, mt_text)]
        findings = compare_icu_messages(texts[0], texts[1], segment.mt.language)
        if findings is not None and (findings or "{" in src_text):
            yield from findings
            return
    yield _check_guessed_format(segment, src_text, formats.allows_printf)


class PlaceholderCheck(RuleCheck):
    """As in `msgfmt -c`, every plural form is compared with the plural source."""

    kinds = {PLACEHOLDER_KIND: Kind("critical", 0.3)}
    scope = "message"

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        if syntax_error := segment.row.get("syntax_error"):  # from the reader of the file
            yield Finding(PLACEHOLDER_KIND, syntax_error, (0, len(segment.mt.text)))
            return
        if "\n" in segment.src.text or "\n" in segment.mt.text:
            yield from _compare_boundary_newlines(segment)
        src_text = segment.row.get("src_plural") or segment.src.text
        for finding in filter(None, _iter_placeholder_findings(segment, src_text)):
            yield finding if src_text == segment.src.text else finding._replace(src_span=None)
