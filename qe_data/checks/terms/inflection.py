"""Whether a word is a form of a term's word: by the Snowball stemmers, and by affix rules where those fall short."""

import re
import threading
from functools import cache, lru_cache

import Stemmer

from qe_data.text import cldr
from qe_data.text.languages import get_primary_language

_COMPOUNDING_LANGUAGES = ("de", "nl", "sv", "da", "nb", "nn", "no", "fi", "et", "hu", "is", "af", "")
# These stack suffixes, and change the end of the stem before them: Finnish asetus, asetukset; Turkish kitap, kitabı.
_AGGLUTINATIVE_LANGUAGES = ("tr", "az", "fi", "et", "hu", "eu", "kk", "uz")
# Articles, conjunctions and prepositions that are written as part of the next word.
_PROCLITICS = {"he": "הובלמשכ", "ar": "الوبفك"}
_MAX_PROCLITIC_LENGTH = 4
_SEMITIC_SUFFIX = re.compile("(?:ים|ות|ה|ת|י|ات|ون|ين|ة)$")
_CHARACTER_FOLDING = str.maketrans("ıךםןףץأإآ", "iכמנפצااا", "\u0307")  # Turkish İ has a combining dot in lower case
_IRREGULAR_PLURALS = {
    "pt": (("ões", "ão"), ("ães", "ão"), ("ãos", "ão"), ("ns", "m"),
           ("ais", "al"), ("éis", "el"), ("eis", "el"), ("óis", "ol"), ("is", "il")),
    "es": (("ces", "z"),),
    "fr": (("aux", "al"), ("aux", "ail")),
}  # fmt: skip
_MIN_COMPOUND_PART_LENGTH = 4
_STEMMER_LOCK = threading.Lock()  # a stemmer keeps state


@cache
def _get_stemmer(language: str) -> Stemmer.Stemmer | None:
    name = {"nb": "norwegian", "nn": "norwegian"}.get(get_primary_language(language)) or cldr.get_english_name(
        language
    ).lower()
    return Stemmer.Stemmer(name) if name in Stemmer.algorithms() else None


def _fold_word(word: str) -> str:
    """Remove a mnemonic's underscore, and differences that position or letter case cause."""
    return (word.replace("_", "") if word.count("_") == 1 else word).translate(_CHARACTER_FOLDING)


@lru_cache(maxsize=200_000)
def stem_word(word: str, language: str) -> str:
    word = word.replace("\u0307", "") if word.count("_") != 1 else word.replace("_", "")
    with _STEMMER_LOCK:
        return stemmer.stemWord(word) if (stemmer := _get_stemmer(language)) else word


def _has_proclitic_form(word: str, term_word: str, proclitics: str) -> bool:
    root = _fold_word(_SEMITIC_SUFFIX.sub("", term_word) if len(term_word) > 3 else term_word)
    prefix, separator, suffix = _fold_word(word).partition(root)
    return (
        bool(separator) and len(prefix) <= _MAX_PROCLITIC_LENGTH and not prefix.strip(proclitics) and len(suffix) <= 3
    )


def _has_affixed_form(word: str, term_word: str, language: str) -> bool:
    if language == "ko":  # particles and the light verb follow the noun with no space
        return word.startswith(term_word.removesuffix("하다")) and (len(term_word) > 1 or len(word) < 4)
    if language in _PROCLITICS:
        return _has_proclitic_form(word, term_word, _PROCLITICS[language])
    if language in _AGGLUTINATIVE_LANGUAGES:
        word, term_word = _fold_word(word), _fold_word(term_word)
        stem_length = max(4, len(term_word) - (2 if language in ("fi", "et") else 1))
        return len(term_word) > 2 and len(word) >= len(term_word) and word.startswith(term_word[:stem_length])
    plurals = _IRREGULAR_PLURALS.get(language, ())
    return any(
        word.endswith(plural) and word.removesuffix(plural) + singular == term_word for plural, singular in plurals
    )


@lru_cache(maxsize=200_000)
def is_form_of(word: str, term_word: str, language: str) -> bool:
    """With no stemmer, `word` may differ from `term_word` in its ending. In English a form is never the shorter."""
    if word == term_word or _has_affixed_form(word, term_word, get_primary_language(language)):
        return True
    if not _get_stemmer(language):
        shares_prefix = len(term_word) > 3 and word.startswith(term_word[: max(4, len(term_word) - 1)])
        return shares_prefix and len(word) <= len(term_word) + 3
    if stem_word(word, language) != stem_word(term_word, language):
        return False
    return not (len(word) < len(term_word) and get_primary_language(language) == "en" and not term_word.endswith("s"))


@lru_cache(maxsize=200_000)
def compute_form_key(word: str, language: str) -> str:
    """Return a key that `word` shares with its other forms."""
    code = get_primary_language(language)
    if code == "ko":
        return word[:1]
    if code in _PROCLITICS:
        return _fold_word(word).lstrip(_PROCLITICS[code])[:2]
    if code in _AGGLUTINATIVE_LANGUAGES or code == "pt":
        return _fold_word(word)[:3]
    return stem_word(word, language) if _get_stemmer(language) else word[:4]


@cache
def is_compounding(language: str) -> bool:
    return get_primary_language(language) in _COMPOUNDING_LANGUAGES


def is_compound_with(word: str, term_word: str, language: str) -> bool:
    if not is_compounding(language):
        return False
    stem = stem_word(term_word, language)
    part = stem if len(stem) >= _MIN_COMPOUND_PART_LENGTH else term_word
    if len(part) < _MIN_COMPOUND_PART_LENGTH:
        return len(part) > 2 and word.endswith(part)
    return part in stem_word(word, language) or term_word in word
