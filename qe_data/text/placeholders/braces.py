"""Formats whose placeholders stand in braces: Python's `str.format`, .NET's, Java's `MessageFormat` and Fluent."""

import re
from collections.abc import Iterator
from string import Formatter

lazy from fluent.syntax import FluentParser, ast

from qe_data.text.placeholders.syntax import FormatSyntaxError, Placeholder, Span

_PYTHON_FIELD = re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}")
_CSHARP_TOKEN = re.compile(r"\{\{|\}\}|\{([0-9]{1,6}) *(?:, *-?[0-9]+ *)?(?::[^{}]*)?\}|(?P<invalid>\{[^{}]*\}|[{}])")
_JAVA_TOKEN = re.compile(r"''|(?P<quoted>'(?:[^']|'')*+'?)|[{}]")
_JAVA_ELEMENT = re.compile(
    r"(?P<index>[0-9]{1,6})(?:,(?P<before>\s*)(?P<type>number|date|time|choice)(?P<after>\s*)(?:,(?P<style>.*))?)?",
    re.DOTALL,
)
_JAVA_NUMBER_STYLE = re.compile(r"integer|currency|percent|[^0#]*[0#].*")
_JAVA_TYPES = {None: "", "number": "number", "choice": "number", "date": "date", "time": "date"}
_JAVA_CHOICE_LIMIT = re.compile(r"[^#<≤]+[#<≤]")
_MAX_DEPTH = 20


def parse_python_brace_format(text: str) -> list[Placeholder]:
    """Parse with `string.Formatter`. As for `msgfmt`, the conversion and the format specification are the type."""
    try:
        fields = [field for _, *field in Formatter().parse(text) if field[0] is not None]
    except ValueError as error:
        raise FormatSyntaxError(str(error)) from error
    spans = [match.span() for match in _PYTHON_FIELD.finditer(text) if match[0] not in ("{{", "}}")]
    placeholders: list[Placeholder] = []
    for (name, specification, conversion), span in zip(fields, spans, strict=False):
        if placeholders and (not name) != placeholders[0].is_implicit and (name or placeholders[0].argument).isdigit():
            raise FormatSyntaxError("'{}' is mixed with numbered placeholders", span)
        position = sum(placeholder.is_implicit for placeholder in placeholders) if not name else None
        placeholders.append(Placeholder(name or str(position), f"{conversion or ''}{specification}", span, not name))
    return placeholders


def parse_csharp_format(text: str) -> list[Placeholder]:
    """Parse a .NET composite format string. The alignment and the format string are free to differ."""
    placeholders = []
    for match in _CSHARP_TOKEN.finditer(text):
        if match["invalid"]:
            raise FormatSyntaxError(f"'{match[0]}' is neither a numbered placeholder nor a doubled brace", match.span())
        if match[1]:
            placeholders.append(Placeholder(str(int(match[1])), "", match.span()))
    return placeholders


def _iter_java_elements(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the outermost pairs of braces in `text[start:end]` that no apostrophe quotes."""
    depth = opening = 0
    for token in _JAVA_TOKEN.finditer(text, start, end):
        if token[0] == "{":
            opening, depth = opening if depth else token.start(), depth + 1
            if depth > _MAX_DEPTH:
                raise FormatSyntaxError(f"braces are nested more than {_MAX_DEPTH} deep", token.span())
        elif token[0] == "}":
            if not depth:
                raise FormatSyntaxError("'}' has no opening brace", token.span())
            if not (depth := depth - 1):
                yield opening, token.end()
    if depth:
        raise FormatSyntaxError("'{' has no closing brace", (opening, opening + 1))


def _is_valid_java_style(format_type: str | None, style: str | None) -> bool:
    if format_type == "choice":
        return style is not None and all(map(_JAVA_CHOICE_LIMIT.match, style.split("|")))
    return format_type != "number" or style is None or _JAVA_NUMBER_STYLE.fullmatch(style.strip()) is not None


def parse_java_format(text: str, start: int = 0, end: int | None = None) -> list[Placeholder]:
    """Parse `text[start:end]` as a pattern of `java.text.MessageFormat`, where every lone apostrophe starts a quote."""
    placeholders = []
    for span in _iter_java_elements(text, start, len(text) if end is None else end):
        element = _JAVA_ELEMENT.fullmatch(text, span[0] + 1, span[1] - 1)
        if not (element and _is_valid_java_style(element["type"], element["style"])):
            raise FormatSyntaxError(f"'{text[span[0] : span[1]][:40]}' is not a valid placeholder", span)
        # Java ignores spaces around the type, and msgfmt does not, so they count as part of it.
        value_type = _JAVA_TYPES[element["type"]] + (element["before"] or "") + (element["after"] or "")
        placeholders.append(Placeholder(str(int(element["index"])), value_type, span))
        if element["type"] == "choice":
            placeholders += parse_java_format(text, *element.span("style"))
    # An argument that is typed in one placeholder has that type in all.
    types = {placeholder.argument: placeholder.type for placeholder in placeholders if placeholder.type}
    return [
        placeholder._replace(type=placeholder.type or types.get(placeholder.argument, ""))
        for placeholder in placeholders
    ]


def _iter_fluent_nodes(node: object) -> Iterator[object]:
    if isinstance(node, list):
        for child in node:
            yield from _iter_fluent_nodes(child)
    elif isinstance(node, ast.SyntaxNode):
        yield node
        yield from _iter_fluent_nodes(list(vars(node).values()))


def parse_fluent(text: str) -> list[Placeholder]:
    """Parse a Fluent pattern, and return its references to variables, terms and messages.

    A selector is not a placeholder: each language selects on what its grammar needs.
    """
    prefix = 'key = {""}'
    try:
        entry = FluentParser().parse(prefix + text.replace("\n", "\n ")).body[0]
    except RecursionError as error:
        raise FormatSyntaxError("braces are nested too deep") from error
    if isinstance(entry, ast.Junk):
        raise FormatSyntaxError(entry.annotations[0].message or "the pattern does not parse")
    assert isinstance(entry, ast.Message) and entry.span
    if entry.span.end < len(prefix) + len(text.rstrip()):
        raise FormatSyntaxError("text follows the end of the pattern")
    nodes = list(_iter_fluent_nodes(entry.value))
    selectors = [node.selector for node in nodes if isinstance(node, ast.SelectExpression)]
    in_selectors = set(map(id, _iter_fluent_nodes(selectors)))
    sigils: dict[type, str] = {ast.VariableReference: "$", ast.TermReference: "-", ast.MessageReference: ""}
    placeholders, search_start = [], 0
    for node in nodes:
        is_reference = isinstance(node, ast.VariableReference | ast.TermReference | ast.MessageReference)
        if is_reference and id(node) not in in_selectors:
            name = sigils[type(node)] + vars(node)["id"].name
            pattern = re.compile(rf"(?<=[{{(,\s]){re.escape(name)}(?![\w-])(?!\s*->)")
            match = pattern.search(text, search_start)
            placeholders.append(Placeholder(name, "", match.span() if match else (0, len(text))))
            search_start = match.end() if match else search_start
    return placeholders
