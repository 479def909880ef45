"""An XLIFF file's units, each with its dialect, its segments and an earlier run's results."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qe_data.io.files import File
from qe_data.io.formats.cat.dialects import DIALECTS, TRADOS, Dialect, State, Trados
from qe_data.io.formats.cat.inline import Content, is_break, parse_content
from qe_data.io.formats.cat.xml_stream import Element, get_local_name, iter_elements
from qe_data.io.notes import AUTHOR, Notes


class XliffSegment(NamedTuple):
    name: str | None
    key: Element | str | None  # the argument that identifies it to its dialect
    target: Element | None
    src: Content
    tgt: Content
    state: State
    earlier: Notes
    comments: list[str]


def get_inherited_attribute(element: Element, name: str) -> str | None:
    """Return the attribute `name` of `element` or of its nearest ancestor that has it."""
    while element is not None and not element.get(name):
        element = element.getparent()
    return None if element is None else element.get(name)


def list_unit_comments(unit: Element) -> list[Element]:
    """Return the note and comment elements of `unit`."""
    containers = [unit, *unit.iterchildren("{*}notes", "{*}comments")]
    return [comment for container in containers for comment in container.iterchildren("{*}note", "{*}comment")]


def _index_segment_marks(parent: Element | None) -> dict[str, Element]:
    marks = () if parent is None else parent.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _split_unit(unit: Element) -> list[tuple[str | None, Element | str | None, Element, Element | None]]:
    """Return the name, key, source and target of each segment of `unit`."""
    if get_local_name(unit) == "unit":
        return [
            (part.get("id", str(number)), part, part.find("{*}source"), part.find("{*}target"))
            for number, part in enumerate(unit.findall("{*}segment"), 1)
        ]
    target = unit.find("{*}target")
    sources, targets = _index_segment_marks(unit.find("{*}seg-source")), _index_segment_marks(target)
    if sources and (targets or not parse_content(target).text.strip()):
        return [(mid, mid, source, targets.get(mid)) for mid, source in sources.items()]
    return [(None, None, unit.find("{*}source"), target)]


def _list_trados_comments(
    definition: Element | None, target: Element | None, threads: dict[str, list[str]]
) -> list[str]:
    """Return the record in a segment's `definition`, and the `threads` that its `target` refers to."""
    values = () if definition is None else definition.iterfind(f".//{{{TRADOS}}}value[@key='{AUTHOR}']")
    marks = () if target is None else target.iter("{*}mrk")
    texts = [text for mark in marks for text in threads.get(mark.get(f"{{{TRADOS}}}cid"), ())]
    return [value.text or "" for value in values] + texts


def _iter_segments(dialect: Dialect, threads: dict[str, list[str]]) -> Iterator[XliffSegment]:
    pieces, comments = _split_unit(dialect.unit), [comment.text or "" for comment in list_unit_comments(dialect.unit)]
    for name, key, source, target in pieces:
        tgt = dialect.parse_content(target)
        segment_comments = (
            _list_trados_comments(dialect.find_definition(name), target, threads) if isinstance(dialect, Trados) else []
        )
        earlier = (segment_comments and Notes(segment_comments, tgt.text)) or Notes(comments, tgt.text, name)
        state = dialect.read_state(key, len(pieces) == 1)
        yield XliffSegment(
            name, key, target, dialect.parse_content(source), tgt, state, earlier, comments + segment_comments
        )


def iter_units(path: File) -> Iterator[tuple[Dialect, list[XliffSegment]]]:
    breaks: dict[str | None, set[str]] = defaultdict(set)
    threads: dict[str, list[str]] = {}
    for element in iter_elements(path, "xliff", "trans-unit", "unit", f"{{{TRADOS}}}tag", f"{{{TRADOS}}}cmt-def"):
        if get_local_name(element) == "tag":  # Trados defines its codes in each file's header
            if is_break(element.findtext("{*}ph")):
                breaks[get_inherited_attribute(element, "original")].add(element.get("id"))
        elif get_local_name(element) == "cmt-def":
            threads[element.get("id")] = [candidate.text or "" for candidate in element.iter("{*}Comment")]
        else:
            dialect_class = next(candidate for candidate in DIALECTS if candidate.can_read(element))
            dialect = dialect_class(element, breaks[get_inherited_attribute(element, "original")])
            yield dialect, list(_iter_segments(dialect, threads))
