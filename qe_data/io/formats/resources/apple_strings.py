"""Apple's `.strings` files. The plist libraries report no positions and drop comments, so this is a tokenizer."""

import re
from collections.abc import Iterator

from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceSyntaxError, ResourceText

COMMENT = re.compile(r"/\*.*?\*/|//[^\r\n]*", re.DOTALL)
_GAP = rf"(?>[\s\ufeff]+|{COMMENT.pattern})*+"
_STRING = r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' | [\w$:./-]++ """
_ENTRY = re.compile(
    rf"(?P<key>{_STRING}) {_GAP} (?: = {_GAP} (?P<value>{_STRING}) {_GAP} )? ;+", re.DOTALL | re.VERBOSE
)
_LEADING_GAP = re.compile(_GAP, re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[Uu]([0-9A-Fa-f]{4})|([0-7]{1,3})|(.))", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_ESCAPE_TABLE = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def _decode_escape(match: re.Match[str]) -> str:
    if match[3]:
        return _ESCAPED_CHARACTERS.get(match[3], match[3])
    return chr(int(match[1], 16) if match[1] else int(match[2], 8))


def _unescape(token: str) -> str:
    text = _ESCAPE.sub(_decode_escape, token[1:-1].replace("\r\n", "\n")) if token[0] in "\"'" else token
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins escaped surrogate pairs


def parse(resource: ResourceText) -> list[Catalog]:
    text, offset, messages = resource.text, 0, []
    while (gap := _LEADING_GAP.match(text, offset)) and gap.end() < len(text):
        if not (entry := _ENTRY.match(text, gap.end())):
            raise ResourceSyntaxError(
                resource.get_line_number(gap.end()),
                'not an entry of the form "key" = "value"; add the missing semicolon, or escape a quote as \\"',
            )
        key, offset = _unescape(entry["key"]), entry.end()
        # `"key";` is short for a value that equals the key.
        value, span = (
            (_unescape(entry["value"]), entry.span("value")) if entry["value"] else (key, (entry.end("key"),) * 2)
        )
        messages.append(Message(key, value, span, message_format="apple"))
    return [Catalog(messages)]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    start, end = message.span
    yield Edit(start, end, f'{" = " if start == end else ""}"{new_text.translate(_ESCAPE_TABLE)}"')
