""".NET's `.resx` and `.resw` resources."""

import re

from qe_data.io.formats.resources.messages import Catalog, Message, ResourceText
from qe_data.io.formats.resources.xml_document import COMMENT, XmlDocument, build_text_edits

__all__ = ["COMMENT", "build_edits", "parse"]

build_edits = build_text_edits

_FORMAT_ITEM = re.compile(r"\{\d+[,:}]")
_DESIGNER_PREFIX = ">>"  # Windows Forms' metadata on controls


def parse(resource: ResourceText) -> list[Catalog]:
    """Images, sizes and other typed data are not messages. Only a text with a format item is a format string."""
    document, messages = XmlDocument(resource, "root"), []
    for entry in document.root.iterchildren("data"):
        name, value = entry.get("name", ""), entry.find("value")
        is_string = entry.get("type", "System.String").startswith("System.String") and not entry.get("mimetype")
        if is_string and value is not None and not name.startswith(_DESIGNER_PREFIX):
            text = "".join(document.iter_text(value))
            message = Message(name, text, document.spans[value], comments=(entry.findtext("comment") or "",))
            message.message_format = "csharp-format" if _FORMAT_ITEM.search(text) else None
            messages.append(message)
    return [Catalog(messages)]
