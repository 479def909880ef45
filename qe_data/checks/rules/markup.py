"""Tags and a CAT tool's inline codes: all present, properly nested, and still enclosing text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from qe_data.checks.findings import Finding, Span, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.rules.icu_messages import PLACEHOLDER_KIND
from qe_data.checks.rules.references import is_localised_address
from qe_data.checks.segment import Segment, Side, quote_text
from qe_data.text.codes import TAGS
from qe_data.text.placeholders.icu import ICU_CHOICE

_VOID_ELEMENTS = frozenset(["br", "hr", "img", "input", "meta", "link", "wbr"])
_EMPHASIS_ELEMENTS = frozenset(["strong", "em"])
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*("[^"]*"|'[^']*'|\S*)""")
_TRANSLATED_ATTRIBUTES = frozenset(["title", "alt", "label", "aria-label", "placeholder", "value", "summary"])
_CLOSING_NAME = re.compile(r"</([\w:.-]+)")
_BBCODE = re.compile(r"\[(?P<closes>/)?(?P<name>b|i|u|s|url|img|quote|code|color|size|list)(?:=[^\[\]]{1,300})?\]")


class _Tag(NamedTuple):
    role: Literal["open", "close", "alone"]
    name: str
    span: Span  # empty for an inline code
    attributes: dict[str, str]


def _find_tags(text: str, other_text: str) -> list[_Tag]:
    """Return the tags of `text`. A word in angle brackets that neither text closes, such as <file>, is prose."""
    tags, closed_names = [], set(_CLOSING_NAME.findall(f"{text} {other_text}"))
    for match in TAGS.finditer(text):
        name, attributes = match["name"], dict(_ATTRIBUTE.findall(match["attributes"] or ""))
        is_alone = match["empty"] or name.lower() in _VOID_ELEMENTS
        role: Literal["open", "close", "alone"] = "alone" if is_alone else "close" if match["closes"] else "open"
        is_closed = name in closed_names
        is_markup_name = name.isdigit() or (
            name.lower() in ("a", "b", "i", "u", "p", "li", "em") and not match["attributes"]
        )
        has_quoted_attribute = any(value[:1] in "\"'" for value in attributes.values())
        if role != "open" or is_closed or is_markup_name or has_quoted_attribute:
            tags.append(_Tag(role, name.lower(), match.span(), attributes))
    return tags


def _find_bbcode_tags(text: str) -> list[_Tag]:
    return [
        _Tag("close" if match["closes"] else "open", match["name"], match.span(), {})
        for match in _BBCODE.finditer(text)
    ]


def _convert_inline_codes(side: Side) -> list[_Tag]:
    return [_Tag(role, name, (offset, offset), {}) for offset, role, name in side.codes]


def _find_pairs(tags: list[_Tag]) -> list[tuple[str, Span]] | None:
    """Return the name and content span of each pair. Return None if a pair is reversed, overlapping or incomplete."""
    stack: list[_Tag] = []
    pairs = []
    for tag in tags:
        if tag.role == "open":
            stack.append(tag)
        elif tag.role == "close":
            if not stack or stack[-1].name != tag.name:
                return None
            pairs.append((tag.name, (stack.pop().span[1], tag.span[0])))
    return None if stack else pairs


def _count_empty_pairs(side: Side, pairs: list[tuple[str, Span]]) -> Counter[str]:
    return Counter(name for name, (start, end) in pairs if not side.text[start:end].strip())


def _describe_tag(side: Side, tag: _Tag) -> str:
    return (
        side.quote(tag.span)
        if tag.span[1] > tag.span[0]
        else quote_text(tag.name) + " (closing)" * (tag.role == "close")
    )


def _compare_nesting(segment: Segment, source: list[_Tag], target: list[_Tag], noun: str) -> Finding | None:
    src, mt = segment.src, segment.mt
    if (src_pairs := _find_pairs(source)) is None:
        return None
    if (mt_pairs := _find_pairs(target)) is None:
        span = (target[0].span[0], target[-1].span[1])
        return Finding(PLACEHOLDER_KIND, f"A pair of {noun}s is reversed, or overlaps another.", span)
    if not (emptied := _count_empty_pairs(mt, mt_pairs) - _count_empty_pairs(src, src_pairs)):
        return None
    src_span = max((span for name, span in src_pairs if name == min(emptied)), key=lambda span: span[1] - span[0])
    span = min((span for name, span in mt_pairs if name == min(emptied)), key=lambda span: span[1] - span[0])
    message = f"The {noun}s around {src.quote(src_span)} enclose nothing in the translation."
    return Finding(PLACEHOLDER_KIND, message, span, src_span)


def _is_repair(source: list[_Tag], target: list[_Tag]) -> bool:
    """Return whether the translation only closes tags that the source wrongly leaves open."""
    added = Counter(tag[:2] for tag in target) - Counter(tag[:2] for tag in source)
    is_closing_only = all(role == "close" for role, _ in added) and len(target) == len(source) + added.total()
    return (
        is_closing_only
        and source[0].span[1] > source[0].span[0]
        and _find_pairs(source) is None
        and bool(_find_pairs(target))
    )


def _compare_tags(segment: Segment, source: list[_Tag], target: list[_Tag], noun: str) -> Finding | None:
    src, mt = segment.src, segment.mt
    src_counts, mt_counts = (Counter(tag[:2] for tag in tags) for tags in (source, target))
    has_branches = bool(ICU_CHOICE.search(src.text) or ICU_CHOICE.search(mt.text))
    if has_branches:  # languages differ in their number of branches, and so of tags
        src_counts, mt_counts = Counter(set(src_counts)), Counter(set(mt_counts))
    if src_counts != mt_counts and source and _is_repair(source, target):
        return None
    missing = [tag for tag in source if src_counts[tag[:2]] > mt_counts[tag[:2]]]
    extra = [tag for tag in target if mt_counts[tag[:2]] > src_counts[tag[:2]]]
    if missing:
        expected = src.text[slice(*missing[0].span)] or None
        is_replaced = expected and (src_counts - mt_counts).total() == (mt_counts - src_counts).total() == 1
        edit = TextEdit(extra[-(missing[0].role == "close")].span, expected or "") if is_replaced else None
        message = f"The {noun} {_describe_tag(src, missing[0])} is missing or broken."
        return Finding(PLACEHOLDER_KIND, message, None, missing[0].span, expected, edit=edit)
    if extra:
        message = f"The translation has one {noun} {_describe_tag(mt, extra[0])} too many."
        finding = Finding(PLACEHOLDER_KIND, message, extra[0].span)
        # French writes 1<sup>er</sup>, and another word order may split one emphasis in two.
        optional_names = {"sup", "sub"} | (_EMPHASIS_ELEMENTS & {tag.name for tag in source})
        is_typographic = all(tag.name in optional_names for tag in extra) and _find_pairs(target) is not None
        return finding._replace(severity="minor") if is_typographic else finding
    if has_branches and _find_pairs(source) is not None and _find_pairs(target) is not None:
        return None
    return _compare_nesting(segment, source, target, noun)


def _compare_attributes(mt: Side, source: list[_Tag], target: list[_Tag]) -> Iterator[Finding]:
    values = {(tag.name, name, value.strip("\"'")) for tag in target for name, value in tag.attributes.items()}
    names = {value[:2] for value in values}
    counterparts: dict[tuple[str, str], list[_Tag]] = {}
    for tag in target:
        counterparts.setdefault(tag[:2], []).append(tag)
    for tag in source:
        for name, value in tag.attributes.items() if tag[:2] in counterparts else ():
            is_translated = name.lower() in _TRANSLATED_ATTRIBUTES and (tag.name, name) in names
            if not is_translated and "%" not in value[:2] and (tag.name, name, value.strip("\"'")) not in values:
                first, *others = counterparts[tag[:2]]
                attributes = _ATTRIBUTE.finditer(mt.text, first.span[0], first.span[1] - 1)
                changed = next((attribute for attribute in attributes if attribute[1] == name), None)
                edit = TextEdit(changed.span(2), value) if changed and not others else None
                message = f"The attribute {name}={value[:80]} was changed."
                finding = Finding(PLACEHOLDER_KIND, message, first.span, tag.span, f"{name}={value}", edit=edit)
                is_localised = changed and is_localised_address(value, changed[2], mt.language)
                yield finding._replace(severity="minor") if is_localised else finding


class MarkupCheck(RuleCheck):
    kinds = {PLACEHOLDER_KIND: Kind("critical", 0.3)}
    scope = "message"

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        findings = []
        if src.codes or mt.codes:
            findings.append(
                _compare_tags(segment, _convert_inline_codes(src), _convert_inline_codes(mt), "inline code")
            )
        if "<" in src.text or "<" in mt.text:
            source, target = _find_tags(src.text, mt.text), _find_tags(mt.text, src.text)
            findings += [_compare_tags(segment, source, target, "tag"), *_compare_attributes(mt, source, target)]
        if "[/" in src.text:
            findings.append(_compare_tags(segment, _find_bbcode_tags(src.text), _find_bbcode_tags(mt.text), "tag"))
        return filter(None, findings)
