"""Numbers, compared by value, with their signs, units, times of day and ranges."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from qe_data.checks.findings import Finding, TextEdit
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import (
    RuleCheck,
    build_substitution,
    list_languages,
    mark_unconfirmed,
    match_capitalisation,
)
from qe_data.checks.rules.number_matching import MAX_NUMBERS, NumberAlignment, QuantityPair, align_numbers
from qe_data.checks.rules.quantities import ORDINAL_SUFFIX, Quantity, find_units, parse_digit_quantities
from qe_data.checks.segment import Segment, Side
from qe_data.text import cldr
from qe_data.text.languages import get_primary_language
from qe_data.text.words import split_words

_KIND = "number_mismatch"
_MAX_SPELLED_VALUE = 100  # translators often write numbers up to this in words
_DIGIT = re.compile(r"\d")


def _is_bracketed(quantity: Quantity, side: Side) -> bool:
    start, end = quantity.span
    return side.text[start - 1 : start] == "(" and side.text[end : end + 1] == ")" and end - start < 4


def _localise_number(expected: Quantity, actual: Quantity, segment: Segment) -> str | None:
    """Return the source's number `expected`, written as the translation should have it in place of `actual`."""
    if expected.end > expected.span[1] or actual.end > actual.span[1] or expected.day_period:
        return None  # a scale word or a 12-hour time would have to be converted too
    sign, language = "-" * expected.is_negative, segment.mt.language
    if expected.digits and (expected.digits.isdecimal() or not expected.values):
        return sign + expected.digits
    if len(expected.values) != 1:
        return None
    (value,) = expected.values
    if expected.digits is None and actual.digits is None:
        return match_capitalisation(cldr.spell_number(value, language), segment.mt.text[actual.span[0]])
    # A number such as 4.10 may label a section, so its digits stay and only its separators change.
    localised = cldr.localise_digits(expected.digits, value, language) if expected.digits else f"{value:f}"
    if (
        localised
        and "." in (actual.digits or "")
        and "." in (expected.digits or "")
        and actual.digits != expected.digits
    ):
        localised = expected.digits
    return localised and sign + localised


def _describe_change(expected: Quantity, actual: Quantity, segment: Segment) -> Finding:
    replacement = _localise_number(expected, actual, segment)
    finding = build_substitution(_KIND, segment, expected.full_span, actual.full_span, replacement)
    is_copied = expected.digits is not None and expected.digits == actual.digits
    if is_copied:
        message = (
            f"{segment.mt.quote(actual.full_span)} was copied from the source, and has another value in this language."
        )
        finding = finding._replace(message=message)
    # No reader takes 10.000 people for ten, or the '70s for those of another century.
    is_decade = any({value + 1900, value - 1900} & actual.values for value in expected.values if value % 10 == 0)
    is_round = is_copied and str(expected.digits).endswith("000") and not find_units(expected, segment.src)[0]
    is_buddhist_year = any(value + 543 in actual.values for value in expected.values if value > 1000)
    return finding._replace(severity="minor") if is_decade or is_round or is_buddhist_year else finding


def _describe_unpaired(quantity: Quantity, is_dropped: bool, segment: Segment, paired: set[Decimal]) -> Finding | None:
    side, other = (segment.src, segment.mt) if is_dropped else (segment.mt, segment.src)
    is_small = bool(quantity.values) and min(quantity.values) <= _MAX_SPELLED_VALUE
    if quantity.digits is None or (is_small and not cldr.can_spell(other.language)):
        return None
    span, is_bracketed = quantity.full_span, _is_bracketed(quantity, side)
    kind = "reference" if is_bracketed else _KIND
    if is_dropped:
        finding = Finding(kind, f"The source's {side.quote(span)} is not in the translation.", src_span=span)
    else:
        finding = Finding(kind, f"The translation's {side.quote(span)} is not in the source.", span)
    # A number that is repeated on one side only, a 1 that became an article, and "3rd party" are seldom errors.
    is_article = bool(quantity.values) and quantity.values <= {0, 1} and not is_bracketed
    is_idiom = (
        bool(quantity.values)
        and max(quantity.values) <= 3
        and bool(ORDINAL_SUFFIX.match(side.prose, quantity.end) or segment.row.get("src_plural"))
    )
    # Part of a word, as in 3D and l10n, or of a compound, as in 2-clause.
    neighbours = side.text[max(0, span[0] - 1) : span[0]] + side.text[span[1] : span[1] + 2].lstrip("-")[:1]
    is_ordinal = ORDINAL_SUFFIX.match(side.prose, quantity.end) is not None
    touches_letter = any(character.islower() or character.isupper() for character in neighbours)
    is_in_word = is_small and touches_letter and not (is_ordinal or find_units(quantity, side)[0])
    is_counter = (
        not is_dropped
        and is_small
        and max(quantity.values) <= 18
        and get_primary_language(side.language) in ("zh", "ja", "ko")
    )
    if quantity.values & paired or is_article or is_idiom:
        return finding._replace(severity="minor")
    return mark_unconfirmed(finding) if is_in_word or is_counter else finding


def _describe_unmatched(alignment: NumberAlignment, segment: Segment) -> Iterator[Finding | None]:
    pairs, dropped, added = alignment
    changes = [pair for pair in zip(dropped, added, strict=False) if pair[0].is_certain or pair[1].is_certain]
    paired_values = {value for quantity, _ in pairs for value in quantity.values}
    yield from (_describe_change(expected, actual, segment) for expected, actual in changes)
    yield from (_describe_unpaired(quantity, True, segment, paired_values) for quantity in dropped[len(changes) :])
    yield from (_describe_unpaired(quantity, False, segment, paired_values) for quantity in added[len(changes) :])


def _may_be_negative(quantity: Quantity, side: Side) -> bool:
    preceding = side.prose[max(0, quantity.span[0] - 2) : quantity.span[0]]
    has_unknown_words = bool(side.language) and not side.lexicon.has_word_list
    return "minus" in side.cues or any(mark in preceding for mark in "-−–‑—(－") or has_unknown_words


def _compare_day_periods(expected: Quantity, actual: Quantity, segment: Segment) -> Finding | None:
    mt = segment.mt
    is_morning = max(actual.values, default=12) < 12 and bool(mt.language) and "late_in_day" not in mt.cues
    periods = expected.day_period, actual.day_period
    if not (periods in (("a", "p"), ("p", "a")) or (periods == ("p", None) and is_morning)):
        return None
    message = f"The time of day at {segment.src.quote(expected.span)} is twelve hours off in the translation."
    return Finding("date", message, actual.span, expected.span)


def _compare_units(expected: Quantity, actual: Quantity, segment: Segment) -> Finding | None:
    src, mt = segment.src, segment.mt
    if src.prose[expected.end : expected.end + 1] in "(),.;" and src.prose[: expected.span[0]][-1:] not in "$€£¥₹":
        return None  # the source has no unit here
    src_units, src_span = find_units(expected, src)
    mt_units, span = find_units(actual, mt) if src_units else (set(), actual.span)
    # Chinese writes "per hour" before the number, so only the numerator of a rate is compared.
    src_names, mt_names = (
        {unit.partition("-per-")[0].split("-", 1)[-1] for unit in units} for units in (src_units, mt_units)
    )
    if not mt_units or (
        not src_names.isdisjoint(mt_names)
        and (src_units & mt_units or "-per-" not in min(src_units) or "-per-" not in min(mt_units))
    ):
        return None
    finding = build_substitution("unit", segment, src_span, span)
    written = mt.text[actual.end : span[1]].lstrip(" \xa0\u202f-")
    src_unit = (
        src.text[expected.end : src_span[1]].lstrip(" \xa0\u202f-") or src.text[src_span[0] : expected.span[0]].strip()
    )
    if written in cldr.get_unit_symbols(mt.language) or not written.isalpha():
        is_symbol = src_unit in cldr.get_unit_symbols("en") and "duration" not in min(src_units)
        replacement = src_unit if is_symbol or not src_unit.isalpha() else None
    else:
        replacement = None
    if not replacement and len(src_units) == 1:
        replacement = cldr.get_unit_name(min(src_units), max(actual.values, default=2), mt.language)
    if not (written and replacement):
        return finding
    return finding._replace(expected=replacement, edit=TextEdit((span[1] - len(written), span[1]), replacement))


def _compare_pair(expected: Quantity, actual: Quantity, segment: Segment) -> Iterator[Finding | None]:
    unsigned = (actual, segment.mt) if expected.is_negative else (expected, segment.src)
    if expected.is_negative != actual.is_negative and not _may_be_negative(*unsigned):
        replacement = "-" * expected.is_negative + segment.mt.text[actual.span[0] : actual.end]
        yield build_substitution(_KIND, segment, expected.full_span, actual.full_span, replacement)
    compare = _compare_day_periods if expected.day_period or actual.day_period else _compare_units
    yield compare(expected, actual, segment)


def _is_range(side: Side, low: Quantity, high: Quantity) -> bool:
    between = split_words(side.prose[low.end : high.span[0]])
    cues = side.lexicon.find_cues(between) if 0 < len(between) <= 3 else {}
    return "range" in cues or (between in (["-"], ["–"], ["~"]) and (between != ["-"] or min(low.values) > 31))


def _find_reversed_ranges(pairs: list[QuantityPair], src: Side, mt: Side) -> Iterator[Finding]:
    for (low, mt_low), (high, mt_high) in pairwise(sorted(pairs, key=lambda pair: pair[0].span)):
        is_reversed = mt_high.span < mt_low.span and low.values and high.values and low.values.isdisjoint(high.values)
        if is_reversed and _is_range(src, low, high) and _is_range(mt, mt_high, mt_low):
            span, src_span = (mt_high.span[0], mt_low.end), (low.span[0], high.end)
            pieces = (mt_low.span[0], mt_low.end), (mt_high.end, mt_low.span[0]), (mt_high.span[0], mt_high.end)
            edit = TextEdit(span, "".join(mt.text[start:end] for start, end in pieces))
            message = f"The range {src.quote(src_span)} runs backwards in {mt.quote(span)}."
            yield Finding(_KIND, message, span, src_span, edit=edit)


class NumberCheck(RuleCheck):
    kinds = {
        _KIND: Kind("critical", 0.6),
        "unit": Kind("critical", 0.7),
        "date": Kind("critical", 0.7),
        "reference": Kind("major", 0.4),
    }

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        src, mt = segment.src, segment.mt
        src_digits, mt_digits = parse_digit_quantities(src), parse_digit_quantities(mt)
        if max(len(src_digits), len(mt_digits)) > MAX_NUMBERS:
            if sorted(_DIGIT.findall(src.prose)) != sorted(_DIGIT.findall(mt.prose)):
                yield Finding(_KIND, "The source and the translation do not have the same digits.")
            return
        alignment = align_numbers(src, mt, src_digits, mt_digits)
        if alignment.dropped or alignment.added:
            yield from filter(None, _describe_unmatched(alignment, segment))
        for expected, actual in alignment.pairs:
            yield from filter(None, _compare_pair(expected, actual, segment))
        if len(alignment.pairs) > 1:
            yield from _find_reversed_ranges(alignment.pairs, src, mt)

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        languages = [language for language in list_languages(language_pairs) if not cldr.can_spell(language)]
        return [f"Numbers in words were not checked for {', '.join(languages)}."] if languages else []
