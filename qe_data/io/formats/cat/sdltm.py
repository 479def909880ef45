"""A Trados memory, which is an SQLite database."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePath
from urllib.parse import quote

from lxml import etree

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, Skipped, check_size, open_bytes
from qe_data.io.formats.cat.inline import Content, Piece, is_break, join_pieces
from qe_data.io.formats.cat.xml_stream import replace_control_characters
from qe_data.runtime.errors import InputError
from qe_data.text import languages
from qe_data.text.codes import InlineCode

MAX_SEGMENT_BYTES = 2**22  # of its XML
MAX_PACKED_MEBIBYTES = 1024  # a memory in a package or a gzip file is unpacked into main memory
_TABLE_COUNT_QUERY = (
    "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('translation_units', 'translation_memories')"
)
_UNITS_QUERY = """SELECT unit.id, change_date, source_segment, target_segment, source_language, target_language
    FROM translation_units unit LEFT JOIN translation_memories memory ON memory.id = translation_memory_id
    ORDER BY unit.id"""
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, encoding="utf-8")


def _decode_text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value or "")


def _parse_segment(xml: object) -> Content:
    """Parse a segment's `xml`. Only `Elements` is read, as its sibling `LastElement` repeats the last of them."""
    pieces: list[Piece] = []
    for element in etree.fromstring(replace_control_characters(_decode_text(xml)).encode(), _PARSER).iterfind(
        "{*}Elements/*"
    ):
        if (kind := element.findtext("{*}Type")) is None:
            pieces.append(element.findtext("{*}Value") or "")
        else:
            name = element.findtext("{*}TagID") or element.findtext("{*}Anchor") or ""
            pieces.append(InlineCode(0, "open" if kind == "Start" else "close" if kind == "End" else "alone", name))
            pieces += [None] if is_break(element.findtext("{*}TextEquivalent")) else []
    return join_pieces(pieces)


def build_read_only_uri(path: PurePath) -> str:
    """Return SQLite's URI for the absolute `path`. SQLite rejects a host, so a UNC path follows an empty one."""
    posix_path = path.as_posix()
    return f"file://{'' if posix_path.startswith('/') else '/'}{quote(os.fsencode(posix_path), '/:')}?mode=ro"


def _query_units(path: File) -> Iterator[tuple]:
    is_plain = isinstance(path, Path) and path.suffix.lower() == ".sdltm"
    name = build_read_only_uri(Path(str(path)).resolve()) if is_plain else ":memory:"
    with closing(sqlite3.connect(name, uri=True)) as database:
        if not is_plain:
            check_size(path, MAX_PACKED_MEBIBYTES, "a packed Trados memory", "unpack it first")
            with open_bytes(path) as packed:
                database.deserialize(packed.read() or b" ")  # it takes no empty data
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_SEGMENT_BYTES)
        if database.execute(_TABLE_COUNT_QUERY).fetchone() != (2,):
            raise sqlite3.DatabaseError("it has no table of units")
        database.text_factory = bytes  # so that a broken character skips only its unit
        yield from database.execute(_UNITS_QUERY)


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    """Yield the units of `path`, with the unit's id in place of a line number."""
    skipped = Skipped()
    try:
        for unit_id, date, source, target, *pair in _query_units(path):
            if not all(pair):
                skipped["of no language pair"] += 1
                continue
            try:
                src, tgt = _parse_segment(source), _parse_segment(target)
            except etree.XMLSyntaxError, UnicodeError:
                skipped["with a missing or damaged segment"] += 1
                continue
            lp = languages.format_pair(*map(_decode_text, pair))
            if options.src_lang and options.tgt_lang:
                expected_lp = languages.get_primary_pair(languages.format_pair(options.src_lang, options.tgt_lang))
                if (
                    languages.get_primary_pair(lp)
                    != expected_lp
                    == languages.get_primary_pair(languages.reverse_pair(lp))
                ):
                    src, tgt, lp = tgt, src, languages.reverse_pair(lp)
            codes = {"src_codes": src.stored_codes, "mt_codes": tgt.stored_codes}
            yield (
                unit_id,
                {
                    "src": src.text,
                    "tgt": tgt.text,
                    "lp": lp,
                    "doc": path.name,
                    "changedate": _decode_text(date),
                    **codes,
                },
            )
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: not a whole Trados memory, or past the limit of {MAX_SEGMENT_BYTES:,} bytes a segment ({error}); "
            "export it from Trados as TMX"
        ) from error
    skipped.report(path)
