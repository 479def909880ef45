"""Android's string resources: `string`, `plurals` and `string-array` in `res/values*/`."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

from qe_data.io.formats.cat.raw_xml import MARKUP
from qe_data.io.formats.cat.xml_stream import Element, get_local_name
from qe_data.io.formats.message_metadata import PLURAL_CATEGORIES
from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceText
from qe_data.io.formats.resources.xml_document import COMMENT, XmlDocument, build_content_edit

__all__ = ["COMMENT", "build_edits", "parse"]

_TAG_MARKER = "\0"  # XML cannot hold it, so it stands for a styling tag while the text is unescaped
_TOKEN = re.compile(r"""\\u[0-9A-Fa-f]{4}|\\[^\0]|["'\0]|[ \t\r\n]+""")
_REFERENCE = re.compile(r"\s*[@?](?:[\w.]+:)?\w+/[\w.]+\s*|\s*@null\s*")
_PROTECTED_SPAN = re.compile(r"<(\w+:g)\b[^>]*>([^<]+)</\1>")  # xliff:g
_TAG = re.compile(r"</?([A-Za-z][\w:.-]*)(?:\s[^<>]*)?/?>")
_STYLING_TAGS = {"b", "i", "u", "a", "em", "big", "small", "sub", "sup", "strike", "tt", "font", "annotation"}
_ESCAPE_TABLE = str.maketrans({"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\u000d"})
_COLLAPSIBLE_SPACE = re.compile(r"^ | $|(?<= ) ")
_APOSTROPHE_ERROR = "An apostrophe is not escaped, which fails the Android build; write it as \\'."


def _iter_content(document: XmlDocument, element: Element, tags: list[str]) -> Iterator[str]:
    """Yield the text of `element` with a marker for each styling tag, which is appended to `tags`."""
    yield element.text or ""
    for child in element:
        if not isinstance(child.tag, str):
            yield document.get_entity_text(child)
        elif get_local_name(child) == "g":
            yield from _iter_content(document, child, tags)
        else:
            start_tag = MARKUP.match(document.text, document.spans[child][0])
            assert start_tag
            tags.append(start_tag[0])
            yield _TAG_MARKER
            if not start_tag[0].endswith("/>"):
                yield from _iter_content(document, child, tags)
                tags.append(f"</{start_tag['prefix'] or ''}{start_tag['name']}>")
                yield _TAG_MARKER
        yield child.tail or ""


def _unescape(content: str, tags: list[str]) -> tuple[str, bool]:
    """Return the text as aapt compiles it, and whether it has an apostrophe that aapt rejects."""
    remaining_tags, is_quoted, has_bare_apostrophe = iter(tags), False, False

    def decode_token(match: re.Match[str]) -> str:
        nonlocal is_quoted, has_bare_apostrophe
        token = match[0]
        if token[0] == "\\":
            return chr(int(token[2:], 16)) if len(token) > 2 else {"n": "\n", "t": "\t"}.get(token[1], token[1])
        if token == '"':
            is_quoted = not is_quoted
            return ""
        has_bare_apostrophe |= token == "'" and not is_quoted
        return next(remaining_tags) if token == _TAG_MARKER else token if is_quoted or token == "'" else " "

    text = _TOKEN.sub(decode_token, content.strip(" \t\r\n"))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), has_bare_apostrophe


def _list_values(entry: Element) -> list[tuple[str, Element]]:
    """Return the key and the element of each string of a top-level `entry`."""
    name = entry.get("name", "") + (f"@{product}" if (product := entry.get("product", "default")) != "default" else "")
    if entry.tag == "string":
        return [(name, entry)]
    return [(f"{name}[{item.get('quantity', index)}]", item) for index, item in enumerate(entry.iterchildren("item"))]


def parse(resource: ResourceText) -> list[Catalog]:
    document, messages = XmlDocument(resource, "resources"), []
    requires_escapes = "composeResources" not in resource.path.parts  # Compose Multiplatform does not run aapt
    for entry in document.root.iterchildren("string", "plurals", "string-array"):
        if "false" in (entry.get("translatable"), document.root.get("translatable")):
            continue
        for key, element in _list_values(entry):
            tags: list[str] = []
            content = "".join(_iter_content(document, element, tags))
            if _REFERENCE.fullmatch(content):
                continue
            text, has_bare_apostrophe = _unescape(content, tags)
            category = element.get("quantity") if element.get("quantity") in PLURAL_CATEGORIES else None
            messages.append(
                Message(
                    key,
                    text,
                    document.spans[element],
                    group=None if element is entry else key.rpartition("[")[0] + "[]",
                    plural_category=category,
                    is_declared_plural=bool(category),
                    message_format=None if entry.get("formatted") == "false" else "android",
                    syntax_error=_APOSTROPHE_ERROR if has_bare_apostrophe and requires_escapes else None,
                )
            )
    return [Catalog(messages)]


def _escape(text: str) -> str:
    text = re.sub(r"^[@?]", r"\\\g<0>", text.translate(_ESCAPE_TABLE))
    return _COLLAPSIBLE_SPACE.sub(r"\\u0020", text)


def _serialize_content(new_text: str, old_content: str) -> str:
    """Serialise `new_text` with markup in the style of `old_content`: CDATA, escaped tags or child elements."""
    if "<![CDATA[" in old_content:
        return f"<![CDATA[{_escape(new_text).replace(']]>', ']]]]><![CDATA[>')}]]>"
    element_names = {tag[1] for tag in _TAG.finditer(old_content)} | (set() if "&lt;" in old_content else _STYLING_TAGS)
    tags = [tag[0] for tag in _TAG.finditer(new_text) if tag[1] in element_names]
    marked_text = _TAG.sub(lambda tag: _TAG_MARKER if tag[1] in element_names else tag[0], new_text)
    content = escape(_escape(marked_text))
    protected_spans: dict[str, list[str]] = {}
    for span in _PROTECTED_SPAN.finditer(old_content):
        protected_spans.setdefault(span[2], []).append(span[0])
    protected_spans[_TAG_MARKER] = tags
    pattern = "|".join([*map(re.escape, sorted(protected_spans, key=len, reverse=True)), r"&\w+;", r"\\u\w{4}", r"\\."])
    return re.sub(pattern, lambda match: (protected_spans.get(match[0]) or [match[0]]).pop(0), content)


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    start, end, _ = build_content_edit(resource, message.span, "")
    yield build_content_edit(resource, message.span, _serialize_content(new_text, resource.text[start:end]))
