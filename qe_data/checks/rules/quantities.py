"""Parsing the numbers of a text, in digits or in words, with their signs, scales and units."""

import re
from dataclasses import dataclass
from decimal import Decimal

from qe_data.checks.findings import Span
from qe_data.checks.lexicon import Cue
from qe_data.checks.segment import Side
from qe_data.text import cldr, numbers
from qe_data.text.words import find_word_spans, split_words

_DASHES = "-−–‑"
_CHARACTERS_BEFORE_SIGN = f"{numbers.SPACES}([=:<>≤≥±~"
_DAY_PERIOD = re.compile(r"(?:[:.]\d\d)?\s?([ap])\.?\s?m\b", re.IGNORECASE)
_SYMBOL = re.compile(rf"[{numbers.SPACES}-]?((?:°\s?)?[^\W\d_]{{1,4}}[²³23]?(?:/[^\W\d_]{{1,3}})?(?![\w'’])|[%‰$€£¥₹])")
_CURRENCY_PREFIX = re.compile(r"([$€£¥₹]|\b[A-Z]{3})\s?$")
_CURRENCIES = {
    **{"$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "₹": "rupee"},
    **{"USD": "dollar", "CAD": "dollar", "AUD": "dollar", "EUR": "euro", "GBP": "pound", "JPY": "yen", "CHF": "franc"},
}
_SCALE_SYMBOLS = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "bn": 10**9, "B": 10**9}
_FRACTION = re.compile(r"([1-9])/([2-9])(?![\d/])")
ORDINAL_SUFFIX = re.compile(r"(?:st|nd|rd|th|er|re|e|ème)\b")
_MAX_LOOKAHEAD = 40  # characters


@dataclass(slots=True, eq=False)
class Quantity:
    span: Span
    values: frozenset[Decimal]  # every possible value, without the sign
    digits: str | None  # as written; None for a number in words
    is_certain: bool = True  # words such as "one", "ein" and "second" are often not numbers
    is_negative: bool = False
    day_period: str | None = None  # of a time: a or p
    fraction: Decimal | None = None  # 0.5, for the 1 of 1/2
    end: int = 0  # the end of its scale word, if it has one, and otherwise of `span`

    @property
    def full_span(self) -> Span:
        """The span with the sign and the scale word."""
        return self.span[0] - self.is_negative, self.end


def _find_cues_at(side: Side, offset: int, prefix: str) -> tuple[list[Cue], int]:
    """Return the longest cues at `offset` whose name starts with `prefix`, and their end offset."""
    text = side.prose[offset : offset + _MAX_LOOKAHEAD]
    tokens = split_words(text)
    first_index = int(tokens[:1] == ["-"])
    cues = [
        cue
        for name, named_cues in side.lexicon.find_cues(tokens).items()
        if name.startswith(prefix)
        for cue in named_cues
        if cue.start == first_index
    ]
    if not cues:
        return [], offset
    end_index = max(cue.end for cue in cues)
    return [cue for cue in cues if cue.end == end_index], offset + find_word_spans(text)[end_index - 1][1]


def find_units(quantity: Quantity, side: Side) -> tuple[set[str], Span]:
    """Return the possible units of `quantity`, and the span of the number with its unit."""
    start, end = quantity.span[0], quantity.end
    if (prefix := _CURRENCY_PREFIX.search(side.prose, max(0, start - 4), start)) and prefix[1] in _CURRENCIES:
        return {_CURRENCIES[prefix[1]]}, (prefix.start(), end)
    if ORDINAL_SUFFIX.match(side.prose, end):
        return set(), (start, end)
    cues, unit_end = _find_cues_at(side, end, "unit:")
    units = {cue.name.removeprefix("unit:") for cue in cues}
    symbol = _SYMBOL.match(side.prose, end)
    if symbol and symbol.end() >= unit_end and (symbol[1] in "msld" or symbol[1] not in side.lexicon.common):
        text = "".join(symbol[1].split())
        units |= {_CURRENCIES[text]} if text in _CURRENCIES else cldr.get_unit_symbols(side.language).get(text, set())
        unit_end = symbol.end()
    return units, (start, unit_end)


def _apply_scale(quantity: Quantity, side: Side, has_scale_words: bool) -> int | None:
    """Multiply `quantity` by a following "million", and return the factor. After an abbreviation both values stay."""
    factor = None
    while has_scale_words:
        cues, end = _find_cues_at(side, quantity.end, "scale:")
        if not cues:
            break
        factor = int(cues[0].name.partition(":")[2])
        # Korean 만 is also the particle "only".
        is_certain = any(cue.is_strong for cue in cues) and side.prose[quantity.end : end] != "만"
        unscaled = frozenset() if is_certain else quantity.values
        quantity.values, quantity.end = unscaled | {value * factor for value in quantity.values}, end
    if factor is None and (symbol := _SYMBOL.match(side.prose, quantity.end)) and symbol[1] in _SCALE_SYMBOLS:
        quantity.values |= {value * _SCALE_SYMBOLS[symbol[1]] for value in quantity.values}
    return factor


def split_digit_runs(quantity: Quantity) -> list[Quantity]:
    """Return each run of digits of a date or a list as a quantity."""
    offset, digits = quantity.span[0], quantity.digits or ""
    return [
        Quantity((offset + start, offset + end), frozenset([value]), digits[start:end], end=offset + end)
        for value, start, end in numbers.parse_digit_runs(digits)
    ]


def parse_digit_quantities(side: Side) -> list[Quantity]:
    text = side.prose
    quantities: list[Quantity] = []
    for match in numbers.iter_numbers(text, side.language):
        # In Korean a scale word is part of the number's token, so it is not among the cues.
        has_scale_words = side.language.startswith("ko") or any(name.startswith("scale:") for name in side.cues)
        (start, end), previous = match.span(), quantities[-1] if quantities else None
        is_pattern = text.startswith((".*", ".x"), end)  # as in 10.200.*.*
        values = frozenset() if is_pattern else numbers.parse_values(match[0], side.language)
        quantity = Quantity((start, end), values, match[0], end=end)
        if start and text[start - 1] in _DASHES and (start == 1 or side.text[start - 2] in _CHARACTERS_BEFORE_SIGN):
            quantity.is_negative = not text[max(0, start - 4) : start - 1].rstrip()[-1:].isdigit()  # else a range
        if (
            (day_period := _DAY_PERIOD.match(text, end))
            and text[start - 1 : start] != ":"
            and text[end - 1].isdecimal()
        ):
            (hour, _, _), *minutes = numbers.parse_digit_runs(match[0])
            quantity.day_period = day_period[1].lower()
            if not minutes:
                quantity.values |= {hour % 12 + 12 * (quantity.day_period == "p"), *([Decimal(24)] * (hour == 12))}
        elif factor := _apply_scale(quantity, side, has_scale_words):
            follows_bare_number = previous and 0 < start - previous.end < 20 and previous.end == previous.span[1]
            if previous and follows_bare_number:  # 5 to 10 million
                previous.values |= {value * factor for value in previous.values}
        if previous and previous.span[1] < previous.end == start and quantity.values:  # 1億2000万
            totals = frozenset(high + low for high in previous.values for low in quantity.values)
            quantity = Quantity((quantities.pop().span[0], end), totals, match[0], end=quantity.end)
        elif (fraction := _FRACTION.match(text, start)) and int(fraction[1]) < int(fraction[2]):
            quantity.fraction = Decimal(str(round(int(fraction[1]) / int(fraction[2]), 3)))
        quantities.append(quantity)
    return quantities


def _get_cue_value(cue: Cue) -> Decimal:
    return Decimal(cue.name.partition(":")[2])


def _combine_number_words(cues: list[Cue]) -> Decimal:
    """Return 250,000 for the cues of 2, 100, 50 and 1000."""
    terms: list[Decimal] = []
    for value in map(_get_cue_value, cues):
        multiplier = Decimal(0)
        while terms and terms[-1] < value:
            multiplier += terms.pop()
        is_power_of_ten = value >= 100 and value.log10() % 1 == 0
        terms.append(multiplier * value if multiplier and is_power_of_ten else multiplier + value)
    return sum(terms, Decimal(0))


def _continues_number(side: Side, previous: Cue, cue: Cue) -> bool:
    previous_value, value = _get_cue_value(previous), _get_cue_value(cue)
    between = side.words[previous.end : cue.start]
    is_adjacent = between in ([], ["-"]) or (between == ["and"] and previous_value >= 100)
    return is_adjacent and (value >= 100 > previous_value or (previous_value >= 100 and previous_value != value))


def parse_word_quantities(side: Side, digit_quantities: list[Quantity]) -> list[Quantity]:
    """Return the numbers in words outside `digit_quantities`. Adjacent number words are combined."""
    cues = [cue for name, named in side.cues.items() if name.startswith(("number:", "scale:")) for cue in named]
    quantities: list[Quantity] = []
    run: list[Cue] = []
    for cue in sorted(cues, key=lambda cue: (cue.start, not cue.is_strong, -cue.end)):
        span = side.get_cue_span(cue)
        if any(quantity.span[0] < span[1] and span[0] < quantity.end for quantity in digit_quantities):
            continue
        if run and cue.start < run[-1].end:  # another meaning of the same words
            quantities[-1].values |= {_get_cue_value(cue)} if cue.start == run[0].start else set()
        elif run and _continues_number(side, run[-1], cue):
            run.append(cue)
            values, is_certain = frozenset([_combine_number_words(run)]), any(part.is_strong for part in run)
            quantities[-1] = Quantity((quantities[-1].span[0], span[1]), values, None, is_certain, end=span[1])
        else:
            run = [cue]
            value = _get_cue_value(cue)
            is_certain = cue.is_strong and (value != 1 or side.lexicon.has_word_list)  # "one" is often the article
            quantities.append(Quantity(span, frozenset([value]), None, is_certain, end=span[1]))
    return quantities
