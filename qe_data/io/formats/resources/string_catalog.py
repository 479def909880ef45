"""Xcode's string catalogs, `.xcstrings`: JSON that holds every language."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from qe_data.io.formats.message_metadata import PLURAL_CATEGORIES
from qe_data.io.formats.resources.key_value import build_edits, get_child, get_string, parse_json_tree
from qe_data.io.formats.resources.messages import Catalog, Edit, Message, ResourceSyntaxError, ResourceText, Scalar

__all__ = ["COMMENT", "build_edits", "parse"]

COMMENT = None


def _list_members(node: Any, *names: str) -> list[tuple[str, Any]]:
    return list(child.items()) if isinstance(child := get_child(node, *names), dict) else []


def _parse_localization(
    node: Any, key: str, group: str | None = None, category: str | None = None
) -> Iterator[Message]:
    """Yield the string unit of `node`, then its variations as `key[one]` or `key[iphone]`, and its substitutions."""
    value, state = get_child(node, "stringUnit", "value"), get_child(node, "stringUnit", "state")
    if isinstance(value, Scalar):
        message = Message(key, value.text, value.span, group, category, is_declared_plural=bool(category))
        if isinstance(state, Scalar):
            message.status = "confirmed" if state.text == "translated" else "unconfirmed"
            message.draft_edit = Edit(*state.span, '"needs_review"')
        yield message
    for kind, variants in _list_members(node, "variations"):
        for name, variant in _list_members(variants):
            plural = (key, name) if kind == "plural" and name in PLURAL_CATEGORIES else ()
            yield from _parse_localization(variant, f"{key}[{name}]", *plural)
    for name, substitution in _list_members(node, "substitutions"):
        yield from _parse_localization(substitution, f"{key}[@{name}]")


def parse(resource: ResourceText) -> list[Catalog]:
    root = parse_json_tree(resource.text, [])
    if not (source_language := get_string(root, "sourceLanguage")):
        raise ResourceSyntaxError(1, "not a string catalog, as it has no sourceLanguage; save it again from Xcode")
    messages_by_language: dict[str, list[Message]] = defaultdict(list, {source_language: []})
    for key, entry in _list_members(root, "strings"):
        if get_child(entry, "shouldTranslate") is False or get_string(entry, "extractionState") == "stale":
            continue
        localizations = {
            language: list(_parse_localization(node, key)) for language, node in _list_members(entry, "localizations")
        }
        if not localizations.get(source_language):  # the key is then the source text
            localizations[source_language] = [Message(key, key, (0, 0))]
        for language, messages in localizations.items():
            for message in messages:
                message.message_format, message.comments = "apple", (get_string(entry, "comment") or "",)
            messages_by_language[language] += messages
    return [Catalog(messages, language) for language, messages in messages_by_language.items()]
