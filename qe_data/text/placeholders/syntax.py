"""The result types that all placeholder parsers share, and parsers for formats that one pattern describes."""

import re
from collections.abc import Callable
from typing import NamedTuple

Span = tuple[int, int]


class Placeholder(NamedTuple):
    """One reference to an argument. A source and its translation must agree on `argument` and `type`."""

    argument: str  # a name, or a position that counts from 1
    type: str  # empty if the syntax has no types
    span: Span
    is_implicit: bool = False  # the position follows from the order in the text, as in `%s`


class FormatSyntaxError(ValueError):
    """A message is invalid at `span`. `replacement` corrects that span, where the correction is known."""

    def __init__(self, reason: str, span: Span | None = None, replacement: str | None = None) -> None:
        super().__init__(reason)
        self.span, self.replacement = span, replacement


Parser = Callable[[str], list[Placeholder]]


def build_pattern_parser(pattern: str) -> Parser:
    """Return a parser for a verbose regular expression.

    The last group that takes part in a match is the argument. A match with no group is an escape sequence, and one
    with the group `invalid` is a syntax error.
    """

    def parse(text: str) -> list[Placeholder]:
        placeholders = []
        for match in re.finditer(pattern, text, re.VERBOSE):
            if match.lastgroup == "invalid":
                raise FormatSyntaxError(f"'{match[0]}' starts no valid placeholder", match.span())
            if match.lastindex:
                placeholders.append(Placeholder("".join(match[match.lastindex].split()), "", match.span()))
        return placeholders

    return parse


def parse_lisp_format(text: str) -> list[Placeholder]:
    """Parse the tilde directives of Common Lisp and Scheme, whose arguments are consumed in order."""
    placeholders: list[Placeholder] = []
    for match in re.finditer(r"~(?:[-+\d,#vV]|'.)*[:@]*(.?)", text, re.DOTALL):
        directive = match[1].lower()
        if not directive or directive not in "asdboxrpcfeg$%&|~\n_t*?/()[];{}^<>wyik!q":
            raise FormatSyntaxError(f"'{match[0]}' is not a directive", match.span())
        if directive not in "%&|~\n_t":
            value_type = "integer" if directive in "dbox" else "object" if directive in "asw" else directive
            placeholders.append(Placeholder(str(len(placeholders) + 1), value_type, match.span()))
    return placeholders
