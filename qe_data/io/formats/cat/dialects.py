"""Segment states and inline codes in XLIFF and its Trados, memoQ and Phrase dialects."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from qe_data.io.formats.cat.inline import Content, Piece, is_break, iter_pieces, join_pieces, parse_content
from qe_data.io.formats.cat.xml_stream import Element, get_attribute, get_local_name
from qe_data.text.codes import InlineCode

TRADOS = "http://sdl.com/FileTypes/SdlXliff/1.0"
MEMOQ = "MQXliff"
PHRASE = "http://www.memsource.com/mxlf/2.0"

_MACHINE_ORIGIN = re.compile(
    r"(?<![a-z])(?:[na]?mt|machine|automatic-translation|deepl|google|microsoft translator|modernmt|systran)(?![a-z])",
    re.IGNORECASE,
)
_MEMORY_ORIGIN = re.compile(r"(?<![a-z])(?:tm|match|leveraged|fuzzy)(?![a-z])", re.IGNORECASE)
_PHRASE_CODE = re.compile(r"(\{\d+\}|\{[\dbiu_^]+>|<[\dbiu_^]+\}|\{j\})")  # Phrase writes its codes into the text


class State(NamedTuple):
    """A segment's state. A field is None where the file does not declare it. Locked and confirmed are independent."""

    is_confirmed: bool | None
    is_locked: bool
    origin: str | None  # mt, memory, propagated or human
    kept_mt: str | None
    is_rejected: bool = False


class Setting(NamedTuple):
    """An attribute's value in a confirmed or a locked segment. With None, such a segment lacks the attribute."""

    element: Element
    name: str
    value: str | None
    namespace: str | None = None

    @property
    def current(self) -> str | None:
        return get_attribute(self.element, self.namespace, self.name) if self.namespace else self.element.get(self.name)


Settings = dict[str, list[Setting]]  # for confirm and for lock


def _classify_origin(*marks: str | None) -> str | None:
    text = " ".join(filter(None, marks))
    if "propagat" in text or "inherited" in text or "repetition" in text:
        return "propagated"
    return "mt" if _MACHINE_ORIGIN.search(text) else "memory" if _MEMORY_ORIGIN.search(text) else None


class Dialect:
    """One unit of plain XLIFF 1.2. A CAT tool's subclass overrides what that tool stores in its own way."""

    per_unit: Collection[str] = ("confirm", "lock")  # marks that apply to a whole unit, not to one segment

    def __init__(self, unit: Element, breaks: set[str]) -> None:
        """`breaks` are the ids of the codes that the file's header defines as white space."""
        self.unit, self.breaks = unit, breaks

    @staticmethod
    def can_read(unit: Element) -> bool:
        return True

    @property
    def is_locked_for_editors(self) -> bool:
        """Whether its `translate="no"` marks a locked translation, and not text that needs none."""
        return False

    def parse_content(self, element: Element | None) -> Content:
        return parse_content(element, self.breaks)

    def read_state(self, segment: Element | str | None, is_whole_unit: bool) -> State:
        """Return the state of `segment`, which is a `mid`, or in XLIFF 2 an element."""
        proposals = [
            (proposal, target)
            for proposal in self.unit.iterchildren("{*}alt-trans")
            if proposal.get("mid", is_whole_unit) in (segment, True)
            for target in proposal.iterchildren("{*}target")
        ]
        kept_mt, has_exact_match = None, False
        for proposal, target in proposals:
            if (
                _classify_origin(
                    *map(proposal.get, ("origin", "match-quality", "extype")), target.get("state-qualifier")
                )
                == "mt"
            ):
                kept_mt = kept_mt or self.parse_content(target).text
            else:
                has_exact_match |= proposal.get("match-quality", "").rstrip("%") in ("100", "101", "102")
        target, approved = self.unit.find("{*}target"), self.unit.get("approved")
        state, qualifier = ("" if target is None else target.get(name, "") for name in ("state", "state-qualifier"))
        is_rejected = qualifier.startswith("rejected")
        is_confirmed = not is_rejected and (approved == "yes" or state in ("translated", "signed-off", "final"))
        origin = _classify_origin(qualifier) or ("memory" if has_exact_match else None)
        is_known = state or approved or is_rejected
        return State(is_confirmed if is_known else None, qualifier == "x-manual-notrans", origin, kept_mt, is_rejected)

    def list_settings(self, segment: Element | str | None) -> Settings:
        """Return the attribute values that mark `segment` as confirmed, and as locked."""
        return {
            "confirm": [Setting(self.unit.find("{*}target"), "state", "translated")],
            "lock": [Setting(self.unit, "translate", "no")],
        }

    def list_draft_settings(self, segment: Element | str | None) -> list[Setting]:
        """Return the attribute values that mark `segment` as a draft that needs review."""
        return [Setting(self.unit.find("{*}target"), "state", "needs-review-translation")]

    def mask_text_codes(self, text: str) -> str:
        """Return the character data `text` with NUL for each character that belongs to an inline code."""
        return text

    def list_active_marks(self, segment: Element | str | None) -> list[str]:
        """Return the marks whose settings `segment` has, except a confirmation that a reviewer has since approved."""
        kinds = [
            kind
            for kind, settings in self.list_settings(segment).items()
            if all(setting.element is not None and setting.current == setting.value for setting in settings)
        ]
        return [kind for kind in kinds if kind == "lock" or self.unit.get("approved") != "yes"]


class Version2(Dialect):
    per_unit = ("lock",)

    @staticmethod
    def can_read(unit: Element) -> bool:
        return get_local_name(unit) == "unit"

    def parse_content(self, element: Element | None) -> Content:
        data = self.unit.iterfind("{*}originalData/{*}data")
        return parse_content(
            element, {entry.get("id") for entry in data if is_break(parse_content(entry).text)}, "dataRef"
        )

    def read_state(self, segment: Element, is_whole_unit: bool) -> State:
        ids = {element.get("id") for element in segment.iter()}
        matches = [
            match
            for match in self.unit.iterfind("{*}matches/{*}match")
            if is_whole_unit or re.split(r"[#/=]", match.get("ref", ""))[-1] in ids
        ]
        kept_mt = next((match.find("{*}target") for match in matches if match.get("type") == "mt"), None)
        is_exact = any(
            element.get("type") != "mt" and element.get("similarity") in ("100", "100.0") for element in matches
        )
        state, detail = segment.get("state"), segment.get("subState", "").partition(":")[2]
        is_confirmed = state != "initial" and not re.search("reject|draft", detail, re.IGNORECASE)
        is_locked = bool(re.search("(?<!un)locked", detail, re.IGNORECASE))
        origin = _classify_origin(detail) or ("memory" if is_exact else None)
        is_rejected = "reject" in detail.lower()
        return State(is_confirmed if state else None, is_locked, origin, self.parse_content(kept_mt).text, is_rejected)

    def list_settings(self, segment: Element) -> Settings:
        confirm = [Setting(segment, "state", "translated"), Setting(segment, "subState", None)]
        return super().list_settings(segment) | {"confirm": confirm}

    def list_draft_settings(self, segment: Element) -> list[Setting]:
        return [Setting(segment, "state", "initial"), Setting(segment, "subState", None)]


class Trados(Dialect):
    per_unit = ()

    @staticmethod
    def can_read(unit: Element) -> bool:
        return unit.find(f"{{{TRADOS}}}seg-defs") is not None

    @cached_property
    def _definitions(self) -> dict[str | None, Element]:
        """The `sdl:seg` elements by id, with the first also under None."""
        by_id: dict[str | None, Element] = {}
        for container in self.unit.iterchildren(f"{{{TRADOS}}}seg-defs"):
            for definition in container.iterchildren(f"{{{TRADOS}}}seg"):
                by_id.setdefault(None, definition)
                by_id.setdefault(definition.get("id"), definition)
        return by_id

    def find_definition(self, segment: str | None) -> Element | None:
        """Return the `sdl:seg` that holds the data of `segment`."""
        return self._definitions.get(segment and segment.replace("_x0020_", " "))

    def read_state(self, segment: str | None, is_whole_unit: bool) -> State:
        base_state = super().read_state(segment, is_whole_unit)
        if (definition := self.find_definition(segment)) is None:
            return base_state
        history = (entry.get("origin") for entry in (definition, *definition.iter(f"{{{TRADOS}}}prev-origin")))
        first_origin = next((entry for entry in history if entry not in (None, "interactive")), None)  # before editing
        kept_mt = definition.findtext(f".//{{{TRADOS}}}value[@key='nmt_translation']") or base_state.kept_mt
        level, origin = definition.get("conf", ""), first_origin and (_classify_origin(first_origin) or "human")
        is_confirmed = level in ("Translated", "ApprovedTranslation", "ApprovedSignOff")
        return State(is_confirmed, definition.get("locked") == "true", origin, kept_mt, level.startswith("Rejected"))

    def list_settings(self, segment: str | None) -> Settings:
        definition = self.find_definition(segment)
        return {"confirm": [Setting(definition, "conf", "Translated")], "lock": [Setting(definition, "locked", "true")]}

    def list_draft_settings(self, segment: str | None) -> list[Setting]:
        return [Setting(self.find_definition(segment), "conf", "Draft")]


class MemoQ(Dialect):
    @staticmethod
    def can_read(unit: Element) -> bool:
        return get_attribute(unit, MEMOQ, "status") is not None

    @property
    def is_locked_for_editors(self) -> bool:
        return get_attribute(self.unit, MEMOQ, "locked") in ("locked", "true")

    def read_state(self, segment: str | None, is_whole_unit: bool) -> State:
        unit, status = self.unit, get_attribute(self.unit, MEMOQ, "status")
        inserted = unit.findall(f"{{{MEMOQ}}}insertedmatch")[-1:]
        versions = unit.iterfind(f"{{{MEMOQ}}}minorversions/{{{MEMOQ}}}historical-unit")
        machine_versions = [element for element in inserted if element.get("matchtype") == "1"]
        machine_versions += [
            element for element in versions if get_attribute(element, MEMOQ, "status") == "MachineTranslated"
        ]
        origin = None
        if get_attribute(unit, MEMOQ, "propagated") or get_attribute(unit, MEMOQ, "translatorcommitmatchrate") in (
            "-100",
            "-200",
        ):
            origin = "propagated"
        elif inserted:
            origin = "mt" if inserted[0] in machine_versions else "memory"
        elif machine_versions or status == "MachineTranslated":
            origin = "mt"
        elif get_attribute(unit, MEMOQ, "percent") not in (None, "0"):
            origin = "memory"
        kept_mt = next(
            filter(None, (self.parse_content(element.find("{*}target")).text for element in machine_versions)), None
        )
        is_confirmed = status in ("ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread")
        return State(is_confirmed, self.is_locked_for_editors, origin, kept_mt, "Reject" in (status or ""))

    def list_settings(self, segment: str | None) -> Settings:
        return {
            "confirm": [Setting(self.unit, "status", "ManuallyConfirmed", MEMOQ)],
            "lock": [Setting(self.unit, "locked", "locked", MEMOQ), Setting(self.unit, "translate", "no")],
        }

    def list_draft_settings(self, segment: str | None) -> list[Setting]:
        return [Setting(self.unit, "status", "PartiallyEdited", MEMOQ)]


class Phrase(Dialect):
    @staticmethod
    def can_read(unit: Element) -> bool:
        return PHRASE in unit.nsmap.values()

    def parse_content(self, element: Element | None) -> Content:
        is_target = element is not None and get_local_name(element) == "target"
        container_names = ["tunit-metadata", *(["tunit-target-metadata"] if is_target else [])]
        marks = (
            mark
            for container_name in container_names
            for mark in self.unit.iterfind(f"{{{PHRASE}}}{container_name}/{{{PHRASE}}}mark")
        )
        native = {f"{{{mark.get('id')}}}": mark.findtext(f"{{{PHRASE}}}content") for mark in marks}
        pieces: list[Piece] = []
        for piece in iter_pieces(element):
            for part in _PHRASE_CODE.split(piece) if isinstance(piece, str) else [piece]:
                if not (isinstance(part, str) and _PHRASE_CODE.fullmatch(part)):
                    pieces.append(part)
                elif part == "{j}":  # it joins two segments
                    pieces.append(None)
                else:
                    role: Any = "open" if part.endswith(">") else "close" if part.startswith("<") else "alone"
                    pieces += [InlineCode(0, role, part[1:-1]), None if is_break(native.get(part)) else ""]
        return join_pieces(pieces)

    def read_state(self, segment: str | None, is_whole_unit: bool) -> State:
        base_state = super().read_state(segment, is_whole_unit)
        confirmed, locked, first_origin = (
            get_attribute(self.unit, PHRASE, name) for name in ("confirmed", "locked", "trans-origin")
        )
        if confirmed is None:
            return base_state._replace(is_locked=locked == "true")
        return State(
            confirmed not in ("0", "false"),
            locked == "true",
            first_origin and (_classify_origin(first_origin) or "human"),
            base_state.kept_mt,
        )

    def list_settings(self, segment: str | None) -> Settings:
        return {
            "confirm": [Setting(self.unit, "confirmed", "1", PHRASE)],
            "lock": [Setting(self.unit, "locked", "true", PHRASE)],
        }

    def list_draft_settings(self, segment: str | None) -> list[Setting]:
        return [Setting(self.unit, "confirmed", "0", PHRASE)]

    def mask_text_codes(self, text: str) -> str:
        return _PHRASE_CODE.sub(lambda code: "\0" * len(code[0]), text)


DIALECTS = (Version2, Trados, MemoQ, Phrase, Dialect)  # the first that recognises a unit reads it
