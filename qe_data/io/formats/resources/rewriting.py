"""A copy of a resource file with some translations replaced, and every other byte unchanged."""

import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import encode_like, get_extension, open_bytes
from qe_data.io.formats.resources import (
    MULTILINGUAL_EXTENSIONS,
    XML_EXTENSIONS,
    ParsedResource,
    get_resource_format,
    load_resource,
    parse_resource,
)
from qe_data.io.formats.resources.messages import Edit, Message
from qe_data.io.formats.resources.pairing import PairFinder
from qe_data.io.states import HandBack
from qe_data.runtime.errors import InputError
from qe_data.text import languages

MessageId = tuple[int, str]  # the index of its catalog, and its key


class Replacement(NamedTuple):
    """The new `text` of the row with `key`. `language` selects the translation in a file that has several."""

    key: str
    text: str
    language: str | None = None


def _index_messages(parsed: ParsedResource) -> dict[MessageId, Message]:
    first_target = int(get_extension(parsed.resource.path) in MULTILINGUAL_EXTENSIONS)
    catalogs = list(enumerate(parsed.catalogs))[first_target:]
    return {(index, message.key): message for index, catalog in catalogs for message in catalog.messages}


def _find_message_id(parsed: ParsedResource, replacement: Replacement) -> MessageId:
    if len(parsed.catalogs) <= 2 and get_extension(parsed.resource.path) != ".xcstrings":
        return len(parsed.catalogs) - 1, replacement.key
    codes = [languages.normalise_code(catalog.language or "") for catalog in parsed.catalogs]
    language = languages.normalise_code(replacement.language or (codes[1] if len(codes) == 2 else ""))
    return codes.index(language) if language in codes else -1, replacement.key


def _apply_edits(text: str, edits: Iterable[Edit]) -> str:
    pieces, offset = [], 0
    for start, end, replacement in sorted(set(edits)):
        pieces += [text[offset:start], replacement]
        offset = end
    return "".join([*pieces, text[offset:]])


def _rewrite(
    parsed: ParsedResource, messages: dict[MessageId, Message], new_texts: dict[MessageId, str]
) -> bytes | None:
    """Return the edited file, or None unless it parses back to `new_texts` and the other `messages`."""
    resource, resource_format = parsed.resource, get_resource_format(parsed.resource.path)
    edits = [edit for message_id in new_texts if (edit := messages[message_id].draft_edit)]
    for message_id, new_text in new_texts.items():
        edits += resource_format.build_edits(resource, messages[message_id], new_text)
    text = _apply_edits(resource.text, edits)
    errors = "xmlcharrefreplace" if get_extension(resource.path) in XML_EXTENSIONS else "strict"
    try:
        data = encode_like(resource.path, text, resource.encoding, errors)
        actual = _index_messages(parse_resource(replace(resource, text=text)))
    except InputError, UnicodeError:
        return None
    is_faithful = actual.keys() == messages.keys() and all(
        # Fluent normalises indentation.
        (message.text.split() == new_texts[message_id].split() and not message.syntax_error)
        if message_id in new_texts
        else message.text == messages[message_id].text
        for message_id, message in actual.items()
    )
    return data if is_faithful else None


def _select_writable(
    parsed: ParsedResource, messages: dict[MessageId, Message], new_texts: dict[MessageId, str]
) -> dict[MessageId, str]:
    """Return the `new_texts` that the format can hold, found by bisection."""
    if _rewrite(parsed, messages, new_texts) is not None:
        return new_texts
    if len(new_texts) <= 1:
        return {}
    items, middle = list(new_texts.items()), len(new_texts) // 2
    return _select_writable(parsed, messages, dict(items[:middle])) | _select_writable(
        parsed, messages, dict(items[middle:])
    )


def write_translations(
    original: Path, replacements: Iterable[Replacement], output: Path, options: ReadOptions | None = None
) -> list[Replacement]:
    """Copy `original` to `output` with `replacements` applied, as drafts where the format has states.

    Return those that were not applied: the file lacks the key, YAML shares its value through an alias, or the text is
    invalid in the format. The caller makes the write atomic, and protects existing files.
    """
    options = options or ReadOptions()
    parsed = load_resource(original, PairFinder(options).find_language(original) or options.tgt_lang, options.encoding)
    messages = _index_messages(parsed)
    span_counts = Counter(message.span for message in messages.values())
    requested = [(_find_message_id(parsed, replacement), replacement) for replacement in replacements]
    new_texts = {
        message_id: replacement.text
        for message_id, replacement in requested
        if message_id in messages and span_counts[messages[message_id].span] == 1
    }
    if (data := _rewrite(parsed, messages, new_texts)) is None:
        new_texts = _select_writable(parsed, messages, new_texts)
        data = _rewrite(parsed, messages, new_texts)
    if data is None:
        raise InputError(f"{original}: the edited copy does not parse back to the same messages; edit it by hand")
    with open_bytes(output, "wb") as file:
        file.write(data)
    return [replacement for message_id, replacement in requested if new_texts.get(message_id) != replacement.text]


def write_applied_rows(
    original: Path, rows: list[Row], output: Path, options: ReadOptions, handing: HandBack
) -> list[Row]:
    """Copy `original` to `output` with the applied ones of its `rows`. Return all, as the copy then holds them."""
    replacements = {
        index: Replacement(row["key"], row["mt"], (row.get("lp") or "").partition("-")[2] or None)
        for index, row in enumerate(rows)
        if handing.is_applied(row)
    }
    if not replacements:
        shutil.copyfile(original, output)
        return rows
    unapplied = set(write_translations(original, replacements.values(), output, options))
    return [handing.revert_row(row) if replacements.get(index) in unapplied else row for index, row in enumerate(rows)]
