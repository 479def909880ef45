"""ICU MessageFormat: its arguments, and the text of each branch of a plural or select."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

lazy from pyicumessageformat import Parser

from qe_data.text.placeholders.syntax import FormatSyntaxError, Span

ICU_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")


class IcuArgument(NamedTuple):
    name: str
    type: str | None
    span: Span
    branches: dict[str, list[IcuArgument]]  # the arguments inside each branch, by selector
    is_hash: bool  # `#`, the number of the enclosing plural


def _convert_nodes(nodes: list[Any]) -> list[IcuArgument]:
    return [
        IcuArgument(
            node["name"],
            node.get("type"),
            (node["start"], node["end"]),
            {selector: _convert_nodes(branch) for selector, branch in node.get("options", {}).items()},
            node.get("hash", False),
        )
        for node in nodes
        if isinstance(node, dict)
    ]


def parse_icu(text: str) -> list[IcuArgument]:
    """Return the top-level arguments of `text`, or raise `FormatSyntaxError`. A missing `other` is no syntax error."""
    try:
        return _convert_nodes(Parser({"include_indices": True, "require_other": False}).parse(text))
    except SyntaxError as error:
        reason = str(error)[:100] if error.msg else "the message ends too early"
        raise FormatSyntaxError(reason[:1].lower() + reason[1:]) from error


def iter_arguments(arguments: list[IcuArgument]) -> Iterator[IcuArgument]:
    """Yield `arguments` and, depth first, those inside their branches."""
    for argument in arguments:
        yield argument
        for branch in argument.branches.values():
            yield from iter_arguments(branch)
