"""Choosing a legacy code page for text that is not UTF-8, by the languages of the job."""

import re
from collections.abc import Iterable

lazy import charset_normalizer

from qe_data.text import languages

_DEFAULT_CODE_PAGE = "cp1252"
_MIN_ALPHABET_SHARE = 0.9
_CYRILLIC = "абвгдеёжзийклмнопрстуфхцчшщъыьэюяґєіїўђјљњћџѓѕќ"
# For each Windows code page, its languages and their letters outside ASCII.
_ALPHABETS = {
    "cp1252": {
        "fr": "àâçéèêëîïôœùûüÿ", "de": "äöüßé", "es": "áéíñóúü", "pt": "áâãàçéêíóôõú", "it": "àèéìòù",
        "nl": "éèëïóöü", "sv": "åäöé", "fi": "åäöšž", "ca": "àçéèíïóòúü", "is": "áðéíóúýþæö", "fo": "áðíóúýæø",
        **dict.fromkeys(("da", "nb", "nn", "no"), "æøåé"),
    },
    "cp1250": {
        "pl": "ąćęłńóśźż", "cs": "áčďéěíňóřšťúůýž", "sk": "áäčďéíĺľňóôŕšťúýž", "hu": "áéíóöőúüű", "ro": "ăâîşţ",
        **dict.fromkeys(("hr", "sl", "bs"), "čćđšž"),
    },
    "cp1254": dict.fromkeys(("tr", "az"), "âçğıîöşûüİ"),
    "cp1257": {"lt": "ąčęėįšųūž", "lv": "āčēģīķļņšūž", "et": "äõöüšž"},
    "cp1251": dict.fromkeys(("ru", "uk", "be", "bg", "mk", "sr"), _CYRILLIC),
    "cp1253": {"el": "αβγδεζηθικλμνξοπρσςτυφχψωάέήίόύώϊϋΐΰ"},
    "cp1255": {"he": "אבגדהוזחטיךכלםמןנסעףפץצקרשת"},
    "cp1256": dict.fromkeys(("ar", "fa", "ur"), "ءآأؤإئابةتثجحخدذرزسشصضطظعغفقكلمنهوىيپچژکگًٌٍَُِّْ"),
}  # fmt: skip
_MULTIBYTE_CODE_PAGES = {"ja": ["cp932", "euc_jp"], "zh": ["gb18030", "cp950"], "ko": ["cp949"], "th": ["cp874"]}
# Misread Turkish and Baltic text uses exactly these languages' letters, so they count only when the job names them.
_NEVER_ASSUMED = ("is", "fo")
# Letters outside ASCII, and the symbols that a misread letter turns into inside a word.
_NON_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f²³¹ªº¼½¾µ]|(?<=[A-Za-z]{3})[³¹]|(?<=[A-Za-z])[¡-©«-¬®-³¶¸-º¼-¿](?=[a-z])")
_MIXED_SCRIPTS = re.compile(r"[A-Za-z][\u0370-\u06ff]+|[\u0370-\u06ff]+[A-Za-z]|(?<!\w)[\u0370-\u06ff](?!\w)")
_MISREAD_HUNGARIAN = re.compile(r"õ(?!e)")  # Portuguese has õ only before e


def _measure_alphabet_share(sample: bytes, code_page: str, alphabets: Iterable[str]) -> float:
    """Return the largest share of the non-ASCII letters of `sample` that one of `alphabets` holds."""
    text = sample.decode(code_page, "replace")
    if "\ufffd" in text:
        return 0.0
    if code_page == _DEFAULT_CODE_PAGE:
        text = _MISREAD_HUNGARIAN.sub("ő", text)
    letters = _NON_ASCII_LETTER.findall(_MIXED_SCRIPTS.sub(lambda match: "ǂ" * (len(match[0]) > 1), text))
    if not letters:
        return float(code_page == _DEFAULT_CODE_PAGE)
    counts = (sum(letter in alphabet or letter.lower() in alphabet for letter in letters) for alphabet in alphabets)
    return max(counts) / len(letters)


def _is_default_doubtful(sample: bytes) -> bool:
    """Return whether `sample` fits a language of another code page better than any Windows-1252 language."""
    assumed = [letters for name, letters in _ALPHABETS[_DEFAULT_CODE_PAGE].items() if name not in _NEVER_ASSUMED]
    default_share = _measure_alphabet_share(sample, _DEFAULT_CODE_PAGE, assumed)
    default_text = sample.decode(_DEFAULT_CODE_PAGE, "replace")
    return any(
        (share := _measure_alphabet_share(sample, code_page, set(alphabets.values()))) > default_share
        and share >= _MIN_ALPHABET_SHARE
        for code_page, alphabets in _ALPHABETS.items()
        if sample.decode(code_page, "replace") != default_text
    )


def _list_candidates(sample: bytes, job_languages: set[str]) -> list[str]:
    """Return the code pages that `job_languages` allow for `sample`; none if they leave doubt."""
    if multibyte := [name for language in sorted(job_languages) for name in _MULTIBYTE_CODE_PAGES.get(language, ())]:
        return multibyte
    code_pages = [name for name, alphabets in _ALPHABETS.items() if job_languages & alphabets.keys()]
    if not code_pages:
        return [] if _is_default_doubtful(sample) else [_DEFAULT_CODE_PAGE]
    if code_pages == [_DEFAULT_CODE_PAGE]:
        return code_pages
    alphabet = "".join(alphabets.get(language, "") for alphabets in _ALPHABETS.values() for language in job_languages)
    shares = {name: _measure_alphabet_share(sample, name, [alphabet]) for name in (*code_pages, _DEFAULT_CODE_PAGE)}
    best = max(shares, key=shares.__getitem__)
    return [best] if shares[best] >= _MIN_ALPHABET_SHARE else []


def detect_code_page(sample: bytes, job_languages: Iterable[str | None]) -> str:
    """Return the encoding of `sample`: UTF-16 or a code page. Raise `UnicodeError` if it is in doubt."""
    is_utf_16 = sample[:2] in (b"\xff\xfe", b"\xfe\xff")
    primary_languages = {languages.get_primary_language(language) for language in job_languages if language}
    candidates = ["utf_16"] if is_utf_16 else _list_candidates(sample, primary_languages)
    if len(candidates) == 1 and candidates != [_DEFAULT_CODE_PAGE]:
        return candidates[0]
    if candidates and (
        match := charset_normalizer.from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False).best()
    ):
        return match.encoding
    raise UnicodeError(f"no code page fits the languages {sorted(primary_languages)}")
