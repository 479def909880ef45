"""Java's `.properties` resource bundles."""

import re
from collections.abc import Iterator

import javaproperties

from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceSyntaxError, ResourceText

COMMENT = re.compile(r"(?<![^\r\n])[ \t\f]*[#!][^\r\n]*")
_KEY_AND_SEPARATOR = re.compile(
    r"[ \t\f]*(?:\\(?:\r\n|.)|[^\\=: \t\f\r\n])*+(?P<separator>[ \t\f]*[=:]?[ \t\f]*)", re.DOTALL
)
_MESSAGE_FORMAT_ARGUMENT = re.compile(r"\{\d+[,}]")
_PRINTF_CONVERSION = re.compile(r"(?<![\d%])%(?:\d+\$)?[-#+0,(]*\d*(?:\.\d+)?[sdf]")
_ESCAPE_TABLE = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\f": "\\f"})


def _detect_message_format(text: str) -> str | None:
    """Only a message with arguments passes through a formatter, so only there is an apostrophe a quote."""
    if _MESSAGE_FORMAT_ARGUMENT.search(text):
        return "java-format"
    return "java-printf-format" if _PRINTF_CONVERSION.search(text) else None


def parse(resource: ResourceText) -> list[Catalog]:
    messages, offset = [], 0
    try:
        for element in javaproperties.parse(resource.text):
            if isinstance(element, javaproperties.KeyValue) and (prefix := _KEY_AND_SEPARATOR.match(element.source)):
                # The span starts at the separator, which an entry with no value lacks.
                span = offset + prefix.start("separator"), offset + len(element.source.rstrip("\r\n"))
                messages.append(
                    Message(element.key, element.value, span, message_format=_detect_message_format(element.value))
                )
            offset += len(element.source)
    except javaproperties.InvalidUEscapeError as error:
        raise ResourceSyntaxError(
            resource.get_line_number(offset), f"{error}; write four hexadecimal digits, or double the backslash"
        ) from error
    return [Catalog(messages)]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    old_value = resource.text[slice(*message.span)]
    separator = match[0] if (match := re.match(r"[ \t\f]*[=:][ \t\f]*|[ \t\f]+", old_value)) else "="
    value = re.sub(r"^[ =:]", r"\\\g<0>", new_text.translate(_ESCAPE_TABLE))
    # Java 8 reads these files as ISO-8859-1, so an ASCII file stays ASCII.
    encoding = "ascii" if resource.text.isascii() else resource.encoding
    yield Edit(*message.span, separator + value.encode(encoding, "javapropertiesreplace").decode(encoding))
