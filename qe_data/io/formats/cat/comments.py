"""Adding Precedent's comments where each CAT tool stores its own, and removing an earlier run's."""

import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, time
from itertools import count, zip_longest
from typing import NamedTuple

from qe_data.io.columns import Row
from qe_data.io.formats.cat.dialects import MEMOQ, PHRASE, TRADOS, Dialect, MemoQ, Phrase, Setting, Trados, Version2
from qe_data.io.formats.cat.raw_xml import Node, escape_as_ascii
from qe_data.io.formats.cat.xliff_units import XliffSegment, list_unit_comments
from qe_data.io.formats.cat.xml_stream import Element
from qe_data.io.notes import AUTHOR, SUMMARY, format_summary_comment, is_edit_rate, is_precedent_comment
from qe_data.io.tables import RowTable

_TRADOS_SEVERITIES = {"critical": "High", "major": "Medium", "minor": "Low"}
_QUALITY_KEY = re.compile(r"tqe-[a-z-]+-([0-9]{1,9})")
SegmentComments = tuple[Row, XliffSegment, list[str]]  # the comments on a segment


class OpenUnit(NamedTuple):
    """A unit as parsed elements, and as editable text nodes."""

    dialect: Dialect
    node: Node
    nodes: dict[Element, Node]

    def resolve_prefix(self, namespace: str, default: str = "tool") -> str:
        """Return the file's prefix for `namespace`, declaring `default` on the unit if there is none."""
        prefixes = (prefix for prefix, uri in self.dialect.unit.nsmap.items() if prefix and uri == namespace)
        if not (prefix := next(prefixes, None)):
            self.node.set(f"xmlns:{(prefix := default)}", namespace)
        return f"{prefix}:"

    def set_attribute(self, setting: Setting, value: str | None) -> None:
        """Set the attribute that `setting` names to `value`; None removes it."""
        name = self.resolve_prefix(setting.namespace) + setting.name if setting.namespace else setting.name
        self.nodes[setting.element].set(name, value)


def remove_node(node: Node, *container_names: str) -> None:
    """Remove `node`, and each ancestor named in `container_names` that becomes empty."""
    node.replace_with()
    if node.parent and node.parent.name in container_names and not node.parent.list_children():
        remove_node(node.parent, *container_names)


def get_or_add_child(parent: Node, name: str, before: tuple[str, ...] = (), prefix: str | None = None) -> Node:
    if not parent.list_children(name):
        parent.add_before(before, Node.create(parent.prefix if prefix is None else prefix, name, {}))
    return parent.list_children(name)[0]


class Comments:
    """Edits the comments of one file. Timestamps are truncated to the day, so that a rerun gives the same bytes."""

    def __init__(self, scored: RowTable) -> None:
        self.day = datetime.combine(datetime.now(UTC), time(), UTC)
        self.summary = format_summary_comment(scored.select_columns([SUMMARY, "qe_score"]))
        self.top = Node("", "", "")  # it holds Trados's doc-info
        self.threads: Node | None = None
        self.removed: set[str | None] = set()
        self.taken: set[str | None] = set()

    def build_header(self, info: Node | None) -> Node:
        """Return what precedes the first `file`, given its `doc-info`. It is complete only after the last unit."""
        self.top.append(*([info] if info else []))
        for definitions in [node for node in self.top.walk() if node.name == "cmt-defs"]:
            # Removed in one pass, as a large job has thousands.
            if emptied := {thread for thread in definitions.list_children("cmt-def") if self._clear_thread(thread)}:
                definitions.content = [node for node in definitions.content if node not in emptied]
                if not definitions.list_children():
                    remove_node(definitions, "doc-info")
        return self.top

    def _clear_thread(self, thread: Node) -> bool:
        """Remove Precedent's comments from `thread`, keeping replies. Return whether it became empty."""
        precedent_comments = [node for node in thread.walk() if node.name == "Comment" and node.get("user") == AUTHOR]
        for comment in precedent_comments:
            remove_node(comment, "Comments")
        is_emptied = bool(precedent_comments) and not thread.list_children()
        (self.removed if is_emptied else self.taken).add(thread.get("id"))
        return is_emptied

    def _generate_id(self, *names: object) -> str:
        ids = (str(uuid.uuid5(uuid.NAMESPACE_OID, repr((AUTHOR, *names, attempt)))) for attempt in count())
        self.taken.add(comment_id := next(candidate for candidate in ids if candidate not in self.taken))
        return comment_id

    def _serialize_text(self, text: str) -> str:
        """Return `text` escaped. The first call appends the job's summary as an XML comment, for `qe report`."""
        summary, self.summary = self.summary, ""
        return escape_as_ascii(text) + (f"<!--{summary}-->" if summary else "")

    def remove(self, unit: OpenUnit) -> None:
        for comment in list_unit_comments(unit.dialect.unit):
            lines = (comment.text or "").strip().split("\n")
            if all(map(is_precedent_comment, lines)):
                remove_node(unit.nodes[comment], "notes", "comments")
            elif any(
                map(is_precedent_comment, lines)
            ):  # Phrase has one comment a unit, so a reply is written into ours
                unit.nodes[comment].content = [
                    escape_as_ascii("\n".join(line for line in lines if not is_precedent_comment(line)))
                ]
        for mark in unit.dialect.unit.iter("{*}mrk"):
            if mark.get("mtype") == "x-sdl-comment" and mark.get(f"{{{TRADOS}}}cid") in self.removed:
                unit.nodes[mark].replace_with(*unit.nodes[mark].content)
        for value in _iter_precedent_values(unit.dialect.unit):
            unit.nodes[value].replace_with()
            parent = unit.nodes[value.getparent()]
            if not parent.content and parent.start.endswith(" >"):  # it was `<sdl:seg id="1" />` before it had a value
                parent.start, parent.end = f"{parent.start[:-1]}/>", ""

    def add(self, unit: OpenUnit, segment_comments: list[SegmentComments]) -> None:
        texts = [text for _, _, segment_texts in segment_comments for text in segment_texts]
        if not texts:
            return
        if isinstance(unit.dialect, Trados):
            for entry in segment_comments:
                self._add_to_trados(unit, unit.dialect.find_definition(entry[1].name), *entry)
        elif isinstance(unit.dialect, MemoQ):
            self._add_to_memoq(unit, texts)
        elif isinstance(unit.dialect, Phrase) and not unit.node.list_children("comment"):
            self._add_to_phrase(unit, texts)
        else:
            self._add_notes(unit, texts)

    def _add_notes(self, unit: OpenUnit, texts: list[str]) -> None:
        node, is_version_2 = unit.node, isinstance(unit.dialect, Version2)
        author = {"category" if is_version_2 else "from": AUTHOR}
        notes = [Node.create(node.prefix, "note", author, self._serialize_text(text)) for text in texts]
        if is_version_2:
            get_or_add_child(node, "notes", before=("originalData", "segment", "ignorable")).append(*notes)
        else:
            last = [
                child for child in node.list_children("source", "seg-source", "target") if child.prefix == node.prefix
            ][-1]
            last.replace_with(last, *notes)

    def _add_to_memoq(self, unit: OpenUnit, texts: list[str]) -> None:
        container = get_or_add_child(unit.node, "comments", prefix=unit.resolve_prefix(MEMOQ))
        common_attributes = {"creatoruser": AUTHOR, "time": f"{self.day:%Y-%m-%dT%H:%M:%SZ}", "deleted": "false"}
        for text in texts:
            attributes = {
                "id": self._generate_id(unit.node.start, text),
                **common_attributes,
                "category": "0",
                "appliesto": "Row",
            }
            container.append(Node.create(container.prefix, "comment", attributes, self._serialize_text(text)))

    def _add_to_phrase(self, unit: OpenUnit, texts: list[str]) -> None:
        timestamp = str(1000 * int(self.day.timestamp()))
        attributes = {
            "created-at": timestamp,
            "created-by": "",
            "modified-at": timestamp,
            "modified-by": "",
            "resolved": "false",
        }
        comment = Node.create(
            unit.resolve_prefix(PHRASE), "comment", attributes, self._serialize_text("\n".join(texts))
        )
        unit.node.add_before(("tunit-metadata", "tunit-target-metadata"), comment)

    def _add_to_trados(
        self, unit: OpenUnit, definition: Element | None, row: Row, segment: XliffSegment, texts: list[str]
    ) -> None:
        """Store the score in the segment's `definition`. Only a segment that needs review also gets a comment."""
        is_untranslated = row.get("segment_status") == "untranslated"
        if definition is None or (segment.target is None and not is_untranslated):
            self._add_notes(unit, texts)
            return
        prefix, data = unit.resolve_prefix(TRADOS), unit.nodes[definition]
        quality_fields = {} if is_untranslated else self._build_quality_fields(data, row)
        fields = {key: escape_as_ascii(value) for key, value in quality_fields.items()}
        for key, value in (fields | {AUTHOR: self._serialize_text(texts[0])}).items():
            data.append(Node.create(prefix, "value", {"key": key}, value))
        if is_untranslated or (row.get("qe_accept") and len(texts) == 1 and fields):
            return
        if self.threads is None:
            self.top.append(*([] if self.top.content else [Node.create("", "doc-info", {"xmlns": TRADOS})]))
            self.threads = get_or_add_child(self.top.list_children()[0], "cmt-defs", before=("rev-defs",))
        severities = ["Low", *(_TRADOS_SEVERITIES[finding["severity"]] for finding in row.get("qe_findings") or ())]
        thread_prefix, attributes = (
            self.threads.prefix,
            {"user": AUTHOR, "date": self.day.isoformat(), "version": "1.0"},
        )
        thread = [
            Node.create(thread_prefix, "Comment", {"severity": severity, **attributes}, escape_as_ascii(text))
            for severity, text in zip_longest(severities, texts, fillvalue="Low")
        ]
        name, target = self._generate_id(row["doc"], row["unit"], row["segment"]), unit.nodes[segment.target]
        comments = Node.create(thread_prefix, "Comments", {}, *thread)
        self.threads.append(str(Node.create(thread_prefix, "cmt-def", {"id": name}, comments)))  # smaller than nodes
        content, target.content = target.content, []
        target.append(Node.create(target.prefix, "mrk", {"mtype": "x-sdl-comment", f"{prefix}cid": name}, *content))

    def _build_quality_fields(self, data: Node, row: Row) -> dict[str, str]:
        """Return Trados's quality estimate fields, from 0 to 100; none unless the score of `row` is an edit rate."""
        if row.get("qe_score") is None or not is_edit_rate(row.get("qe_scale")):
            return {}
        keys = (_QUALITY_KEY.fullmatch(item.get("key") or "") for item in data.list_children("value"))
        number, day = 1 + max((int(key[1]) for key in keys if key), default=0), self.day
        fields = {
            "score": str(min(100, max(0, round(100 * (1 - row["qe_score"]))))),
            "system": AUTHOR,
            "model": row["qe_scale"],
            "description": " ".join(item["message"] for item in row.get("qe_findings") or ()) or "No findings.",
            "evaluated-at": f"{day.month}/{day.day}/{day:%Y %H:%M:%S}",
        }
        return {f"tqe-{name}-{number}": value for name, value in fields.items()}


def _iter_precedent_values(unit: Element) -> Iterator[Element]:
    """Yield Precedent's `sdl:value` elements in `unit`. An edit in Trados moves them into `sdl:prev-origin`."""
    for container in unit.iter(f"{{{TRADOS}}}seg", f"{{{TRADOS}}}prev-origin"):
        values = {child.get("key", ""): child for child in container.iterchildren(f"{{{TRADOS}}}value")}
        for key, value in values.items():
            match = _QUALITY_KEY.fullmatch(key)
            system = values.get(f"tqe-system-{match[1]}") if match else None
            if key == AUTHOR or (system is not None and system.text == AUTHOR):
                yield value
