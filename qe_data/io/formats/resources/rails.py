"""Rails locale files: YAML with every message under the language's code. Files without that root are read too."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, count
from typing import Any

import yaml

from qe_data.io.formats.resources.messages import (
    Catalog,
    Edit,
    Message,
    ResourceSyntaxError,
    ResourceText,
    Scalar,
    flatten_tree,
)
from qe_data.io.formats.resources.pairing import parse_language_code

COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
MAX_DEPTH = 100
MAX_ALIAS_EXPANSION = 100_000  # nodes that aliases may add to those in the file
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG_PREFIX = "tag:yaml.org,2002:"
# strftime patterns, number formats and transliteration rules are settings that differ between locales by design.
_SETTING_KEY = re.compile(r"(?:date|time)\.(?:formats\.|order\.)|number\.(?:\w+\.)*format(?:\.|$)|i18n\.")
_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def _compose_document(text: str) -> tuple[Any, int]:
    """Return the root node and the number of parser events. The depth is checked first, as the C composer recurses."""
    depth_changes = [
        isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        for event in yaml.parse(text, _LOADER)
    ]
    if max(accumulate(depth_changes)) > MAX_DEPTH:
        raise ResourceSyntaxError(1, f"keys are nested past the limit of {MAX_DEPTH} levels; flatten them")
    return yaml.compose(text, _LOADER), len(depth_changes)


def _build_tree(root: Any, max_nodes: int, repeated_keys: list[str]) -> Any:
    """Convert YAML nodes to dicts, lists and scalars. Numbers, booleans and Ruby symbols become None."""
    node_counter = count()

    def convert_node(node: Any) -> Any:
        if next(node_counter) > max_nodes:
            raise ResourceSyntaxError(1, f"aliases add over {MAX_ALIAS_EXPANSION:,} values, the limit; use fewer")
        if isinstance(node, yaml.SequenceNode):
            return list(map(convert_node, node.value))
        if isinstance(node, yaml.MappingNode):
            merged, members = {}, {}
            for key_node, value_node in node.value:
                child = convert_node(value_node)
                if key_node.tag == f"{_TAG_PREFIX}merge":
                    for mapping in reversed(child if isinstance(child, list) else [child]):
                        merged.update(mapping if isinstance(mapping, dict) else {})
                elif isinstance(key_node, yaml.ScalarNode):
                    repeated_keys.extend([key_node.value] if key_node.value in members else [])
                    members[key_node.value] = child
            return merged | members
        span = node.start_mark.index, node.end_mark.index
        if node.tag == f"{_TAG_PREFIX}null":
            return Scalar("", span)
        is_symbol = not node.style and re.fullmatch(r":[\w.]+", node.value)
        return Scalar(node.value, span) if node.tag == f"{_TAG_PREFIX}str" and not is_symbol else None

    return None if root is None else convert_node(root)


def parse(resource: ResourceText) -> list[Catalog]:
    try:
        root, event_count = _compose_document(resource.text)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise ResourceSyntaxError(
            mark.line + 1 if mark else 1, f"not YAML ({problem}); correct the indentation, or quote the text"
        ) from error
    repeated_keys: list[str] = []
    tree, language = _build_tree(root, event_count + MAX_ALIAS_EXPANSION, repeated_keys), None
    if isinstance(tree, dict) and len(tree) == 1:
        ((name, child),) = tree.items()
        if (language := parse_language_code(name)) or (resource.language and name.lower() == resource.language):
            tree = child
    messages = [message for message in flatten_tree(tree) if message.key and not _SETTING_KEY.match(message.key)]
    for message in messages:
        message.message_format = "rails" if language else None
    return [Catalog(messages, language, repeated_keys)]


def build_edits(resource: ResourceText, message: Message, new_text: str) -> Iterator[Edit]:
    """The new value is a quoted scalar. A block scalar's span includes the line breaks after it, which stay."""
    start, end = message.span
    old_value = resource.text[start:end].rstrip()
    prefix = match[0] if (match := _ANCHOR_AND_TAG.match(old_value)) else ""
    value = json.dumps(new_text, ensure_ascii=False)
    value = _UNPRINTABLE.sub(lambda character: f"\\u{ord(character[0]):04x}", value)
    if old_value.removeprefix(prefix).startswith("'") and new_text.isprintable():
        value = "'" + new_text.replace("'", "''") + "'"
    yield Edit(start, start + len(old_value), (prefix if old_value else " ") + value)
