"""Apple's `.stringsdict` files: XML property lists that hold the plurals of a `.strings` file."""

from collections.abc import Iterator

from qe_data.io.formats.cat.xml_stream import Element
from qe_data.io.formats.message_metadata import PLURAL_CATEGORIES
from qe_data.io.formats.resources.messages import Catalog, Message, ResourceText
from qe_data.io.formats.resources.xml_document import COMMENT, XmlDocument, build_text_edits

__all__ = ["COMMENT", "build_edits", "parse"]

build_edits = build_text_edits


def _iter_members(dictionary: Element) -> Iterator[tuple[str, Element]]:
    for key in dictionary.iterchildren("key"):
        if (value := next(key.itersiblings("*"), None)) is not None:
            yield key.text or "", value


def _parse_entry(document: XmlDocument, key: str, entry: Element) -> Iterator[Message]:
    """Yield the format string as `key`, and each variable's forms as `key[@variable][one]`."""
    for name, value in _iter_members(entry):
        if name == "NSStringLocalizedFormatKey":
            yield Message(key, "".join(document.iter_text(value)), document.spans[value], message_format="apple")
        for category, form in _iter_members(value):
            if category in PLURAL_CATEGORIES:
                group, text = f"{key}[@{name}]", "".join(document.iter_text(form))
                yield Message(
                    f"{group}[{category}]",
                    text,
                    document.spans[form],
                    group,
                    category,
                    is_declared_plural=True,
                    message_format="apple",
                )


def parse(resource: ResourceText) -> list[Catalog]:
    document = XmlDocument(resource, "plist")
    entries = (member for dictionary in document.root.iterchildren("dict") for member in _iter_members(dictionary))
    return [Catalog([message for key, entry in entries for message in _parse_entry(document, key, entry)])]
