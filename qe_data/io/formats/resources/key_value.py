"""Key-value JSON, as i18next, FormatJS, browser extensions and go-i18n write it, and Flutter's ARB."""

import json
import re
from collections.abc import Iterator
from typing import Any

from qe_data.io.files import get_extension
from qe_data.io.formats.resources.messages import (
    Catalog,
    Edit,
    Message,
    ResourceSyntaxError,
    ResourceText,
    Scalar,
    flatten_tree,
)
from qe_data.text import languages

COMMENT = None
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"(\s*:)?')
_NON_ASCII_ESCAPE = re.compile(r"\\u(?!00[0-7])")
_ICU_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,")
_I18NEXT_PLACEHOLDER = re.compile(r"\{\{-?\s*\w[\w.]*\s*(?:,[^{}]*)?\}\}")
# For a message that is an object: the key of its text, and the keys that may accompany it.
_MESSAGE_OBJECT_KEYS = {
    "message": {"description", "placeholders"},
    "defaultMessage": {"description", "id"},
    "translation": {"id"},
}


class _Members(list[tuple[str, Any]]):
    """A JSON object's members, including every occurrence of a repeated key."""


def parse_json_tree(text: str, repeated_keys: list[str]) -> Any:
    """Parse `text` with each string value as a `Scalar`. The last of a repeated key counts, as it does at run time."""
    # The parser reports no positions, but it preserves the order of the strings.
    spans = (match.span() for match in _STRING.finditer(text) if not match[1])

    def convert_value(value: Any) -> Any:
        if isinstance(value, str):
            return Scalar(value, next(spans))
        if isinstance(value, _Members):
            members = {}
            for name, child in value:
                repeated_keys.extend([name] if name in members else [])
                members[name] = convert_value(child)
            return members
        return list(map(convert_value, value)) if isinstance(value, list) else value

    try:
        return convert_value(json.loads(text if text.strip() else "{}", object_pairs_hook=_Members))
    except ValueError as error:
        raise ResourceSyntaxError(
            getattr(error, "lineno", 1),
            f"not JSON ({getattr(error, 'msg', error)}); "
            "correct it, and leave out any comment, or comma after a last item",
        ) from error


def get_child(node: Any, *names: str) -> Any:
    """Return the value under the nested keys `names` of `node`, or None."""
    for name in names:
        node = node.get(name) if isinstance(node, dict) else None
    return node


def get_string(node: Any, *names: str) -> str | None:
    """Return the string under the nested keys `names` of `node`, or None."""
    return child.text if isinstance(child := get_child(node, *names), Scalar) else None


def _add_description(node: Any, description: str | None) -> Any:
    return node._replace(comments=(description,)) if description and isinstance(node, Scalar) else node


def _remove_metadata(node: Any, is_root: bool = False) -> Any:
    """Reduce message objects to their text, key a list's items by `id`, and drop `@` and `$schema` members."""
    if isinstance(node, list):
        return {get_string(item, "id") or str(index): _remove_metadata(item) for index, item in enumerate(node)}
    if not isinstance(node, dict):
        return node
    for text_key, other_keys in _MESSAGE_OBJECT_KEYS.items():
        if not is_root and isinstance(node.get(text_key), Scalar) and node.keys() <= {text_key, *other_keys}:
            return _add_description(node[text_key], get_string(node, "description"))
    return {
        name: _add_description(_remove_metadata(child), get_string(node, f"@{name}", "description"))
        for name, child in node.items()
        if not name.startswith(("@", "$schema"))
    }


def _remove_language_root(root: Any, language: str | None) -> Any:
    if language and isinstance(root, dict) and len(root) == 1:
        ((name, child),) = root.items()
        if isinstance(child, dict) and languages.normalise_code(name) in (
            language,
            languages.get_primary_language(language),
        ):
            return child
    return root


def _detect_message_format(resource: ResourceText, messages: list[Message]) -> str | None:
    """JSON declares no syntax, so the format is the one that the file's messages use, if they use only one."""
    if get_extension(resource.path) == ".arb":
        return "icu,arb"
    plain_texts = [message.text for message in messages if not _ICU_CHOICE.search(message.text)]
    is_i18next = any(map(_I18NEXT_PLACEHOLDER.search, plain_texts))
    is_icu = len(plain_texts) < len(messages) or ('"defaultMessage"' in resource.text and not is_i18next)
    return None if is_icu == is_i18next else "icu" if is_icu else "i18next"


def parse(resource: ResourceText) -> list[Catalog]:
    repeated_keys: list[str] = []
    root = parse_json_tree(resource.text, repeated_keys)
    messages = list(flatten_tree(_remove_metadata(_remove_language_root(root, resource.language), is_root=True)))
    message_format = _detect_message_format(resource, messages)
    for message in messages:
        message.message_format = message_format
        if "icu" in (message_format or ""):  # its plurals are inside the text
            message.group = message.plural_category = None
    return [Catalog(messages, get_string(root, "@@locale"), repeated_keys)]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    old_value = resource.text[slice(*message.span)]
    is_escaped = resource.encoding != "utf-8" or (old_value.isascii() and bool(_NON_ASCII_ESCAPE.search(old_value)))
    yield Edit(*message.span, json.dumps(new_text, ensure_ascii=is_escaped))
