"""XLIFF 1.2 and 2.x: one row per segment."""

import re
from collections import defaultdict
from collections.abc import Iterator

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, Skipped, open_bytes
from qe_data.io.formats.cat.dialects import Dialect, State, Version2
from qe_data.io.formats.cat.raw_xml import MARKUP
from qe_data.io.formats.cat.xliff_copy import annotate
from qe_data.io.formats.cat.xliff_units import XliffSegment, get_inherited_attribute, iter_units
from qe_data.io.formats.cat.xml_stream import (
    CONTROL_MARKER,
    XML_LANG,
    Element,
    iter_overlapping_chunks,
    select_lossless_codec,
)
from qe_data.io.formats.message_metadata import PLURAL_CATEGORIES, build_plural_columns, parse_ignored_checks
from qe_data.io.notes import is_precedent_comment, parse_summary_comment
from qe_data.io.states import build_state_columns, get_active_marks
from qe_data.text import languages

__all__ = ["annotate", "read"]

_GENERATED_ID = re.compile(r"[A-Za-z]{0,4}[-_]?[\d._:-]+|[\da-fA-F-]{32,}")  # a counter or a GUID
_APPLE_FILE_EXTENSIONS = (".strings", ".stringsdict", ".xcstrings")
_XCODE_PLURAL_ID = re.compile(rf"(?:/|\|==\|.*plural\.)({'|'.join(PLURAL_CATEGORIES)})(?::dict/:string)?$")


def _get_status(state: State) -> str | None:
    """Return confirmed, unconfirmed, or None if `state` is undeclared. Raw MT and locked drafts are unconfirmed."""
    if state.is_confirmed is None and state.origin != "mt" and not state.is_locked:
        return None
    return "confirmed" if state.is_confirmed else "unconfirmed"


def _get_language_pair(unit: Element) -> str | None:
    target = unit.find("{*}target")
    source_language = get_inherited_attribute(unit, "source-language") or get_inherited_attribute(unit, "srcLang")
    target_language = get_inherited_attribute(unit, "target-language") or get_inherited_attribute(unit, "trgLang")
    target_language = target_language or (None if target is None else target.get(XML_LANG))
    return languages.format_pair(source_language, target_language) if source_language and target_language else None


def _build_state_columns(segment: XliffSegment, dialect: Dialect) -> Row:
    state, earlier = segment.state, segment.earlier
    marks = get_active_marks(earlier, dialect.list_active_marks(segment.key) if earlier else ())
    # An engine's empty output is a translation, and a bad one; a segment not yet begun is none.
    has_target = bool(segment.tgt.text.strip()) or (segment.target is not None and state.origin == "mt")
    return {
        **build_state_columns(_get_status(state) if has_target else "untranslated", earlier, marks),
        "segment_locked": state.is_locked or "lock" in marks,
        **({"segment_rejected": True} if state.is_rejected else {}),
        "segment_origin": state.origin,
        "mt_suggestion": state.kept_mt or None,
    }


def _index_xml_comments(path: File) -> dict[int, list[str]]:
    """Return the XML comments inside or before each unit, by its position; none unless the file has a directive."""
    comments_by_position: dict[int, list[str]] = defaultdict(list)
    if any("qe-ignore" in chunk for chunk in iter_overlapping_chunks(path)):
        with open_bytes(path) as file:
            data, position = file.read(), 0
        for markup in MARKUP.finditer(data.decode(select_lossless_codec(data), "replace")):
            if markup[0].startswith("<!--") and not is_precedent_comment(markup[0][4:-3]):
                comments_by_position[position].append(markup[0])
            elif markup["name"] in ("trans-unit", "unit") and (markup["closes"] or markup[0].endswith("/>")):
                position += 1
    return comments_by_position


def _build_message_columns(dialect: Dialect, comments: list[str], document: str, lp: str | None) -> Row:
    """Return those of `key`, `message_format`, `plural_category` and `ignored_checks` that the unit declares."""
    unit, unit_id = dialect.unit, dialect.unit.get("id") or ""
    has_named_id = type(dialect) in (Dialect, Version2) and not _GENERATED_ID.fullmatch(unit_id)
    flags = [flag.strip() for flag in unit.get("weblate-flags", "").split(",")]
    is_apple = document.endswith(_APPLE_FILE_EXTENSIONS)
    user_comments = (line for comment in comments for line in comment.split("\n") if not is_precedent_comment(line))
    columns = {
        "key": unit.get("resname") or unit.get("name") or (has_named_id and unit_id),
        "message_format": "apple" if is_apple else ",".join(flag for flag in flags if flag.endswith("-format")),
        "ignored_checks": parse_ignored_checks([*user_comments, unit.get("weblate-flags")]),
    }
    columns = {name: value for name, value in columns.items() if value}
    if is_apple and (plural := _XCODE_PLURAL_ID.search(unit_id)):
        columns |= build_plural_columns(plural[1], (lp or "").partition("-")[2])
    return columns


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    skipped, is_scored, xml_comments = Skipped(), False, _index_xml_comments(path)
    for position, (dialect, segments) in enumerate(iter_units(path)):
        unit = dialect.unit
        is_locked = dialect.is_locked_for_editors or any("lock" in segment.earlier.marks.kinds for segment in segments)
        if get_inherited_attribute(unit, "translate") == "no" and not is_locked:
            skipped['marked translate="no"'] += 1
            continue
        unit_columns = {
            "lp": _get_language_pair(unit),
            "doc": get_inherited_attribute(unit, "original") or path.name,
            "file": path.name,
            "unit": unit.get("id"),
        }
        for segment in segments:
            src, tgt = segment.src, segment.tgt
            if not src.text.strip():
                skipped["with no source text"] += 1
            elif CONTROL_MARKER in src.text + tgt.text:
                skipped.add_control_character(path, unit.get("id"))
            else:
                row = {
                    "src": src.text,
                    "target": tgt.text,
                    **unit_columns,
                    "segment": segment.name,
                    "position": position,
                }
                row |= _build_state_columns(segment, dialect) | {
                    "src_codes": src.stored_codes,
                    "mt_codes": tgt.stored_codes,
                }
                row |= _build_message_columns(
                    dialect, segment.comments + xml_comments.get(position, []), row["doc"], row["lp"]
                )
                if segment.earlier and not is_scored:
                    row |= next(filter(None, map(parse_summary_comment, iter_overlapping_chunks(path))), {})
                    is_scored = True
                yield unit.sourceline, row
    skipped.report(path)
