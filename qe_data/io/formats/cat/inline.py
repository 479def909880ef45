"""A segment's text apart from its inline codes, in TMX and XLIFF."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from qe_data.io.formats.cat.xml_stream import CONTROL_MARKER, Element, get_local_name
from qe_data.text.codes import InlineCode

_STANDALONE = {"ph", "it", "ut", "x"}  # native code, or a stand-in for it
_OPENING = {"bpt", "bx", "sc"}
_CLOSING = {"ept", "ex", "ec"}
_WRAPPING = {"g", "pc", "hi"}
_CODE_POINT = re.compile(r"(?:0*|0*10|0*[0-9a-f])[0-9a-f]{1,4}", re.IGNORECASE)
# Parts of a native code that a correct translation may change.
_LOCALISED_ATTRIBUTE = re.compile(
    r"""\s(?:alt|title|placeholder|aria-label|(?:xml:)?lang|\w*font)=(?:"[^"]*"?|'[^']*'?|&quot;.*?&quot;)|\\lang\w*"""
)
# White space, XLIFF's names for it, and its native codes in C, RTF, HTML, Word, OpenDocument, InDesign and memoQ.
_BREAK = re.compile(
    r"""^(?:\s+|(?:xlf:|x-)?(?:lb|pb|tab|br)|\\[ntr]|\\(?:tab|line|par)\b.*|&(?:nbsp|\#0*(?:9|1[03]|32|160)|\#x0*(?:[9ad]|[2a]0));)$
      | (?:<|&lt;)/?(?:\w+:)?(?:br|cr|tab|line-break|p|li|td)(?![\w-]) | <text:s\b
      | <mq:ch\s+val="(?:\s+|&\#\w+;)"
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Content(NamedTuple):
    text: str
    codes: list[InlineCode]

    @property
    def stored_codes(self) -> str:
        """The codes as a column holds them: JSON, or nothing."""
        return json.dumps(self.codes, ensure_ascii=False) if self.codes else ""


Piece = str | InlineCode | None  # text, a code without an offset yet, or a break between words


def _is_deleted(element: Element) -> bool:
    """Return whether `element` is a tracked deletion, as Trados and memoQ mark one."""
    return element.get("mtype") == "x-sdl-deleted" or element.get("{MQXliff}tctype") == "del"


def is_break(native_code: str | None) -> bool:
    """Return whether `native_code` stands for a space, a tab or a line break, and so separates words."""
    return bool(native_code and _BREAK.search(native_code))


def join_pieces(pieces: Iterable[Piece]) -> Content:
    """Join `pieces` into one text with each code's offset. A break becomes a space unless one is adjacent."""
    texts: list[str] = []
    codes, length, has_break = [], 0, False
    for piece in pieces:
        if isinstance(piece, InlineCode):
            codes.append(piece._replace(offset=length))
        elif piece:
            needs_space = has_break and texts and not (texts[-1][-1].isspace() or piece[0].isspace())
            texts.append(f" {piece}" if needs_space else piece)
            length, has_break = length + len(texts[-1]), False
        else:
            has_break |= piece is None
    return Content("".join(texts), codes)


def _get_code_name(code: Element) -> str:
    """Return the whole native code of `code`, else its id, which tools renumber between source and target."""
    native_code = " ".join(_LOCALISED_ATTRIBUTE.sub("", code.text or "").split())
    return native_code or code.get("copyOf") or code.get("id") or code.get("x", "")


def _get_pair_id(code: Element) -> str | None:
    return next(filter(None, map(code.get, ("startRef", "rid", "i", "id"))), None)


def iter_pieces(element: Element | None, breaks: Collection[str] = (), reference: str = "id") -> Iterator[Piece]:
    """Yield the text and codes of `element`. A code whose attribute `reference` is in `breaks` is white space."""
    if element is None:
        return
    names = {_get_pair_id(code): _get_code_name(code) for code in element.iter(*(f"{{*}}{name}" for name in _OPENING))}

    def iter_children(parent: Element) -> Iterator[Piece]:
        yield parent.text or ""
        for child in parent:
            kind = get_local_name(child)
            if kind in _STANDALONE or kind in _OPENING:
                yield InlineCode(0, "alone" if kind in _STANDALONE else "open", _get_code_name(child))
                described = (child.text, *map(child.get, ("ctype", "type", "subType", "equiv", "equiv-text")))
                if child.get(reference) in breaks or any(map(is_break, described)):
                    yield None
            elif kind in _CLOSING:
                yield InlineCode(0, "close", names.get(_get_pair_id(child)) or _get_code_name(child))
            elif kind == "cp":
                yield chr(int(child.get("hex"), 16)) if _CODE_POINT.fullmatch(child.get("hex", "")) else CONTROL_MARKER
            elif kind in _WRAPPING:
                name = child.get("copyOf") or child.get("id", "")
                yield from (InlineCode(0, "open", name), *iter_children(child), InlineCode(0, "close", name))
            elif not _is_deleted(child):
                yield from iter_children(child)
            yield child.tail or ""

    yield from iter_children(element)


def iter_text_slots(element: Element) -> Iterator[tuple[Element, int, str]]:
    """Yield each run of text that `iter_pieces` reads, with its parent and the number of elements before it there."""
    yield element, 0, element.text or ""
    for index, child in enumerate(element, 1):
        if not (get_local_name(child) in {*_STANDALONE, *_OPENING, *_CLOSING, "cp"} or _is_deleted(child)):
            yield from iter_text_slots(child)
        yield element, index, child.tail or ""


def parse_content(element: Element | None, breaks: Collection[str] = (), reference: str = "id") -> Content:
    if element is not None and not len(element):
        return Content(element.text or "", [])
    return join_pieces(iter_pieces(element, breaks, reference))
