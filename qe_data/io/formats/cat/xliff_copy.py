"""A copy of an XLIFF file with Precedent's comments, states and suggestions. Every other byte stays as it was."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, open_bytes
from qe_data.io.formats.cat import raw_xml, xliff_suggestions
from qe_data.io.formats.cat.comments import Comments, OpenUnit
from qe_data.io.formats.cat.raw_xml import Node
from qe_data.io.formats.cat.xliff_units import XliffSegment, iter_units
from qe_data.io.formats.cat.xml_stream import select_lossless_codec
from qe_data.io.notes import Marks
from qe_data.io.states import HandBack, get_marks, group_by_position
from qe_data.io.suggestions import is_pending
from qe_data.io.tables import RowTable
from qe_data.runtime.errors import InputError
from qe_data.runtime.iteration import track_progress

_UNITS = ("trans-unit", "unit")


def _set_state(unit: OpenUnit, segment: XliffSegment, before: frozenset[str], after: frozenset[str]) -> Marks:
    """Set the marks in `after`, and restore the attributes of those only in `before`."""
    earlier, previous_values = segment.earlier.marks.previous_values, dict[str, str]()
    for kind, settings in unit.dialect.list_settings(segment.key).items():
        for setting in settings if kind in before | after else ():
            if setting.element is None:
                raise LookupError(f"segment {segment.name} has no sdl:seg")
            previous_value = earlier.get(setting.name) if kind in before else setting.current
            unit.set_attribute(setting, setting.value if kind in after else previous_value)
            previous_values |= {setting.name: previous_value} if previous_value and kind in after else {}
    return Marks(after, previous_values)


def _pair_rows_with_segments(rows: list[Row], segments: list[XliffSegment]) -> list[tuple[Row, XliffSegment]]:
    """Pair `rows` with `segments` in order, as the reader skips some segments and ids may repeat."""
    remaining = iter(segments)
    return [
        (
            row,
            next(segment for segment in remaining if (segment.name, segment.src.text) == (row["segment"], row["src"])),
        )
        for row in rows
    ]


def _write_suggestions(
    unit: OpenUnit, pairs: list[tuple[Row, XliffSegment]], handing: HandBack, serialize: xliff_suggestions.Serializer
) -> None:
    xliff_suggestions.remove_proposals(unit)
    for row, segment in pairs:
        if handing.is_applied(row):
            xliff_suggestions.apply_suggestion(unit, segment, row, serialize)
        elif is_pending(row):
            xliff_suggestions.add_proposal(unit, segment, row, serialize)


def _annotate_unit(
    unit: OpenUnit, segments: list[XliffSegment], rows: list[Row], comments: Comments, handing: HandBack
) -> None:
    is_whole = len(rows) == sum(bool(item.src.text.strip()) for item in segments)
    comments.remove(unit)
    marks_by_row = handing.choose_marks(rows, unit.dialect.per_unit, is_whole)
    segment_comments = [
        (row, segment, handing.build_comments(row, _set_state(unit, segment, get_marks(row), kinds), segment.earlier))
        for (row, segment), kinds in zip(_pair_rows_with_segments(rows, segments), marks_by_row, strict=True)
    ]
    comments.add(unit, [item for item in segment_comments if item[2]])


def _iter_parts(
    original: File, text: str, scored: RowTable, handing: HandBack, serialize: xliff_suggestions.Serializer
) -> Iterator[Node | str]:
    """Yield the copy of `text` in parts. The only `Node` is Trados's header, which is complete after the last part."""
    comments, has_header = Comments(scored), False
    parsed_units = enumerate(track_progress(iter_units(original), "Writing", unit="units"))
    scored_units = group_by_position(scored)
    scored_position, rows = next(scored_units, (None, []))
    for part in raw_xml.split_document(text, (*_UNITS, "doc-info"), starts=["file"]):
        if isinstance(part, Node) and part.name in _UNITS:
            position, (dialect, segments) = next(parsed_units)
            if position == scored_position:
                try:
                    unit = OpenUnit(dialect, part, dict(zip(dialect.unit.iter(), part.walk(), strict=True)))
                    _write_suggestions(unit, _pair_rows_with_segments(rows, segments), handing, serialize)
                    _annotate_unit(unit, segments, rows, comments, handing)
                except LookupError as error:
                    raise InputError(f"{original}, line {dialect.unit.sourceline}: {error}; export it again") from error
                scored_position, rows = next(scored_units, (None, []))
        elif isinstance(part, Node) and not has_header:  # Trados's comments stand before the first file
            yield comments.build_header(part if part.name == "doc-info" else None)
            has_header = True
            part = "" if part.name == "doc-info" else part
        yield str(part)
    if scored_position is not None:
        raise InputError(f"{original} has no unit {scored_position + 1} any more; run the job again")


def annotate(original: File, scored: RowTable, path: Path, options: ReadOptions, handing: HandBack) -> None:
    with open_bytes(original) as file:
        data = file.read()
    codec, serialize = select_lossless_codec(data), xliff_suggestions.build_serializer(data)
    parts = _iter_parts(original, data.decode(codec), scored, handing, serialize)
    del data
    with open_bytes(path, "wb") as output, tempfile.TemporaryFile(dir=path.parent) as body:
        header = None
        for part in parts:
            if isinstance(part, Node):
                header = part
            else:
                (body if header else output).write(part.encode(codec))
        output.write(str(header or "").encode(codec))
        body.seek(0)
        shutil.copyfileobj(body, output)
