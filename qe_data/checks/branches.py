"""Splitting an ICU message with `plural` or `select` arguments into plain sentences, one for each branch."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qe_data.checks.findings import Finding, Span, TextEdit

_CHOICE = r"\{\s*(?P<name>\w+)\s*,\s*(?P<type>plural|select|selectordinal)\s*,"
ICU_CHOICE = re.compile(_CHOICE)
_ARGUMENT = r"\{\{[^{}]*\}\}|\{[^{}]*\}"  # Angular doubles the braces
# The ICU parser returns no source offsets, and findings need them. It still decides whether a message is valid.
_TOKEN = re.compile(rf"''|'[{{}}#](?:[^']|'')*'|{_CHOICE}\s*(?:offset\s*:\s*\d+)?|{_ARGUMENT}|[{{}}#]")
_SELECTOR = re.compile(r"\s*(?:(?P<selector>[^\s{}]+)\s*\{|\})")
_MAX_DEPTH = 8
_MAX_EXPANSION = 50  # the length of all rendered branches, in lengths of their message
_EXACT_SELECTOR = re.compile(r"zero|two|=\d+")
# A branch for one exact count may say it in words, as in "no files", where the source has only `#`.
_COUNT_KINDS = ("negation", "number_mismatch", "too_short", "addition", "omission")
_NUMBER_PLACEHOLDER = "{n}"

Selection = dict[str, str]  # the selector of the branch to take, by argument name


class _Choice(NamedTuple):
    name: str
    branches: dict[str, list[_Node]]


class _Number(NamedTuple):
    offset: int  # of a `#`


type _Node = range | _Number | _Choice


class BranchText(NamedTuple):
    """The text that a message shows for one selection, and the offset in the message of each of its characters."""

    text: str
    offsets: list[int]

    def map_span(self, span: Span | None) -> Span | None:
        """Return the span of the message that covers `span` of `text`."""
        if span is None or not self.offsets:
            return None
        start, end = span
        if start >= end:
            offset = self.offsets[start] if start < len(self.offsets) else self.offsets[-1] + 1
            return offset, offset
        return self.offsets[start], self.offsets[end - 1] + 1


class Branch(NamedTuple):
    src: BranchText
    mt: BranchText
    is_added_count: bool  # whether it is for an exact count that has no branch in the source

    def map_finding(self, finding: Finding) -> Finding:
        """Return `finding` with offsets into the whole messages. An edit that crosses ICU syntax is dropped."""
        if self.is_added_count and finding.kind in _COUNT_KINDS:
            finding = finding._replace(severity="minor", probability=0.0)
        edit = finding.edit
        if edit:
            span = self.mt.map_span(edit.span)
            is_contiguous = span and span[1] - span[0] == edit.span[1] - edit.span[0]
            is_plain = not any(character in edit.replacement for character in "{}#")
            edit = TextEdit(span, edit.replacement) if span and is_contiguous and is_plain else None
        return finding._replace(
            span=self.mt.map_span(finding.span), src_span=self.src.map_span(finding.src_span), edit=edit
        )


def _parse_nodes(text: str, offset: int, depth: int, is_plural: bool) -> tuple[list[_Node], int]:
    """Parse from `offset` to the brace that closes the branch. Raises ValueError if `text` is malformed."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"ICU arguments are nested deeper than {_MAX_DEPTH}")
    nodes: list[_Node] = []
    while token := _TOKEN.search(text, offset):
        nodes.append(range(offset, token.start()))
        offset = token.end()
        if token["name"]:
            branches = {}
            while (selector := _SELECTOR.match(text, offset)) and selector["selector"]:
                has_number = is_plural or token["type"] != "select"
                branches[selector["selector"]], offset = _parse_nodes(text, selector.end(), depth + 1, has_number)
            if not (selector and branches):
                raise ValueError(f"the ICU argument '{token['name']}' is not closed")
            nodes.append(_Choice(token["name"], branches))
            offset = selector.end()
        elif token[0] == "}" and depth:
            return nodes, offset
        elif token[0] in ("{", "}"):
            raise ValueError(f"unbalanced brace at offset {token.start()}")
        elif token[0] == "#" and is_plural:
            nodes.append(_Number(token.start()))
        else:
            nodes.append(range(token.start(), offset - (token[0] == "''")))
    if depth:
        raise ValueError("an ICU branch is not closed")
    return [*nodes, range(offset, len(text))], len(text)


def _iter_selections(nodes: list[_Node], enclosing: Selection) -> Iterator[Selection]:
    """Yield one selection for each branch, not for each combination of branches."""
    for node in nodes:
        if isinstance(node, _Choice):
            for selector, children in node.branches.items():
                yield (selection := enclosing | {node.name: selector})
                yield from _iter_selections(children, selection)


def _choose_branch(choice: _Choice, selection: Selection) -> list[_Node]:
    selector = selection.get(choice.name, "other")
    equivalent = {"=1": "one", "one": "=1", "=0": "zero"}.get(selector, selector)
    available = (name for name in (selector, equivalent, "other") if name in choice.branches)
    return choice.branches[next(available, list(choice.branches)[-1])]


def _render(text: str, nodes: list[_Node], selection: Selection) -> BranchText:
    pieces, offsets = [], []
    for node in nodes:
        if isinstance(node, range):
            piece = BranchText(text[node.start : node.stop], list(node))
        elif isinstance(node, _Number):
            piece = BranchText(_NUMBER_PLACEHOLDER, [node.offset] * len(_NUMBER_PLACEHOLDER))
        else:
            piece = _render(text, _choose_branch(node, selection), selection)
        pieces.append(piece.text)
        offsets += piece.offsets
    return BranchText("".join(pieces), offsets)


def has_branches(src: str, mt: str) -> bool:
    return any("{" in text and ICU_CHOICE.search(text) for text in (src, mt))


def split_branches(src: str, mt: str) -> list[Branch]:
    """Return each branch of `mt` with the branch of `src` that it translates.

    Raises ValueError if either message is malformed.
    """
    src_nodes, mt_nodes = (_parse_nodes(text, 0, 0, False)[0] for text in (src, mt))
    src_selectors = {item for selection in _iter_selections(src_nodes, {}) for item in selection.items()}
    branches: dict[tuple[str, str], Branch] = {}
    remaining_length = _MAX_EXPANSION * (len(src) + len(mt))
    for selection in list(_iter_selections(mt_nodes, {})) or [{}]:
        src_text, mt_text = _render(src, src_nodes, selection), _render(mt, mt_nodes, selection)
        if (remaining_length := remaining_length - len(src_text.text) - len(mt_text.text)) < 0:
            raise ValueError("it has too many branches")
        is_added_count = any(_EXACT_SELECTOR.fullmatch(selector) for _, selector in selection.items() - src_selectors)
        branches.setdefault((src_text.text, mt_text.text), Branch(src_text, mt_text, is_added_count))
    return list(branches.values())
