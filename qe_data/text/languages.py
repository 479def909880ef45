"""Language codes and pairs. A pair is written `en-de`, or `en_us-pt_br` where variants are named."""

import re
from collections.abc import Collection
from functools import lru_cache

from qe_data.runtime.errors import InputError

_CODE = r"[a-z]{2,3}(?:[-_](?:[a-z]{4}|[a-z]{2}|\d{2,3}))*"
_PAIR_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"([a-z]{2,3})[-_]([a-z]{2,3})",
        rf"({_CODE})\s*(?:->|>|→|/|\|)\s*({_CODE})",
        r"([a-z]{2,3}(?:_\w+)?)-([a-z]{2,3}(?:_\w+)?)",
        r"([a-z]{2,3}(?:-[a-z\d-]+)?)_([a-z]{2,3}(?:-[a-z\d-]+)?)",
        r"([a-z]{2,3}-[a-z\d]{2,4})-([a-z]{2,3}-[a-z\d]{2,4})",
        r"([a-z]{2})([a-z]{2})",
    )
]


class MissingLanguageError(InputError):
    """A file has no text in a requested language."""


def normalise_code(language: str) -> str:
    """Return a language code in its normalised spelling: `EN-GB` is `en_gb`."""
    return language.strip().lower().replace("-", "_")


@lru_cache(maxsize=1024)
def get_primary_language(language: str) -> str:
    """Return a language code without its region or script: `EN-GB` is `en`."""
    return normalise_code(language).partition("_")[0]


def format_pair(source: str, target: str) -> str:
    return f"{normalise_code(source)}-{normalise_code(target)}"


@lru_cache(maxsize=1024)
def parse_pair(text: str) -> str | None:
    """Return the normalised spelling of a language pair, or None if `text` is not one."""
    for pattern in _PAIR_PATTERNS:
        if match := pattern.fullmatch(text.strip().lower()):
            return format_pair(*match.groups())
    return None


@lru_cache(maxsize=1024)
def get_primary_pair(lp: str) -> str:
    return "-".join(map(get_primary_language, (parse_pair(lp) or lp).split("-")))


def reverse_pair(lp: str) -> str:
    return "-".join(reversed((parse_pair(lp) or lp).split("-")))


def select_language(requested: str, available: Collection[str], flag: str, where: str) -> str:
    """Return the code in `available` that equals `requested`, else its only variant. Errors name `where` and `flag`."""
    matches = [candidate for candidate in available if normalise_code(candidate) == normalise_code(requested)]
    matches = matches or [
        candidate for candidate in available if get_primary_language(candidate) == get_primary_language(requested)
    ]
    if len(matches) != 1:
        problem = "is ambiguous" if matches else "is not there"
        raise (InputError if matches else MissingLanguageError)(
            f"{where}: '{requested}' {problem}; give {flag} one of {', '.join(sorted(matches or available))}"
        )
    return matches[0]
