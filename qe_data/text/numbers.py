"""Parsing numbers written in digits, by a language's conventions or, if the language is unknown, by all."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from qe_data.text import cldr

SPACES = " \xa0\u202f\u2009"
_GROUPS = rf"(?<![\d.,])\d{{1,3}}(?:[{SPACES}'’٬]\d{{3}}(?!\d))+"
# Decimals may be grouped too, as in 0,000 25.
DIGITS = re.compile(
    rf"(?:{_GROUPS}|\d+|(?<![\w.,)])[.](?=\d+(?![.,]?\d))\d+)(?:[.,٫٬．，]\d+)*(?:(?<=[.,]\d{{3}})(?:[{SPACES}]\d{{1,3}}(?![.,]?\d))+)?|[¼-¾⅐-⅞]"
)
_DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
_LIST_ITEM = re.compile(r"\d+(?:\.\d+)*")
_RUNS = re.compile(r"\d+")
_NORMALISED_SEPARATORS = str.maketrans(
    {"٫": "D", "٬": " ", "．": ".", "，": ",", "'": " ", "’": " ", **dict.fromkeys(SPACES, " ")}
)
_INTEGER = re.compile(r"\d+|[1-9]\d{0,2}(?:([., ])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")  # the last is India's
_MAX_NUMBER_LENGTH = 40


def parse_digit_runs(digits: str) -> list[tuple[Decimal, int, int]]:
    """Return the value, start and end of each run of digits in `digits`, for dates and lists."""
    return [(Decimal(run[0]), *run.span()) for run in _RUNS.finditer(digits)]


def iter_numbers(text: str, language: str) -> Iterator[re.Match[str]]:
    """Yield the numbers in `text`. A comma that cannot be part of a number separates two, as in ROUND(45.67,2)."""
    first_digit = _DIGIT.search(text)  # much faster than `DIGITS`
    for match in DIGITS.finditer(text, max(0, first_digit.start() - 1)) if first_digit else ():
        if "," in match[0] and "." in match[0] and not parse_values(match[0], language):
            yield from _LIST_ITEM.finditer(text, *match.span())
        else:
            yield match


def _parse_decimal(digits: str, mark: str) -> Decimal | None:
    integer, _, fraction = digits.partition(mark)
    if (integer and not _INTEGER.fullmatch(integer)) or (fraction and not fraction.replace(" ", "").isdigit()):
        return None
    return Decimal(f"0{re.sub('[., ]', '', integer)}.{fraction.replace(' ', '')}0")


@lru_cache(maxsize=50_000)
def parse_values(digits: str, language: str) -> frozenset[Decimal]:
    """Return the possible values of a match of `DIGITS`. A date or a version, such as 1.2.2020, has none.

    If the decimal separator of `language` gives no value, as with 2.5 in French, the other separator is tried.
    """
    if not digits[-1].isdecimal():
        return frozenset([Decimal(str(round(unicodedata.numeric(digits), 3)))])
    if len(digits) > _MAX_NUMBER_LENGTH:
        return frozenset()
    digits = "".join(str(unicodedata.decimal(character, character)) for character in digits).translate(
        _NORMALISED_SEPARATORS
    )
    for marks in ("D",) if "D" in digits else (cldr.get_decimal_separators(language) or "", ".,"):
        candidates = (_parse_decimal(digits, mark) for mark in marks if mark in "D.,")
        if parsed := frozenset(value for value in candidates if value is not None):
            # French groups digits with spaces. So 1.500 may also be a section number, or copied from the source.
            is_foreign = "." in digits and "." not in marks and cldr.get_group_separator(language) != "."
            return parsed | parse_values(digits, "") if is_foreign and language else parsed
    return frozenset()
