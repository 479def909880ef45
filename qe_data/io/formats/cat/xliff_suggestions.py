"""Writing a suggestion into an XLIFF unit: as its target, or beside it as `alt-trans` or `mtc:match`."""

import re
from collections.abc import Callable, Mapping
from xml.sax.saxutils import escape

from qe_data.io.columns import Row
from qe_data.io.formats.cat.comments import OpenUnit, get_or_add_child, remove_node
from qe_data.io.formats.cat.dialects import Dialect, Version2
from qe_data.io.formats.cat.inline import iter_text_slots
from qe_data.io.formats.cat.raw_xml import MARKUP, Node
from qe_data.io.formats.cat.xliff_units import XliffSegment
from qe_data.io.formats.cat.xml_stream import Element, select_lossless_codec
from qe_data.io.notes import AUTHOR
from qe_data.io.suggestions import SUGGESTION, diff_texts

_MATCHES = "urn:oasis:names:tc:xliff:matches:2.0"
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
Serializer = Callable[[str], str]


def build_serializer(data: bytes) -> Serializer:
    """Return the function that escapes text for the XML file `data`, as its lossless codec would decode it."""
    codec, declaration = select_lossless_codec(data), _DECLARED_ENCODING.match(data)
    encoding = codec if codec != "latin-1" else declaration[1].decode() if declaration else "utf-8"
    return lambda text: escape(text, {"\r": "&#13;"}).encode(encoding, "xmlcharrefreplace").decode(codec)


def _set_slot_text(node: Node, slot_index: int, serialized: str) -> None:
    """Replace the text of `node` that follows `slot_index` child elements. XML comments in it are kept."""
    child_indices = [index for index, child in enumerate(node.content) if isinstance(child, Node)]
    start, end = [-1, *child_indices][slot_index] + 1, [*child_indices, len(node.content)][slot_index]
    markup = (match[0] for match in MARKUP.finditer("".join(map(str, node.content[start:end]))))
    node.content[start:end] = [serialized + "".join(text for text in markup if text.startswith(("<!--", "<?")))]


def _rewrite_target(
    dialect: Dialect, segment: XliffSegment, nodes: Mapping[Element, Node], new_text: str, serialize: Serializer
) -> None:
    """Edit the `nodes` of the target of `segment` so that it reads `new_text`. Its inline codes stay untouched."""
    slots, old_text = list(iter_text_slots(segment.target)), segment.tgt.text
    characters = [list(text) for _, _, text in slots]
    # The slot and index of each character of `old_text`; None for one that a code stands for.
    locations: list[tuple[int, int] | None] = []
    for slot, (_, _, text) in enumerate(slots):
        for index, character in enumerate(dialect.mask_text_codes(text)):
            if character != "\0":
                locations += [None] * (old_text.index(character, len(locations)) - len(locations)) + [(slot, index)]
    characters[-1].append("")
    locations += [None] * (len(old_text) - len(locations)) + [(len(slots) - 1, len(characters[-1]) - 1)]
    for (start, end), replacement in reversed(diff_texts(old_text, new_text)):
        for slot, index in filter(None, locations[start:end]):
            characters[slot][index] = ""
        slot, index = next(filter(None, (locations[offset] for offset in range(start, len(locations)))))
        characters[slot][index] = replacement + characters[slot][index]
    for (element, slot_index, text), slot_characters in zip(slots, characters, strict=True):
        if (slot_text := "".join(slot_characters)) != text:
            _set_slot_text(nodes[element], slot_index, serialize(slot_text))


def apply_suggestion(unit: OpenUnit, segment: XliffSegment, row: Row, serialize: Serializer) -> None:
    """Make the suggestion of `row` the target of `segment`, and mark it as a draft unless a reviewer rejected it."""
    _rewrite_target(unit.dialect, segment, unit.nodes, row[SUGGESTION], serialize)
    for setting in () if segment.state.is_rejected else unit.dialect.list_draft_settings(segment.key):
        if setting.element is not None:
            unit.set_attribute(setting, setting.value)


def remove_proposals(unit: OpenUnit) -> None:
    """Remove the `alt-trans` and `mtc:match` elements of an earlier run."""
    for element in unit.dialect.unit.iter("{*}alt-trans", f"{{{_MATCHES}}}match"):
        if element.get("origin") == AUTHOR:
            remove_node(unit.nodes[element], "matches")


def add_proposal(unit: OpenUnit, segment: XliffSegment, row: Row, serialize: Serializer) -> None:
    """Add the suggestion of `row` in the standard's own element. CAT tools' dialects get only the comment."""
    if type(unit.dialect) not in (Dialect, Version2) or segment.target is None:
        return
    copy, prefix = unit.nodes[segment.target].copy(), unit.node.prefix
    nodes = dict(zip(segment.target.iter(), copy.walk(), strict=True))
    _rewrite_target(unit.dialect, segment, nodes, row[SUGGESTION], serialize)
    target = Node.create(prefix, "target", {}, *copy.content)
    if isinstance(unit.dialect, Version2):
        _add_match(unit, segment, target)
    else:
        proposal = Node.create(
            prefix, "alt-trans", ({"mid": segment.name} if segment.name else {}) | {"origin": AUTHOR}, target
        )
        anchor = unit.nodes[unit.dialect.unit.find("{*}target")]
        earlier_proposals = (node for node in unit.node.list_children("alt-trans") if node.get("origin") == AUTHOR)
        anchor = [anchor, *earlier_proposals][-1]
        anchor.replace_with(anchor, proposal)


def _add_match(unit: OpenUnit, segment: XliffSegment, target: Node) -> None:
    """A match refers to its segment's id. A segment without one gets its number, which is how it is read."""
    element: Element = segment.key
    if element.get("id") is None:
        if any(child.get("id") == segment.name for child in unit.dialect.unit.iterdescendants()):
            return
        unit.nodes[element].set("id", segment.name)
    prefix, source = unit.resolve_prefix(_MATCHES, "mtc"), unit.nodes[element.find("{*}source")].copy()
    original_data = [node.copy() for node in unit.node.list_children("originalData")]
    attributes = {"ref": f"#{segment.name}", "type": "other", "origin": AUTHOR}
    matches = get_or_add_child(unit.node, "matches", ("notes", "originalData", "segment", "ignorable"), prefix)
    matches.append(Node.create(matches.prefix, "match", attributes, *original_data, source, target))
