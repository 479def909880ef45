"""Streaming XML, one unit at a time, in constant memory. No entity is resolved and no DTD is fetched."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from qe_data.io.files import File, open_bytes
from qe_data.runtime.errors import InputError

Element = Any
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# XML forbids control characters, yet tools export them. Each becomes this noncharacter, so only its unit is skipped.
CONTROL_MARKER = "\ufdd0"
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&\#(?:x0*(?:[0-8bcef]|1[0-9a-f])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.IGNORECASE
)
_CHUNK_SIZE = 1 << 16


def select_lossless_codec(start: bytes) -> str:
    """Return a codec, by the bytes at `start`, that keeps markup readable and round-trips every byte."""
    return {b"\xff\xfe": "utf-16-le", b"<\0": "utf-16-le", b"\xfe\xff": "utf-16-be", b"\0<": "utf-16-be"}.get(
        start[:2], "latin-1"
    )


def replace_control_characters(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _read_sanitized_chunks(path: File) -> Iterator[bytes]:
    with open_bytes(path) as file:
        chunk, rest = file.read(_CHUNK_SIZE), ""
        codec = select_lossless_codec(chunk)
        decode = codecs.getincrementaldecoder(codec)().decode
        while chunk:
            text, chunk = rest + decode(chunk), file.read(_CHUNK_SIZE)
            cut = text.rfind("&", -12) if chunk and "&" in text[-12:] else len(text)  # not through a reference
            text, rest = text[:cut], text[cut:]
            yield _CONTROL.sub(f"&#{ord(CONTROL_MARKER)};", text).encode(codec)


def iter_overlapping_chunks(path: File) -> Iterator[str]:
    """Yield the text of `path` in overlapping chunks, for finding a short XML comment that the parser drops."""
    with open_bytes(path) as file:
        chunk = previous_chunk = file.read(_CHUNK_SIZE)
        codec = select_lossless_codec(chunk)
        while chunk:
            chunk = file.read(_CHUNK_SIZE)
            yield (previous_chunk + chunk).decode(codec, "replace")
            previous_chunk = chunk


def iter_elements(path: File, root: str | tuple[str, ...] | None, *names: str) -> Iterator[Element]:
    """Yield each complete element in `names`, then free it and its predecessors. The root must be named in `root`."""
    tags = [name if "{" in name else f"{{*}}{name}" for name in names]
    parser = etree.XMLPullParser(
        tag=tags, resolve_entities=False, no_network=True, load_dtd=False,
        remove_comments=True, remove_pis=True,
    )  # fmt: skip
    try:
        for chunk in _read_sanitized_chunks(path):
            parser.feed(chunk)
            for _, element in parser.read_events():
                if next(element.iterancestors(*tags), None) is not None:
                    continue  # it is part of the enclosing element, which must stay whole
                if (entity := next(element.iter(etree.Entity), None)) is not None:
                    raise InputError(
                        f"{path}, line {element.sourceline}: the entity {entity.text} is not resolved; spell it out"
                    )
                yield element
                element.clear()
                for finished in (element, *element.iterancestors()):
                    while finished.getparent() is not None and finished.getprevious() is not None:
                        del finished.getparent()[0]
        root_name = get_local_name(parser.close())
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not well-formed XML, or past a limit ({error.msg}); export it again"
        ) from error
    if (roots := (root,) if isinstance(root, str) else root) and root_name not in roots:
        raise InputError(f"{path}: the root element is <{root_name}>, not <{roots[0]}>; check the file's extension")


def get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def get_attribute(element: Element, namespace: str, name: str) -> str | None:
    return element.get(f"{{{namespace}}}{name}")
