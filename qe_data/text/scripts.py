"""Writing systems: those that a language uses, and Simplified against Traditional Chinese."""

import re
from functools import cache

import regex
from babel.core import get_global

from qe_data.text.languages import normalise_code

_COMPOSITE_SCRIPTS = {"Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Hans": "Hani Bopo", "Hant": "Hani Bopo"}
# Languages that are commonly written in a second script without the code saying so.
_SECOND_SCRIPTS = {
    **dict.fromkeys(("sr", "kk", "be", "tt", "ug", "sh", "cnr"), "Latn"),
    **dict.fromkeys(("uz", "az", "bs", "tk", "crh"), "Cyrl"),
    **dict.fromkeys(("ku", "pa", "ms", "ha"), "Arab"),
    **dict.fromkeys(("sd", "ks"), "Deva"),
    "mn": "Mong",
}
_SCRIPT_NAMES = """Latin Cyrillic Greek Han Hiragana Katakana Hangul Arabic Hebrew Thai Devanagari Bengali Tamil Telugu
Gujarati Gurmukhi Kannada Malayalam Sinhala Khmer Lao Myanmar Georgian Armenian Ethiopic Tibetan"""
# GB 2312 has these and Big5 does not, yet Hong Kong and Taiwan write them.
_SHARED_HAN_VARIANTS = frozenset("着户温卧税脱兑悦葱蕴咔粮叁嘢")
_HAN = re.compile("[\u4e00-\u9fff]")


@cache
def get_likely_script(language: str) -> str | None:
    """Return the ISO 15924 code of the script that `language` names or implies: `zh_tw` gives `Hant`."""
    primary, *subtags = normalise_code(language).split("_")
    if named := [subtag.title() for subtag in subtags if len(subtag) == 4 and subtag.isalpha()]:
        return named[0]
    likely = get_global("likely_subtags")
    keys = [*(f"{primary}_{subtag.upper()}" for subtag in subtags), primary]
    return next((likely[key].split("_")[1] for key in keys if key in likely and primary != "und"), None)


@cache
def get_scripts(language: str) -> tuple[str, ...]:
    """Return the Unicode scripts in which `language` is written. Empty if they are unknown."""
    script = get_likely_script(language)
    if not script:
        return ()
    primary, *subtags = normalise_code(language).split("_")
    second_script = "" if script.lower() in subtags else _SECOND_SCRIPTS.get(primary, "")
    scripts = tuple(f"{_COMPOSITE_SCRIPTS.get(script, script)} {second_script}".split())
    try:
        compile_script_pattern(scripts)
    except regex.error:  # a subtag that is no Unicode script
        return ()
    return scripts


@cache
def compile_script_pattern(scripts: tuple[str, ...], is_negated: bool = False) -> regex.Pattern[str]:
    """Return a pattern for runs of letters in `scripts` or, if `is_negated`, in any other script."""
    classes = "".join(rf"\p{{Script={script}}}" for script in scripts)
    letters = rf"[\p{{L}}--[{classes}\p{{Common}}\p{{Inherited}}]]" if is_negated else rf"[\p{{L}}&&[{classes}]]"
    return regex.compile(rf"(?:{letters}\p{{M}}*)+", regex.VERSION1)


def get_script_name(letter: str) -> str:
    """Return the English name of the script of `letter`, or "foreign" for a rare one."""
    return next((name for name in _SCRIPT_NAMES.split() if regex.match(rf"\p{{Script={name}}}", letter)), "foreign")


def find_han_outside_charset(text: str, expected_codec: str, other_codec: str) -> list[int]:
    """Return the offsets of the Han characters that `other_codec` can encode and `expected_codec` cannot.

    The national character sets separate the variants: gb2312 is Simplified, cp950 Traditional and cp932 Japanese.
    """
    if b"?" not in text.replace("?", "").encode(expected_codec, "replace"):
        return []
    return [
        match.start()
        for match in _HAN.finditer(text)
        if not match[0].encode(expected_codec, "ignore")
        and match[0].encode(other_codec, "ignore")
        and match[0] not in _SHARED_HAN_VARIANTS
    ]
