"""Qt Linguist's `.ts` files, which hold the source and one translation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from qe_data.io.formats.cat.xml_stream import Element
from qe_data.io.formats.message_metadata import list_required_categories
from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceText
from qe_data.io.formats.resources.xml_document import COMMENT, XmlDocument, build_content_edit, escape_text
from qe_data.text import languages

__all__ = ["COMMENT", "build_edits", "parse"]

_BYTE_VALUE = re.compile(r"x([0-9A-Fa-f]{1,2})|(\d{1,3})")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _get_text(document: XmlDocument, element: Element | None) -> str:
    """Return the text of `element`, with `byte` elements decoded. Of length variants, the first is the text."""
    if element is None:
        return ""
    for byte in element.iter("byte"):
        if not byte.text and (value := _BYTE_VALUE.fullmatch(byte.get("value", ""))):
            byte.text = f"\ufdd0{int(value[1], 16) if value[1] else value[2]};"  # lxml cannot store the character
    return re.sub("\ufdd0([0-9]{1,3});", lambda match: chr(int(match[1])), "".join(document.iter_text(element)))


def _list_form_categories(language: str, form_count: int) -> Sequence[str | None]:
    """Return the CLDR category of each `numerusform`. Qt has fewer forms than CLDR for some languages."""
    categories = (
        ["one", "other", "zero"]
        if languages.get_primary_language(language) == "lv"
        else list_required_categories(language)
    )
    if len(categories) == form_count:
        return categories
    return {1: ["other"], 2: ["one", "other"]}.get(form_count) or [None] * form_count


def _parse_message(document: XmlDocument, entry: Element, language: str) -> Iterator[tuple[Message, Message]]:
    """Yield the source and the translation of each form. The key is the id, or context, source and disambiguation."""
    source, translation = _get_text(document, entry.find("source")), entry.find("translation")
    if translation is None or translation.get("type") in ("obsolete", "vanished"):
        return
    key = entry.get("id") or "|".join(
        filter(None, (entry.getparent().findtext("name"), source, entry.findtext("comment")))
    )
    comments = tuple(entry.findtext(name) or "" for name in ("extracomment", "translatorcomment"))
    forms = translation.findall("numerusform")
    categories = _list_form_categories(language, len(forms)) if forms else [None]
    attribute_offset = document.spans[translation][0] + len("<translation")
    draft_edit = (
        None if translation.get("type") is not None else Edit(attribute_offset, attribute_offset, ' type="unfinished"')
    )
    for index, (form, category) in enumerate(zip(forms or [translation], categories, strict=True)):
        element = next(form.iterchildren("lengthvariant"), form)
        target = Message(
            f"{key}[{category or index}]" if forms else key,
            _get_text(document, element),
            document.spans[element],
            plural_category=category,
            is_declared_plural=bool(forms),
            message_format="qt",
            comments=comments,
            status="unconfirmed" if translation.get("type") == "unfinished" else "confirmed",
            draft_edit=draft_edit,
        )
        yield replace(target, text=source), target


def parse(resource: ResourceText) -> list[Catalog]:
    document = XmlDocument(resource, "TS")
    language = languages.normalise_code(document.root.get("language", "").partition("@")[0]) or resource.language or ""
    pairs = [pair for entry in document.root.iter("message") for pair in _parse_message(document, entry, language)]
    return [
        Catalog([source for source, _ in pairs], document.root.get("sourcelanguage")),
        Catalog([target for _, target in pairs], language),
    ]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    content = _CONTROL_CHARACTER.sub(
        lambda match: f'<byte value="x{ord(match[0]):x}"/>', escape_text(resource, new_text)
    )
    yield build_content_edit(resource, message.span, content)
