"""Pairing the numbers of a source with those of its translation, across formats, words, dates and durations."""

import re
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from qe_data.checks.rules.quantities import (
    Quantity,
    find_units,
    parse_word_quantities,
    split_digit_runs,
)
from qe_data.checks.rules.references import iter_roman_numerals
from qe_data.checks.segment import Side
from qe_data.text import cldr

MAX_NUMBERS = 200  # on one side; pairing is quadratic
_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7.2, "month": 30.4, "year": 365}
_HOUR_BEFORE = re.compile(r"\d\s?[:h.]\s?$")
_PER_BEFORE = re.compile(r"\b(?:pour|p\.|por|per)\s$")
_HAN_DIGITS = str.maketrans("0123456789", "〇一二三四五六七八九")
_SPACE_OR_HYPHEN = re.compile(r"[\s-]")

QuantityPair = tuple[Quantity, Quantity]


class NumberAlignment(NamedTuple):
    pairs: list[QuantityPair]
    dropped: list[Quantity]  # of the source, with no counterpart
    added: list[Quantity]  # of the translation, with no counterpart


def _extract_equal_pairs(quantities: list[Quantity], others: list[Quantity]) -> list[QuantityPair]:
    """Pair the quantities that may be equal, and remove them from both lists."""
    pairs = []
    for quantity in list(quantities):
        if candidates := [
            other
            for other in others
            if quantity.values & other.values or (quantity.digits == other.digits and not quantity.values)
        ]:
            other = min(candidates, key=lambda other: (other.is_negative != quantity.is_negative, not other.is_certain))
            quantities.remove(quantity)
            others.remove(other)
            pairs.append((quantity, other))
    return pairs


def _has_same_digit_runs(quantity: Quantity, other: Quantity) -> bool:
    """Return whether two quantities are one list, as 1.2.3 and 1,2,3 are, or one date in two orders."""
    runs, other_runs = ([part.digits or "" for part in split_digit_runs(side)] for side in (quantity, other))
    is_date = len(runs) == 3 and len(runs[2]) == 4 and runs[2:] == other_runs[2:] and runs[1::-1] == other_runs[:2]
    return is_date or (runs == other_runs and not (quantity.values and other.values))


def _remove_split_numbers(quantities: list[Quantity], others: list[Quantity]) -> None:
    """Remove what is one number here and several in `others`: the date 3.12.2020, the time 16.30, the list 1,2,3."""
    for quantity in list(quantities):
        parts = split_digit_runs(quantity)
        if len(parts) < 2:
            continue
        if equal := next((other for other in others if _has_same_digit_runs(quantity, other)), None):
            quantities.remove(quantity)
            others.remove(equal)
            continue
        if quantity.day_period:
            parts[0].values |= {value % 12 + 12 * (quantity.day_period == "p") for value in parts[0].values}
        # A group of three digits with a leading 0 is not a number of its own.
        is_grouped = any(re.fullmatch(r"0\d\d", part.digits or "") for part in parts[1:])
        unmatched = [part for part in parts if part.digits != "00"]
        candidates = [other for other in others if len(split_digit_runs(other)) < 2]
        matched = [other for _, other in _extract_equal_pairs(unmatched, candidates)]
        if not unmatched and not is_grouped and (len(matched) > 1 or quantity.day_period or parts[-1].digits == "00"):
            quantities.remove(quantity)
            others[:] = [other for other in others if other not in matched]


def _remove_fractions(quantities: list[Quantity], others: list[Quantity]) -> None:
    """Remove 1/2 where `others` have ½, 0.5 or "half"."""
    for numerator, denominator in list(pairwise(quantities)):
        if equal := next((other for other in others if numerator.fraction in other.values), None):
            quantities[:] = [quantity for quantity in quantities if quantity not in (numerator, denominator)]
            others.remove(equal)


def _find_implied_quantities(side: Side) -> list[Quantity]:
    """Return what may stand for a number without being one: month names and Roman numerals."""
    months = [
        (int(name.removeprefix("month:")), side.get_cue_span(cue))
        for name, cues in side.cues.items()
        if name.startswith("month:")
        for cue in cues
    ]
    return [
        Quantity(span, frozenset([Decimal(value)]), None, False, end=span[1])
        for value, span in (*months, *iter_roman_numerals(side))
    ][:MAX_NUMBERS]


def _is_spelled_in(quantity: Quantity, side: Side) -> bool:
    """Return whether `side` has the number inside a word, as in "dreißigtägig", or inside what looks like a code."""
    digits = quantity.digits or ""
    in_code = re.compile(rf"(?<![\d$]){re.escape(digits)}(?![\d$])")
    if len(in_code.findall(side.text)) > len(in_code.findall(side.prose)):  # Turkish %20 looks like Qt's placeholder
        return True
    text = _SPACE_OR_HYPHEN.sub("", side.prose.lower())
    if len(digits) == 4 and digits.translate(_HAN_DIGITS) in text:  # a year
        return True
    return any(
        _SPACE_OR_HYPHEN.sub("", spelling) in text
        for value in quantity.values
        if value % 1 == 0 and 10 < value < 10**9
        for is_ordinal in (False, True)
        for spelling in cldr.list_spellings(int(value), side.language, is_ordinal)
    )


def _convert_to_days(quantity: Quantity, side: Side) -> list[float]:
    units = [unit.removeprefix("duration-") for unit in find_units(quantity, side)[0]]
    return [float(value) * _DAYS[unit] for unit in units if unit in _DAYS for value in quantity.values if value]


def _remove_converted_durations(dropped: list[Quantity], added: list[Quantity], src: Side, mt: Side) -> None:
    """Remove equal durations in different units: twelve months and a year, two weeks and "quinze jours"."""
    for quantity in list(dropped):
        src_days = _convert_to_days(quantity, src)
        for other in added if src_days else ():
            is_converted = find_units(quantity, src)[0].isdisjoint(find_units(other, mt)[0])
            ratios = (days / mt_days for days in src_days for mt_days in _convert_to_days(other, mt))
            if is_converted and any(0.95 < ratio < 1.05 for ratio in ratios):
                dropped.remove(quantity)
                added.remove(other)
                break


def _is_named_duration(quantity: Quantity, side: Side, other: Side) -> bool:
    """Return whether `quantity` equals one unit that only `other` names, as 7 days do "the last week"."""
    names = {unit: f"unit:duration-{unit}" for unit in _DAYS}
    unit_days = [_DAYS[unit] for unit, name in names.items() if name in other.cues and name not in side.cues]
    return any(0.95 < days / one_unit < 1.05 for one_unit in unit_days for days in _convert_to_days(quantity, side))


def _needs_counterpart(quantity: Quantity, side: Side, other: Side) -> bool:
    start, end = quantity.span
    if quantity.digits is None:
        return quantity.is_certain or (end - start > 1 and bool(_convert_to_days(quantity, side)))
    if quantity.digits == "100" and _PER_BEFORE.search(side.prose, max(0, start - 6), start):  # "10 pour 100"
        return False
    if _is_named_duration(quantity, side, other):
        return False
    is_implied = quantity.digits == "00" or (quantity.digits == "30" and "number:0.5" in other.cues)  # "half past"
    is_minutes = _HOUR_BEFORE.search(side.prose, max(0, start - 4), start)
    return not (is_implied and is_minutes) and not _is_spelled_in(quantity, other)


def _has_number_words(side: Side) -> bool:
    return any(cue.is_strong for name, cues in side.cues.items() if name.startswith("number:") for cue in cues)


def align_numbers(src: Side, mt: Side, src_digits: list[Quantity], mt_digits: list[Quantity]) -> NumberAlignment:
    """Pair the numbers of `src` and `mt`, given those in digits, and return the pairs and the rest."""
    dropped, added = list(src_digits), list(mt_digits)
    pairs = _extract_equal_pairs(dropped, added)
    if dropped or added or _has_number_words(src) or _has_number_words(mt):
        dropped += parse_word_quantities(src, src_digits)[:MAX_NUMBERS]
        added += parse_word_quantities(mt, mt_digits)[:MAX_NUMBERS]
        _remove_fractions(dropped, added)
        _remove_fractions(added, dropped)
        for is_certain_only in (True, False):
            selected = [quantity for quantity in dropped if quantity.is_certain or not is_certain_only]
            dropped = [quantity for quantity in dropped if quantity not in selected]
            pairs += [
                pair for pair in _extract_equal_pairs(selected, added) if pair[0].is_certain or pair[1].is_certain
            ]
            dropped = sorted(dropped + selected, key=lambda quantity: quantity.span)
    if not any(quantity.is_certain for quantity in (*dropped, *added)):
        return NumberAlignment(pairs, [], [])
    for quantities, others, other_side in ((dropped, added, mt), (added, dropped, src)):
        implied = _find_implied_quantities(other_side) if quantities else []
        others += implied
        _remove_split_numbers(quantities, others)
        _extract_equal_pairs(quantities, others)
        others[:] = [other for other in others if other not in implied]
    _remove_converted_durations(dropped, added, src, mt)
    return NumberAlignment(
        pairs,
        [quantity for quantity in dropped if _needs_counterpart(quantity, src, mt)],
        [quantity for quantity in added if _needs_counterpart(quantity, mt, src)],
    )
