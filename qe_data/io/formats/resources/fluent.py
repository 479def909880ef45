"""Fluent's `.ftl` files. A message's text is its whole pattern in Fluent syntax, selectors included."""

import logging
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from fluent.syntax import ast
from fluent.syntax import parse as parse_fluent

from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceSyntaxError, ResourceText, Span

log = logging.getLogger(__name__)

COMMENT = re.compile(r"^#(?!#)[^\r\n]*", re.MULTILINE)
_JUNK_ENTRY = re.compile(r"(?P<id>-?[A-Za-z][\w-]*) *= *(?P<value>.*?)(?=\r?\n +\.[\w-]+ *=|\Z)", re.DOTALL)
_INDENT = " " * 8  # deeper than an attribute's usual indentation


def _build_message(resource: ResourceText, key: str, group: str, span: Span) -> Message:
    """Return the pattern at `span`, dedented. Its span is trimmed to the text."""
    source = resource.text[slice(*span)]
    start = span[0] + len(source) - len(source.lstrip(" \r\n"))
    end = max(start, span[0] + len(source.rstrip(" \r\n")))
    first_line, line_break, rest = resource.text[start:end].replace("\r\n", "\n").partition("\n")
    return Message(key, first_line + line_break + textwrap.dedent(rest), (start, end), group, message_format="fluent")


def _parse_entry(resource: ResourceText, entry: Any) -> Iterator[Message]:
    """A term's attributes are grammatical data that is private to each language, so they are not messages."""
    is_term = isinstance(entry, ast.Term)
    name = "-" * is_term + entry.id.name
    attributes = [] if is_term else entry.attributes
    for key, pattern in [(name, entry.value), *((f"{name}.{item.id.name}", item.value) for item in attributes)]:
        if pattern is not None:
            yield _build_message(resource, key, name, (pattern.span.start, pattern.span.end))


def _parse_junk(resource: ResourceText, junk: Any) -> Iterator[Message]:
    """The runtime drops an entry that does not parse, so it is reported on its row, and the file is still read."""
    problem = junk.annotations[0].message if junk.annotations else "syntax error"
    if match := _JUNK_ENTRY.match(resource.text, junk.span.start, junk.span.end):
        message = _build_message(resource, match["id"], match["id"], match.span("value"))
        message.syntax_error = f"The message is not valid Fluent: {problem}."
        yield message
    else:
        line_number = resource.get_line_number(junk.span.start)
        log.warning("%s, line %d: skipped text that is not valid Fluent (%s)", resource.path, line_number, problem)


def parse(resource: ResourceText) -> list[Catalog]:
    if "\r" in resource.text and "\n" not in resource.text:
        raise ResourceSyntaxError(1, "Fluent does not end lines at a lone CR; save the file with LF or CRLF")
    messages: list[Message] = []
    for entry in parse_fluent(resource.text, with_spans=True).body:
        if isinstance(entry, ast.Message | ast.Term):
            messages += _parse_entry(resource, entry)
        elif isinstance(entry, ast.Junk):
            messages += _parse_junk(resource, entry)
    return [Catalog(messages)]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    """Continuation lines take the indentation of the old value's, so that a block's common indent is unchanged."""
    start, end = message.span
    line_prefix = resource.text[resource.text.rfind("\n", 0, start) + 1 : start]
    old_indents = re.findall(r"\n( +)\S", resource.text[start:end])
    indent = line_prefix if line_prefix.isspace() else min(old_indents, default=_INDENT)
    first_line, *other_lines = new_text.split("\n")
    yield Edit(start, end, resource.line_ending.join([first_line, *(line and indent + line for line in other_lines)]))
