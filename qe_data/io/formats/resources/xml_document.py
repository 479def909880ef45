"""A parsed XML resource with the position of each element in its text."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

from lxml import etree

from qe_data.io.formats.cat.raw_xml import MARKUP
from qe_data.io.formats.cat.xml_stream import Element, get_local_name
from qe_data.io.formats.resources.messages import Edit, Message, ResourceSyntaxError, ResourceText, Span

COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
MAX_ENTITY_CHARACTERS = 1000


class XmlDocument:
    """No DTD or external entity is fetched. An internal entity is expanded once, if it is short."""

    def __init__(self, resource: ResourceText, root_name: str) -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, encoding="utf-8")
        try:
            self.root = etree.fromstring(resource.text.encode(), parser)
        except etree.XMLSyntaxError as error:
            raise ResourceSyntaxError(
                error.lineno or 1, f"not well-formed XML, or past a limit ({error.msg}); correct it"
            ) from error
        if get_local_name(self.root) != root_name:
            raise ResourceSyntaxError(
                self.root.sourceline,
                f"the root element is <{get_local_name(self.root)}>, not <{root_name}>; check the file's extension",
            )
        declarations = dtd.iterentities() if (dtd := self.root.getroottree().docinfo.internalDTD) else ()
        self._entities = {
            entity.name: entity.content
            for entity in declarations
            if entity.content is not None and len(entity.content) <= MAX_ENTITY_CHARACTERS
        }
        self.text = resource.text
        self.spans: dict[Element, Span] = dict(
            zip(self.root.iter(etree.Element), _list_element_spans(self.text), strict=True)
        )

    def get_entity_text(self, node: Element) -> str:
        """Return the text that a child which is no element contributes: an entity's value, else nothing."""
        return self._entities.get(node.name, node.text) if node.tag is etree.Entity else ""

    def iter_text(self, element: Element) -> Iterator[str]:
        """Yield the text inside `element`, without comments and tags."""
        yield element.text or ""
        for child in element:
            yield from self.iter_text(child) if isinstance(child.tag, str) else [self.get_entity_text(child)]
            yield child.tail or ""


def _list_element_spans(text: str) -> list[Span]:
    """Return the span of every element of well-formed `text`, tags included, in document order."""
    spans: list[Span] = []
    open_indices: list[int] = []
    for tag in MARKUP.finditer(text):
        if tag["closes"]:
            index = open_indices.pop()
            spans[index] = spans[index][0], tag.end()
        elif tag["name"]:
            open_indices += [] if tag[0].endswith("/>") else [len(spans)]
            spans.append(tag.span())
    return spans


def escape_text(resource: ResourceText, text: str) -> str:
    """Escape `text` as character data, with the line ending of `resource`."""
    return escape(text, {"\r": "&#13;"}).replace("\n", resource.line_ending)


def build_content_edit(resource: ResourceText, element_span: Span, content: str) -> Edit:
    """Return the edit that sets the serialised `content` of the element at `element_span`, even if self-closing."""
    start_tag = MARKUP.match(resource.text, element_span[0])
    assert start_tag
    if start_tag.end() == element_span[1]:
        return Edit(
            start_tag.end() - 2, start_tag.end(), f">{content}</{start_tag['prefix'] or ''}{start_tag['name']}>"
        )
    return Edit(start_tag.end(), resource.text.rindex("</", *element_span), content)


def build_text_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    """Implement `build_edits` for a format whose messages are plain character data."""
    yield build_content_edit(resource, message.span, escape_text(resource, new_text))
