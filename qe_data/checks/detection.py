"""Language identification: by the word lists' common words, and by a statistical model where those leave doubt."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain

import regex

from qe_data.checks.lexicon import WORD_LIST_DIRECTORY, get_lexicon, load_word_list
from qe_data.text.languages import get_primary_language
from qe_data.text.words import split_words
lazy from qe_data.checks.language_model import load_detector

_LISTED_SCRIPTS = r"\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Hiragana}\p{Katakana}\p{Devanagari}\p{Common}"
_UNLISTED_SCRIPT_RUN = regex.compile(rf"[\p{{L}}--[{_LISTED_SCRIPTS}]]{{3}}", regex.VERSION1)
_ASCII_CHARACTERS = frozenset(map(chr, range(128)))
_MIN_COMMON_WORD_SHARE = 0.12  # of a job's words

# The lower-case letters of each alphabet, apart from a to z.
_RUSSIAN_CORE = "абвгдежзиклмнопрстуфхцчш"
_ALPHABETS = {
    "ca": "àçèéíïòóúü", "cs": "áčďéěíňóřšťúůýž", "da": "åæøé", "de": "äöüßé", "en": "é", "es": "áéíñóúüºª",
    "et": "äõöüšž", "fi": "äöåšž", "fr": "àâæçèéêëîïôœùûüÿ", "hr": "čćđšž", "hu": "áéíóöőúüű", "is": "áæðéíóöúýþ",
    "it": "àèéìíòóùú", "lt": "ąčęėįšųūž", "lv": "āčēģīķļņšūž", "nl": "éèëïóöü", "no": "åæøéòô", "pl": "ąćęłńóśźż",
    "pt": "áàâãçéêíóôõúºª", "ro": "ăâîșțşţ", "sk": "áäčďéíĺľňóôŕšťúýž", "sl": "čšž", "sq": "çë", "sv": "åäöé",
    "tr": "âçğıîöşüû\u0307", "ru": f"{_RUSSIAN_CORE}ёйщъыьэюя", "uk": f"{_RUSSIAN_CORE}ґєіїйщьюя",
    "bg": f"{_RUSSIAN_CORE}йщъьюяѝ",
}  # fmt: skip
_MODEL_LANGUAGE_CODES = """am ar az be bg bn ca cs da de el en es et eu fa fi fr gu he hi hr hu hy is it ja ka kn ko ku
lo lt lv ml mr ms nl no or pa pl pt ro ru sk sl sq sr sv ta te th tl tr uk ur vi yo zh"""
_MODEL_LANGUAGES = frozenset(_MODEL_LANGUAGE_CODES.split())
_MODEL_ALIASES = {"id": "ms", "nb": "no", "nn": "no", "bs": "hr", "fil": "tl", "iw": "he"}
# Pairs of languages that the model confuses in one sentence. A whole file separates them.
_CLOSE_LANGUAGES = ({"da", "no"}, {"hr", "sl"}, {"hi", "mr"}, {"mk", "bg"})
# Limits on the ratio of the expected language's score to the best one.
_MAX_SCORE_RATIO, _MAX_POOLED_SCORE_RATIO, _MAX_FOREIGN_LETTER_SCORE_RATIO = 0.8, 0.85, 0.95
_MIN_RELIABLE_WORDS, _MAX_SHORT_TEXT_SCORE_RATIO = 6, 0.35


@cache
def _list_word_list_languages() -> list[str]:
    return sorted(path.stem for path in WORD_LIST_DIRECTORY.glob("*.toml"))


@cache
def _index_common_words() -> dict[str, list[str]]:
    languages_by_word = defaultdict(list)
    for language in _list_word_list_languages():
        for word in set(split_words(load_word_list(language)["common"])) - {","}:
            languages_by_word[word].append(language)
    return dict(languages_by_word)


def _count_votes(tokens: Iterable[str]) -> Counter[str]:
    """Return, for each language with a word list, how many of `tokens` are its common words."""
    return Counter(chain.from_iterable(filter(None, map(_index_common_words().get, tokens))))


def detect_job_language(texts: Iterable[str]) -> str:
    """Return the language of most of `texts`, or the empty string if it is unclear or has no word list."""
    tokens = [word for text in texts for word in split_words(text) if word[0].isalpha()]
    (best, count), (_, second_count), *_ = [*_count_votes(tokens).most_common(2), ("", 0), ("", 0)]
    is_clear = count >= max(2, _MIN_COMMON_WORD_SHARE * len(tokens)) and count > 1.3 * second_count
    return best if is_clear else ""


def detect_segment_language(text: str, tokens: list[str], job_language: str) -> str:
    """Return the language of one segment: `job_language`, unless the segment is clearly in another."""
    if not text.isascii() and _UNLISTED_SCRIPT_RUN.search(text) and job_language in ("", *_list_word_list_languages()):
        return ""
    if job_language and len(get_lexicon(job_language).common.intersection(tokens)) > 2:
        return job_language
    votes = _count_votes(set(tokens))
    (best, count), (_, second_count), *_ = [*votes.most_common(2), ("", 0), ("", 0)]
    if job_language:
        return best if count > second_count and count >= votes[get_primary_language(job_language)] + 3 else job_language
    return best if count > max(second_count, 1) else ""


def _collect_non_ascii_letters(tokens: list[str]) -> set[str]:
    text = "".join(tokens)
    return set() if text.isascii() else set(text) - _ASCII_CHARACTERS


def _has_foreign_letter(letters: set[str], language: str) -> bool:
    return language in _ALPHABETS and not letters.issubset(_ALPHABETS[language])


def _is_evidently_in(tokens: list[str], language: str) -> bool:
    """Return whether letters and common words show `tokens` to be in `language`, so that no model is needed."""
    letters = _collect_non_ascii_letters(tokens)
    if _has_foreign_letter(letters, language):
        return False
    votes = _count_votes(set(tokens))
    vote_count, other_count = votes.pop(language, 0), max(votes.values(), default=0)
    if load_word_list(language):
        # A tie goes to `language` on two of these signs.
        evidence_count = (vote_count > 0) + bool(letters) + (len(tokens) < 5)
        return vote_count > other_count or (vote_count == other_count and evidence_count > 1)
    return language in _ALPHABETS and other_count < 2 and len(letters) > 1 and max(letters) < "а"


def identify_other_language(tokens: list[str], expected: str, source: str, is_pooled: bool = False) -> str | None:
    """Return the language of the words `tokens` if it is clearly not `expected`, and otherwise None.

    `is_pooled` says that the words come from many rows. If the model lacks `expected`, only `source` is returned.
    """
    language = _MODEL_ALIASES.get(get_primary_language(expected), get_primary_language(expected))
    if _is_evidently_in(tokens, language) and (not is_pooled or load_word_list(language)):
        return None
    scores = load_detector().detect(" ".join(tokens)).scores() or {}
    if language == "sr":  # the model knows Serbian in Cyrillic letters only
        scores["sr"] = max(scores.get("sr", 0), scores.get("hr", 0))
    best = max(scores, key=scores.__getitem__, default=language)
    if language not in _MODEL_LANGUAGES:
        is_source = best == get_primary_language(source) and _count_votes(set(tokens))[best] >= max(
            3, 0.3 * len(set(tokens))
        )
        return best if is_source else None
    if not is_pooled and {best, language} in _CLOSE_LANGUAGES:
        return None
    max_ratio = _MAX_POOLED_SCORE_RATIO if is_pooled else _MAX_SCORE_RATIO
    if not is_pooled and _has_foreign_letter(_collect_non_ascii_letters(tokens), language):
        max_ratio = _MAX_FOREIGN_LETTER_SCORE_RATIO
    elif len(tokens) < _MIN_RELIABLE_WORDS and (vote_count := _count_votes(tokens)[best]) < 2:
        max_ratio = _MAX_SHORT_TEXT_SCORE_RATIO if vote_count or len(tokens) > 3 else 0
    return best if scores and scores.get(language, 0) < max_ratio * scores[best] else None


def is_likelier_language(tokens: list[str], language: str, other: str) -> bool:
    """Return whether the words `tokens` are clearly likelier to be in `language` than in the model's `other`."""
    scores = load_detector().detect(" ".join(tokens)).scores() or {}
    expected_score = scores.get(_MODEL_ALIASES.get(get_primary_language(language), get_primary_language(language)), 0)
    return 2 * scores.get(other, 0) < expected_score
