"""TBX termbases, versions 2 and 3."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qe_data.io.files import File, Skipped, open_bytes
from qe_data.io.formats.cat.xml_stream import (
    CONTROL_MARKER,
    XML_LANG,
    Element,
    get_local_name,
    iter_elements,
    select_lossless_codec,
)
from qe_data.text import languages

FORBIDDEN_STATUS = re.compile(
    r"deprecated|superseded|forbidden|obsolete|not\s*recommended|do\s*not\s*use|prohibited|banned", re.IGNORECASE
)
_STATUSES = ("administrativestatus", "normativeauthorization", "status", "usagestatus")
_END_OF_ENTRY = re.compile(r"</(?:\w+:)?(?:term|concept)Entry>")


class Term(NamedTuple):
    text: str
    is_forbidden: bool = False
    is_preferred: bool = False


Concept = dict[str, list[Term]]  # by language


def _parse_term(term_section: Element) -> Term:
    """Parse `term_section`. A status is a typed `termNote` or, in version 3's DCT style, an element of that name."""
    notes = {
        (element.get("type") or get_local_name(element)).lower(): (element.text or "").strip().lower()
        for element in term_section.iter("{*}*")
    }
    status = " ".join(notes.get(name, "") for name in _STATUSES)
    text = " ".join("".join(term_section.find(".//{*}term").itertext()).split())
    is_forbidden = bool(FORBIDDEN_STATUS.search(status)) or notes.get("forbidden") == "true"
    return Term(text, is_forbidden, "preferred" in status or notes.get("preferred") == "true")


def estimate_entry_count(path: File) -> int:
    """Return a lower bound on the entries in `path`, without parsing. An end tag split between blocks is missed."""
    with open_bytes(path) as file:
        codec = select_lossless_codec(file.read(2))
        blocks = iter(lambda: file.read(2**22), b"")
        return sum(len(_END_OF_ENTRY.findall(block.decode(codec, "replace"))) for block in blocks)


def _forbid_translations(concept: Concept) -> None:
    """Mark the terms of `concept` as forbidden, except in the source language, which Weblate writes first."""
    for language in list(concept)[1:]:
        concept[language] = [term._replace(is_forbidden=True) for term in concept[language]]


def read_concepts(path: File) -> Iterator[Concept]:
    skipped = Skipped()
    for entry in iter_elements(path, ("tbx", "martif", "TBX"), "termEntry", "conceptEntry"):
        concept: Concept = {}
        for section in entry.iter("{*}langSet", "{*}langSec"):
            term_sections = (
                element
                for element in section.iter("{*}tig", "{*}ntig", "{*}termSec")
                if element.find(".//{*}term") is not None
            )
            language = languages.normalise_code(section.get(XML_LANG) or section.get("lang") or "")
            concept.setdefault(language, []).extend(term for term in map(_parse_term, term_sections) if term.text)
        if "forbidden" in entry.get("weblate-flags", ""):
            _forbid_translations(concept)
        if any(CONTROL_MARKER in term.text for terms in concept.values() for term in terms):
            skipped.add_control_character(path, entry.get("id") or f"on line {entry.sourceline}")
        else:
            yield concept
    skipped.report(path)
