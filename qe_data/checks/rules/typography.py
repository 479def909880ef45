"""Typing errors: a doubled word or space, a missing full stop, an unclosed bracket."""

import re
from collections.abc import Iterable
from itertools import pairwise

from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.segment import Segment
from qe_data.text.languages import get_primary_language

_TERMINATORS = {**dict.fromkeys(".。।．۔։", "."), **dict.fromkeys("?？؟\u037e", "?"), **dict.fromkeys("!！", "!")}
_TRAILING_CHARACTERS = " \t\r\n\xa0\u202f\u200e\u200f\"'”’“»«)」』）"
_FULL_WIDTH = {".": "。", "?": "？", "!": "！"}
_LOCAL_TERMINATORS = {
    "zh": _FULL_WIDTH,
    "ja": _FULL_WIDTH,
    "fr": {"?": "\xa0?", "!": "\xa0!"},
    "el": {"?": ";"},
    "hy": {".": "։", "?": "։"},
    "ur": {".": "۔", "?": "؟"},
    **{language: {"?": "؟"} for language in ("ar", "fa")},
    **{language: {".": "।"} for language in ("hi", "bn", "ne", "pa")},
}
_DOUBLE_SPACE = re.compile(r"(?<=\S)  +(?=\S)")
_FUSED_LEVELS = re.compile(r"\((?P<number>\d{1,3})(?P<letter>[a-z])\)")  # as in 61(2b), for 61(2)b)
# French writes b) for (b).
_LIST_LABEL = re.compile(r"(?<![\w(])(?:[a-z]{1,4}|\d+)(?:\.\d+)?\)|(?<=[\d)])[a-z]{1,2}(?:\.\d+)?\)")
_DOUBLED_BY_GRAMMAR = frozenset(["nous", "vous", "sie", "die", "das", "der", "that", "had", "dat", "je", "se"])
_REDUPLICATING_LANGUAGES = ("hi", "id", "ms", "tr", "vi")


def get_terminator(text: str) -> str | None:
    """Return ".", "?" or "!" for the mark that ends `text` in any script, or None."""
    return _TERMINATORS.get(text.rstrip(_TRAILING_CHARACTERS)[-1:])


def _find_doubled_indices(tokens: list[str]) -> list[int]:
    return [
        index
        for index, (word, after) in enumerate(pairwise(tokens))
        if word == after and len(word) > 1 and word.isalpha()
    ]


def _find_doubled_word(segment: Segment) -> Finding | None:
    mt = segment.mt
    indices = _find_doubled_indices(mt.words)
    if (
        not indices
        or _find_doubled_indices(segment.src.words)
        or get_primary_language(mt.language) in _REDUPLICATING_LANGUAGES
    ):
        return None
    first_span, span = mt.get_span(indices[0], indices[0] + 1), mt.get_span(indices[0], indices[0] + 2)
    if mt.words[indices[0]] in _DOUBLED_BY_GRAMMAR or len(mt.text[slice(*span)].split()) != 2:
        return None
    word, message = mt.text[slice(*first_span)], f"The word {mt.quote(first_span)} is there twice."
    return Finding("doubled_word", message, span, expected=word, edit=TextEdit(span, word))


def _compare_terminators(segment: Segment) -> Finding | None:
    src, mt = segment.src, segment.mt
    expected, actual = get_terminator(src.text), get_terminator(mt.text)
    if not expected or expected == actual:
        return None
    language, end = get_primary_language(mt.language), len(mt.text.rstrip(_TRAILING_CHARACTERS))
    is_missing = mt.text[end - 1 : end].isalnum() and language not in ("th", "lo")
    if not (is_missing or (actual and "?" in (actual, expected) and language != "ja")):
        return None
    src_mark = src.text.rstrip(_TRAILING_CHARACTERS)[-1]
    mark = _LOCAL_TERMINATORS.get(language, {}).get(expected, expected)
    # A question that became a statement needs new wording, and an ellipsis is more than its last dot.
    is_correctable = is_missing and not src.text.rstrip().endswith("..") and src.text.rstrip().endswith(src_mark)
    offset = len(mt.text.rstrip())
    edit = TextEdit((offset, offset), mark) if is_correctable else None
    message = f"The source ends with '{src_mark}', and the translation does not."
    return Finding("punctuation", message, (end - 1, end), expected=src_mark, edit=edit)


def _count_unpaired_brackets(text: str) -> int:
    opening_count, closing_count = text.count("(") + text.count("（"), text.count(")") + text.count("）")
    if closing_count > opening_count:
        closing_count = max(opening_count, closing_count - len(_LIST_LABEL.findall(text)))
    return abs(opening_count - closing_count) + abs(text.count("[") - text.count("]"))


class TypographyCheck(RuleCheck):
    kinds = {"doubled_word": Kind("minor", 0.05), "spacing": Kind("minor", 0.0), "punctuation": Kind("minor", 0.02)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        if finding := _find_doubled_word(segment):
            yield finding
        if "  " in mt.text and "  " not in src.text and (spaces := _DOUBLE_SPACE.search(mt.text)):
            message = "The translation has a double space."
            yield Finding("spacing", message, spaces.span(), expected=" ", edit=TextEdit(spaces.span(), " "))
        if finding := _compare_terminators(segment):
            yield finding
        if (unpaired_count := _count_unpaired_brackets(mt.prose)) and unpaired_count > _count_unpaired_brackets(
            src.prose
        ):
            yield Finding("punctuation", "A bracket in the translation lacks its partner.")
        for fused in _FUSED_LEVELS.finditer(mt.prose) if ")(" in src.prose else ():
            number, letter = fused.groups()
            if f"({number})({letter})" in src.prose:
                separator = ")" if get_primary_language(mt.language) == "fr" else ")("
                edit = TextEdit(fused.span(), f"({number}{separator}{letter})")
                yield Finding(
                    "punctuation", f"A bracket is missing inside {mt.quote(fused.span())}.", fused.span(), edit=edit
                )
