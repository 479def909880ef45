"""The model that all resource formats parse into, and the flattening of nested keys."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from qe_data.io.formats.message_metadata import PLURAL_CATEGORIES

Span = tuple[int, int]  # [start, end) in the file's decoded text

_LINE_ENDING = re.compile(r"\r\n?|\n")
_PLURAL_SUFFIX = re.compile(rf"(.+)_({'|'.join(PLURAL_CATEGORIES)})", re.DOTALL)


class ResourceSyntaxError(ValueError):
    """A file that its format's parser rejects. The message includes the remedy."""

    def __init__(self, line_number: int, message: str) -> None:
        super().__init__(message)
        self.line_number = line_number


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


@dataclass(frozen=True)
class ResourceText:
    """A decoded file. `language` is the one that its path names."""

    path: Path
    text: str
    encoding: str
    language: str | None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_ENDING.finditer(self.text))]

    @cached_property
    def line_ending(self) -> str:
        return match[0] if (match := _LINE_ENDING.search(self.text)) else "\n"

    def get_line_number(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)


@dataclass(slots=True)
class Message:
    """One translatable string: `text` is its unescaped value, and `span` locates its serialised form."""

    key: str
    text: str
    span: Span
    group: str | None = None  # the key of the plural, array or Fluent message that it is part of
    plural_category: str | None = None
    is_declared_plural: bool = False  # by the format's syntax, and not only by a key that ends in a category
    message_format: str | None = None
    comments: tuple[str, ...] = ()
    syntax_error: str | None = None
    status: str | None = None  # confirmed or unconfirmed, in formats with states
    draft_edit: Edit | None = None  # sets its state to a draft


@dataclass
class Catalog:
    """One language's messages, in file order. `language` is the one that the file declares."""

    messages: list[Message]
    language: str | None = None
    repeated_keys: list[str] = field(default_factory=list)

    def attach_comments(self, resource: ResourceText, comment_pattern: re.Pattern[str]) -> None:
        """Attach each comment to the message whose line it ends, else to the next one or the group it opens."""
        groups = defaultdict(list)
        for message in self.messages:
            groups[message.group].append(message)
        ordered = sorted(self.messages, key=lambda message: message.span)
        for previous, following in zip([None, *ordered], [*ordered, None], strict=True):
            gap_start = previous.span[1] if previous else 0
            gap_end = following.span[0] if following else len(resource.text)
            for comment in comment_pattern.finditer(resource.text, gap_start, gap_end):
                previous_line, line, following_line = map(
                    resource.get_line_number, (gap_start - 1, comment.start(), gap_end)
                )
                if previous and previous_line == line and (not following or following_line != line):
                    previous.comments += (comment[0],)
                elif following:
                    opens_group = following.group is not None and groups[following.group][0] is following
                    for message in groups[following.group] if opens_group else [following]:
                        message.comments += (comment[0],)


class Scalar(NamedTuple):
    """A string in a JSON or YAML tree, with the comments that its parent object gives it."""

    text: str
    span: Span
    comments: tuple[str, ...] = ()


def flatten_tree(node: Any, key_path: tuple[str, ...] = (), is_plural_form: bool = False) -> Iterator[Message]:
    """Yield the scalars under `node` with dotted keys. Plurals are `key.one` among categories only, or `key_one`."""
    if isinstance(node, Scalar):
        message = Message(".".join(key_path), node.text, node.span, comments=node.comments)
        if is_plural_form:
            message.group, message.plural_category = ".".join(key_path[:-1]), key_path[-1]
        elif suffix := _PLURAL_SUFFIX.fullmatch(message.key):
            message.group, message.plural_category = suffix[1], suffix[2]
        yield message
    elif isinstance(node, list):
        for index, item in enumerate(node):
            yield from flatten_tree(item, (*key_path, str(index)))
    elif isinstance(node, dict):
        is_plural = bool(key_path) and node.keys() <= set(PLURAL_CATEGORIES)
        for name, child in node.items():
            yield from flatten_tree(child, (*key_path, name), is_plural)
