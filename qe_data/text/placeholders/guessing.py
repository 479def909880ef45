"""Placeholders of messages that declare no format. The source decides which syntaxes the translation is read with."""

import re
from collections.abc import Collection
from typing import NamedTuple

from qe_data.text.codes import ADDRESSES, BRACES, NAMED, PRINTF, blank_matches
from qe_data.text.placeholders.printf import build_lone_percent_error
from qe_data.text.placeholders.syntax import Placeholder, Span

# In a translation these are also ordinary text: Turkish %20 and %{ratio}, $US, a colon before a word.
_AMBIGUOUS_SYNTAXES = frozenset(["ruby", "template", "variable", "percent", "qt", "laravel", "vue", "lisp"])
_STRFTIME = re.compile(r"%[-_0^]?[EO]?[A-Za-z]")
_IS_STRFTIME = re.compile(r"%[-_0]?[YHIbBAaTR](?![A-Za-z])|%[-_0]?[de][-/. ]%m|%m[-/]%[-_0]?[de]|:%M|^%[cxX]$")
# With no word boundaries, for a translation whose source is known to be a printf format.
_PRINTF_DIRECTIVE = re.compile(
    r"""%(?:%|(?:(?P<position>\d{1,2})\$|\((?P<name>\w{1,60})\))?[-+\#0'I]{0,3}(?:\d{1,3}|\*(?:\d\$)?)?
        (?:\.(?:\d{1,3}|\*(?:\d\$)?)?)?(?:hh|ll|[hlLzjtq])?(?P<type>[dsfu@icxXoeEgGpSrm]))?""",
    re.VERBOSE | re.ASCII,
)
# An ellipsis, or a list of alternatives as in {ascii,ebcdic}.
_BRACED_TEXT = re.compile(r"\{(?:\.\.|[^\W\d]\w*(?:\(|,(?!\s*(?:number|date|time|-?\d))))")
_TYPE_ALIASES = {"i": "d", "u": "d", "E": "e", "G": "g", "X": "x", "r": "s"}


class GuessedPlaceholders(NamedTuple):
    placeholders: list[Placeholder]
    syntaxes: set[str]
    lone_percent: Span | None  # the first percent sign that is part of no placeholder


def _guess(text: str, source_syntaxes: Collection[str] | None, allows_printf: bool) -> GuessedPlaceholders:
    """Parse a source if `source_syntaxes` is None, and otherwise a translation."""
    placeholders, syntaxes = [], set[str]()

    def consume_named(match: re.Match[str]) -> str:
        syntax = match.lastgroup or ""
        if source_syntaxes is not None and syntax in _AMBIGUOUS_SYNTAXES and syntax not in source_syntaxes:
            return match[0]
        syntaxes.add(syntax)
        placeholders.append(Placeholder("".join(match[0].split()), "", match.span()))
        return " " * len(match[0])

    text = NAMED.sub(consume_named, blank_matches(ADDRESSES, text))
    implicit_count = 0
    for match in BRACES.finditer(text):
        if _BRACED_TEXT.match(match[0]):
            continue
        # A format specification is localised, and a Fluent term takes arguments that its language needs.
        placeholders.append(Placeholder(f"{{{match['name'] or implicit_count}}}", "", match.span(), not match["name"]))
        implicit_count += not match["name"]
    text = blank_matches(BRACES, text)
    if not allows_printf or "%" not in text:
        return GuessedPlaceholders(placeholders, syntaxes, None)
    if _IS_STRFTIME.search(text) if source_syntaxes is None else "strftime" in source_syntaxes:
        # Each language chooses the fields of a date and their order, so only their presence is compared.
        date_fields = [Placeholder("strftime", "", match.span()) for match in _STRFTIME.finditer(text)]
        return GuessedPlaceholders(placeholders + date_fields[:1], syntaxes | {"strftime"}, None)
    implicit_count, lone_percent = 0, None
    is_printf = bool(PRINTF.search(text)) if source_syntaxes is None else "printf" in source_syntaxes
    for match in _PRINTF_DIRECTIVE.finditer(text):
        is_directive = match["type"] and (is_printf or PRINTF.match(text, match.start()))
        if not is_directive:
            if match[0] != "%%" and not (match["type"] == "m" or lone_percent):
                lone_percent = match.start(), match.start() + 1
        elif match["type"] != "m":  # strerror(errno) takes no argument
            is_implicit = not (match["position"] or match["name"])
            implicit_count += is_implicit
            argument = match["name"] or match["position"] or str(implicit_count)
            value_type = _TYPE_ALIASES.get(match["type"], match["type"])
            placeholders.append(Placeholder(argument, value_type, match.span(), is_implicit))
            syntaxes.add("printf")
    return GuessedPlaceholders(placeholders, syntaxes, lone_percent)


def guess_placeholders(src: str, mt: str, allows_printf: bool = True) -> tuple[list[Placeholder], list[Placeholder]]:
    """Return the placeholders of `src` and of `mt`.

    Raise `FormatSyntaxError` if `src` is a valid printf format and `mt` has a lone percent sign.
    """
    source = _guess(src, None, allows_printf)
    target = _guess(mt, source.syntaxes, allows_printf)
    has_all_directives = len(target.placeholders) >= len(source.placeholders)
    if "printf" in source.syntaxes and target.lone_percent and not source.lone_percent and has_all_directives:
        raise build_lone_percent_error(target.lone_percent[0])
    # In "${price}" and "#{rank}" the sign may be text, which a translation moves or replaces.
    target_arguments = {placeholder.argument for placeholder in target.placeholders}
    placeholders = [
        placeholder._replace(argument=placeholder.argument[1:])
        if placeholder.argument[:2] in ("${", "#{")
        and placeholder.argument not in target_arguments
        and placeholder.argument[1:] in target_arguments
        and (placeholder.argument[0] == "#" or "$" in mt)
        else placeholder
        for placeholder in source.placeholders
    ]
    return placeholders, target.placeholders
