"""Locale data from Unicode CLDR: number formats, plural categories, and the names of numbers, months and units."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from babel import Locale, UnknownLocaleError
lazy from unicode_rbnf import FormatPurpose, RbnfEngine

from qe_data.text.languages import get_primary_language

_SPELLED_CARDINALS = [*range(101), *range(200, 1001, 100)]
_SPELLED_ORDINALS = range(1, 32)
_DURATIONS = ("second", "minute", "hour", "day", "week", "month", "year")
_MEASURES = (
    "length",
    "mass",
    "volume",
    "area",
    "power",
    "energy",
    "electric",
    "frequency",
    "digital",
    "pressure",
    "speed",
)
_OTHER_UNITS = ("temperature-celsius", "temperature-fahrenheit", "concentr-percent", "concentr-permille")
# CLDR has no name for "a dollar" as such. It is the word that the names of two dollars share.
_CURRENCIES = {"dollar": "USD CAD", "euro": "EUR EUR", "pound": "GBP EGP", "franc": "CHF DJF", "rupee": "INR PKR"}


@cache
def get_locale(language: str) -> Any:
    """Return Babel's locale for a code such as `de_at`, else for its primary language, else None."""
    for code in (language, get_primary_language(language)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(code)
    return None


@cache
def get_decimal_separators(language: str) -> str | None:
    """Return the decimal separators of `language`. With no region, those of its largest regions are included."""
    variants = {"es": ["es", "es_MX"], "de_ch": ["de", "de_CH"], "it_ch": ["it", "it_CH"], "fr_ch": ["fr", "de_CH"]}
    locales = [get_locale(variant) for variant in variants.get(language, [language])]
    return "".join(locale.number_symbols["latn"]["decimal"] for locale in locales) if all(locales) else None


def get_english_name(language: str) -> str:
    return ((locale := get_locale(get_primary_language(language))) and locale.english_name) or ""


def find_language_code(name: str) -> str | None:
    """Return the code of the language whose English name is `name`."""
    return next((code for code, english in Locale("en").languages.items() if english.lower() == name.lower()), None)


def get_group_separator(language: str) -> str | None:
    return (locale := get_locale(language)) and locale.number_symbols["latn"]["group"]


@cache
def count_integers_by_plural_category(language: str) -> Counter[str]:
    """Return how many of the integers from 0 to 1,000 select each plural category. Empty for an unknown language."""
    return Counter(map(locale.plural_form, range(1001)) if (locale := get_locale(language)) else ())


@cache
def _get_spelling_engine(language: str) -> RbnfEngine | None:
    locale, supported = get_locale(language), RbnfEngine.get_supported_languages()
    code = next((code for code in (str(locale), get_primary_language(language)) if code in supported), None)
    return RbnfEngine.for_language(code) if code else None


def can_spell(language: str) -> bool:
    return _get_spelling_engine(language) is not None


def list_spellings(number: int, language: str, is_ordinal: bool = False) -> set[str]:
    """Return `number` in words, in every gender and case."""
    purpose = FormatPurpose.ORDINAL if is_ordinal else FormatPurpose.CARDINAL
    with suppress(ValueError, LookupError):  # some languages have no rule for ordinals
        if engine := _get_spelling_engine(language):
            return {text.replace("\xad", "") for text in engine.format_number(number, purpose).text_by_ruleset.values()}
    return set()


def _remove_number_field(pattern: str) -> str:
    return pattern.replace("{0}", "").strip()


def _iter_unit_names(locale: Any) -> Iterator[tuple[str, str, str]]:
    """Yield the unit, the name's length (long or short) and the name. Babel has no public API that lists them."""
    for unit, by_length in locale._data["unit_patterns"].items():
        kind, _, name = unit.partition("-")
        if kind in _MEASURES or unit in _OTHER_UNITS or (kind == "duration" and name in _DURATIONS):
            for length in ("long", "short"):
                for count, pattern in by_length.get(length, {}).items():
                    if count != "per" and pattern.startswith("{0}"):
                        yield unit, length, _remove_number_field(pattern)


@cache
def get_unit_symbols(language: str) -> dict[str, set[str]]:
    """Return the units of each symbol, in English and in `language`. Symbols are case-sensitive: mW is not MW."""
    symbols = defaultdict(set)
    for locale in filter(None, map(get_locale, ("en", language))):
        for unit, length, name in _iter_unit_names(locale):
            if length == "short":
                symbols["".join(name.split()).removesuffix(".")].add(unit)
    return dict(symbols)


def _iter_currency_names(locale: Any) -> Iterator[tuple[str, str]]:
    def get_name_words(code: str) -> set[str]:
        names = (locale.currencies.get(code, ""), *locale._data["currency_names_plural"].get(code, {}).values())
        return {word for name in names for word in name.lower().replace("-", " ").split() if len(word) > 2}

    for currency, codes in _CURRENCIES.items():
        yield from ((currency, word) for word in set.intersection(*map(get_name_words, codes.split())))


def iter_named_phrases(language: str) -> Iterator[tuple[str, str, bool]]:
    """Yield a cue name such as `month:4` or `unit:length-meter`, a phrase for it, and whether that is unambiguous."""
    if not (locale := get_locale(language)):
        return
    for kind, names in (("month", locale.months), ("weekday", locale.days)):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in names[context][width].items():
                    yield f"{kind}:{number}", name.removesuffix("."), width == "wide"
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for period, name in locale.day_periods[context][width].items():
                if period.startswith(("pm", "afternoon", "evening", "night")):
                    yield "late_in_day", name, False
    yield from ((f"unit:{unit}", name, True) for unit, length, name in _iter_unit_names(locale) if length == "long")
    yield from ((f"unit:{currency}", word, True) for currency, word in _iter_currency_names(locale))
    for length, formats in locale.compact_decimal_formats.items():
        for patterns in formats.values():
            for size, pattern in patterns.items():
                if pattern.pattern.count("0") == 1 and (
                    name := pattern.pattern.replace("0", "").replace("'", "").strip()
                ):
                    yield f"scale:{size}", name.removesuffix(".").strip("\u200f\u200e"), length == "long"
    for size in (100, 1000):  # as in 3千 and 3 hundred
        yield from ((f"scale:{size}", text.split()[-1].lstrip("一"), True) for text in list_spellings(size, language))
    for number in _SPELLED_CARDINALS:
        for text in list_spellings(number, language):
            yield from (
                (f"number:{number}", form, True) for form in {text, text.replace("-", " "), text.replace(" ", "-")}
            )
    for number in _SPELLED_ORDINALS:
        yield from ((f"number:{number}", text, True) for text in list_spellings(number, language, is_ordinal=True))


def spell_number(value: Decimal, language: str) -> str | None:
    """Return the default spelling of the integer `value` in `language`, or None if there is none."""
    engine = _get_spelling_engine(language)
    return engine.format_number(int(value)).text.replace("\xad", "") if engine and value % 1 == 0 else None


def localise_digits(digits: str, value: Decimal, language: str) -> str | None:
    """Return `value` with the separators of `language`, and the grouping and decimal places that `digits` has."""
    if not (locale := get_locale(language)):
        return None
    integer, digit_count = str(int(value)), sum(map(str.isdecimal, digits))
    place_count = max(digit_count - len(integer), -min(int(value.normalize().as_tuple().exponent), 0))
    symbols = locale.number_symbols["latn"]
    group = "" if digits.startswith(integer) else symbols["group"].replace("\u202f", "\xa0")
    return f"{value:,.{place_count}f}".translate({ord(","): group, ord("."): symbols["decimal"]})


def get_unit_name(unit: str, value: Decimal | int, language: str) -> str | None:
    """Return the long name of `unit` in `language`, in the plural form for `value`."""
    if not (locale := get_locale(language)):
        return None
    patterns = locale._data["unit_patterns"].get(unit, {}).get("long", {})
    pattern = patterns.get(locale.plural_form(value)) or patterns.get("other", "")
    return _remove_number_field(pattern) if pattern.startswith("{0}") else None
