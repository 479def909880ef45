"""A translation in the wrong language or script, or with letters of a script that neither language uses."""

import re
from collections.abc import Iterable

from qe_data.checks.detection import identify_other_language
from qe_data.checks.findings import Finding
from qe_data.checks.interface import Kind
from qe_data.checks.rules.base import RuleCheck
from qe_data.checks.segment import Segment, quote_text
from qe_data.text import cldr
from qe_data.text.languages import get_primary_language
from qe_data.text.scripts import (
    compile_script_pattern,
    find_han_outside_charset,
    get_likely_script,
    get_script_name,
    get_scripts,
)

WRONG_LANGUAGE = Kind("major", 0.8)
_MIN_WORDS, _MIN_LETTERS = 3, 20  # that differ from the source's; a shorter text has no reliable language
_MAX_JAPANESE_HAN_RUN = 20  # a longer text with no kana is Chinese
_BEYOND_LATIN = re.compile("[\u0370-\u1dff\u2c00-\ud7ff]")
_KANA = re.compile("[\u3041-\u30fa]")
# By script: its codec, the codec of the variant that it is confused with, and that variant's name.
_HAN_VARIANTS = {
    "Hant": ("cp950", "gb2312", "Simplified Chinese"),
    "Hans": ("gb2312", "cp950", "Traditional Chinese"),
    "Jpan": ("cp932", "gb2312", "Simplified Chinese"),
}


def list_new_words(src_words: list[str], mt_words: list[str]) -> list[str]:
    """Return the alphabetic `mt_words` that are not in `src_words`. A copied word does not show the language."""
    copied = set(src_words)
    return [
        word
        for word in mt_words
        if word not in copied and (word.isalpha() or (word[0] > "\u036f" and word[0].isalpha()))
    ]


def describe_language(language: str) -> str:
    return cldr.get_english_name(language) or language


def _find_foreign_script(segment: Segment, language: str, scripts: tuple[str, ...]) -> Finding | None:
    """Report letters of a script that `language` does not use. Latin letters are ordinary in every language."""
    src, mt = segment.src, segment.mt
    runs = [
        run
        for run in compile_script_pattern((*scripts, "Latn"), is_negated=True).finditer(mt.prose)
        # A single Greek letter is a symbol, as in μm.
        if run[0] not in src.text and not (len(run[0]) == 1 and get_script_name(run[0]) == "Greek")
    ]
    if not runs:
        return None
    script_name = get_script_name(runs[0][0])
    if sum(len(run[0]) for run in runs) > sum(
        map(
            len,
            compile_script_pattern(scripts[:1] if get_primary_language(language) == "ko" else scripts).findall(
                mt.prose
            ),
        )
    ):
        message = f"The translation is in {script_name} script, so it is not {describe_language(language)}."
        return Finding("wrong_language", message, (0, len(mt.text)))
    message = f"{quote_text(runs[0][0])} is in {script_name} script, which {describe_language(language)} does not use."
    return Finding("wrong_script", message, runs[0].span())


def _find_other_han_variant(segment: Segment, language: str) -> Finding | None:
    script = get_likely_script(language) or ""
    if script not in _HAN_VARIANTS or language == "zh":  # with no region or script named, either variant is right
        return None
    mt, (expected_codec, other_codec, other_name) = segment.mt, _HAN_VARIANTS[script]
    offsets = find_han_outside_charset(mt.prose, expected_codec, other_codec)
    if not (offsets := [offset for offset in offsets if mt.text[offset] not in segment.src.text]):
        return None
    characters, span = "".join(dict.fromkeys(mt.text[offset] for offset in offsets)), (offsets[0], offsets[-1] + 1)
    if script == "Jpan" and not _KANA.search(mt.text):
        return Finding("wrong_language", "The translation is in Chinese, not Japanese.", (0, len(mt.text)))
    finding = Finding("wrong_script", f"The translation has {other_name} characters: {characters[:10]}.", span)
    # GB 2312 lacks some rare characters that both variants share.
    return finding._replace(severity="minor") if script == "Hans" and len(characters) < 2 else finding


def _identify_wrong_language(segment: Segment, language: str, scripts: tuple[str, ...]) -> str | None:
    mt = segment.mt
    if len(mt.words) < _MIN_WORDS:
        return None
    new_words = list_new_words(segment.src.words, mt.words)
    if "Latn" not in scripts and (script_pattern := compile_script_pattern(scripts)).search(mt.prose):
        if get_primary_language(language) == "ko" or (
            get_primary_language(language) == "ja" and len(mt.words) > _MAX_JAPANESE_HAN_RUN
        ):
            return None if compile_script_pattern(("Hang", "Hira", "Kana")).search(mt.prose) else "zh"
        if scripts[0] not in ("Cyrl", "Arab"):  # in the other scripts the model knows at most two languages
            return None
        new_words = [word for word in new_words if script_pattern.match(word)]
    if len(new_words) < _MIN_WORDS or sum(map(len, new_words)) < _MIN_LETTERS:
        return None
    if 2 * len(new_words) < sum(map(str.isalpha, mt.words)) and mt.language == language:
        return None  # mostly names or code
    return identify_other_language(new_words, language, segment.src.language)


def _is_latin_text(segment: Segment, scripts: tuple[str, ...]) -> bool:
    """Return whether the MT has no letter of `scripts`, and mostly words that are not the source's names or code."""
    mt = segment.mt
    if compile_script_pattern(scripts).search(mt.prose) or not segment.src.prose.isascii():
        return False
    new_words = [word for word in list_new_words(segment.src.words, mt.words) if len(word) > 2]
    return len(new_words) > max(1, len(mt.words) / 2) and any(word in mt.text for word in new_words if len(word) > 3)


class LanguageCheck(RuleCheck):
    kinds = {"wrong_language": WRONG_LANGUAGE, "wrong_script": Kind("major", 0.4)}

    def check_segment(self, segment: Segment) -> Iterable[Finding]:
        language, mt = segment.languages[1], segment.mt
        if not (scripts := get_scripts(language)):
            return
        if not mt.text.isascii() and _BEYOND_LATIN.search(mt.prose):
            finding = _find_foreign_script(segment, language, scripts) or _find_other_han_variant(segment, language)
            if finding:
                yield finding
                return
        if "Latn" not in scripts and _is_latin_text(segment, scripts):
            message = f"The translation is in Latin script, so it is not {describe_language(language)}."
            yield Finding("wrong_language", message, (0, len(mt.text)))
        elif other := _identify_wrong_language(segment, language, scripts):
            message = f"The translation seems to be in {describe_language(other)}, not {describe_language(language)}."
            yield Finding("wrong_language", message, (0, len(mt.text)))
