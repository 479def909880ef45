"""Writing TMX: a selection of another TMX file's units, each byte for byte, or new units from rows."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from lxml import etree

from qe_data.io.columns import Row
from qe_data.io.files import open_bytes
from qe_data.io.formats.cat.raw_xml import MARKUP, escape_as_ascii
from qe_data.io.formats.cat.xml_stream import XML_LANG, select_lossless_codec
from qe_data.io.formats.table import format_cell

_CHUNK_SIZE = 2**20
# A unit's tags, and the markup that may hold look-alikes. Unterminated markup matches up to the end of the buffer.
_UNIT_TAG = re.compile(
    r"""<(?:!--.*?(?:-->|\Z) | !\[CDATA\[.*?(?:\]\]>|\Z) | \?.*?(?:\?>|\Z)
        | (?P<closes>/)?(?:[\w.-]++:)?(?P<name>tu)(?=[\s/>])(?:[^>"']|"[^"]*"|'[^']*')*+>)""",
    re.DOTALL | re.VERBOSE,
)
_FORBIDDEN_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # in XML
_PROPERTY_TYPES = {"doc": "x-document"}
_UNIT_COLUMNS = ("src", "tgt", "lp", "src_codes", "mt_codes", "qe_findings", "qe_error")
_TMX_DATE = re.compile(r"\d{8}T\d{6}Z")


def format_language_tag(language: str) -> str:
    """Return a normalised language code as XML spells it: `zh_hant_tw` is `zh-Hant-TW`."""
    primary, *subtags = language.split("_")
    return "-".join([primary, *(subtag.title() if len(subtag) == 4 else subtag.upper() for subtag in subtags)])


def _replace_forbidden_characters(text: str) -> str:
    return _FORBIDDEN_CHARACTER.sub(" ", text)


def _list_reasons(row: Row) -> list[str]:
    blocking = (finding for finding in row.get("qe_findings") or () if finding["severity"] != "minor")
    return [
        _replace_forbidden_characters(f"Rejected ({finding['kind']}): {finding['message']}") for finding in blocking
    ]


def _split_units(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the text of each unit of well-formed TMX, after the text before it. The last item has no unit."""
    buffer = ""
    for chunk in chunks:
        buffer, offset, start = buffer + chunk, 0, 0
        for tag in _UNIT_TAG.finditer(buffer):
            if tag["name"] and not tag["closes"]:
                start = tag.start()
            if tag["closes"] or (tag["name"] and tag[0].endswith("/>")):
                yield buffer[offset:start], buffer[start : tag.end()]
                offset = tag.end()
        buffer = buffer[offset:]
    yield buffer, ""


def _add_notes(unit: str, notes: Iterable[str]) -> str:
    start_tag = MARKUP.match(unit)
    assert start_tag
    name = f"{start_tag['prefix'] or ''}note"
    return (
        start_tag[0] + "".join(f"<{name}>{escape_as_ascii(note)}</{name}>" for note in notes) + unit[start_tag.end() :]
    )


def copy_units(original: Path, path: Path, rejections: Iterable[tuple[int, Row]], is_rejected: bool) -> None:
    """Copy `original` to `path` with only the rejected units and their reasons, or with only the others.

    `rejections` has the number of each rejected row's unit, from 1 and ascending, and that row's results.
    """
    with open_bytes(original) as file, open_bytes(path, "wb") as output:
        codec = select_lossless_codec(file.read(2))
        file.seek(0)
        rejections = iter(rejections)
        rejection = next(rejections, None)
        chunks = codecs.iterdecode(iter(partial(file.read, _CHUNK_SIZE), b""), codec)
        for number, (before, unit) in enumerate(_split_units(chunks), 1):
            reasons = []
            while rejection and rejection[0] == number:
                reasons += _list_reasons(rejection[1])
                rejection = next(rejections, None)
            if not unit or bool(reasons) == is_rejected:
                output.write((before + (_add_notes(unit, reasons) if reasons else unit)).encode(codec))
            elif before.strip():
                output.write(before.rstrip().encode(codec))


def _build_unit(row: Row) -> etree.Element:
    unit = etree.Element("tu")
    for reason in _list_reasons(row):
        etree.SubElement(unit, "note").text = reason
    for name, value in row.items():
        if name == "changedate" and _TMX_DATE.fullmatch(str(value)):
            unit.set(name, value)
        elif name not in _UNIT_COLUMNS and value not in (None, ""):
            property_type = _PROPERTY_TYPES.get(name) or _replace_forbidden_characters(f"x-{name}")
            etree.SubElement(unit, "prop", type=property_type).text = _replace_forbidden_characters(
                str(format_cell(value))
            )
    for language, side in zip(row["lp"].split("-"), ("src", "tgt"), strict=True):
        variant = etree.SubElement(unit, "tuv", {XML_LANG: format_language_tag(language)})
        etree.SubElement(variant, "seg").text = _replace_forbidden_characters(row[side])
    return unit


def write_units(rows: Iterable[Row], source_language: str, path: Path) -> None:
    """Write `rows`, which have `src`, `tgt` and `lp`, as TMX 1.4. Other columns become properties."""
    header = {
        "creationtool": "Precedent",
        "creationtoolversion": version("precedent-qe"),
        "segtype": "sentence",
        "o-tmf": "none",
        "adminlang": "en",
        "srclang": format_language_tag(source_language),
        "datatype": "plaintext",
    }
    with open_bytes(path, "wb") as file, etree.xmlfile(file, encoding="utf-8") as writer:
        writer.write_declaration()
        with writer.element("tmx", version="1.4"):
            writer.write("\n", etree.Element("header", header), "\n")
            with writer.element("body"):
                for row in rows:
                    writer.write("\n", _build_unit(row))
