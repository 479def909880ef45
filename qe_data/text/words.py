"""Word splitting and source keys. Stored indexes depend on both, so neither may change."""

import re
import unicodedata

import regex
import xxhash

MAX_SCORED_WORDS = 300  # of a segment, that get evidence and word-level scores

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# A run of letters, marks and digits; else one visible character, which covers scripts written without spaces.
_WORD = regex.compile(rf"[\w--[{_UNSPACED}]]+|[^\s\ufeff\u200b]\p{{M}}*", regex.VERSION1)
_PLAIN_WORD = regex.compile(r"([\p{L}\p{M}]++(?:['’][\p{L}\p{M}]++)*+)")

# Latin, Greek, Cyrillic and punctuation, without combining marks. `re` splits such text four times as fast as `regex`.
_SIMPLE = "".join(map(chr, [*range(0x300), *range(0x370, 0x483), *range(0x2010, 0x2060), ord("€")]))
_LETTERS, _SPACES = (re.escape("".join(regex.findall(kind, _SIMPLE))) for kind in (r"\w", r"\s"))
_SIMPLE_WORD = re.compile(f"[{_LETTERS}]+|[^{_SPACES}]")
_NOT_SIMPLE = re.compile(f"[^{re.escape(_SIMPLE)}]")


def _select_word_pattern(text: str) -> re.Pattern[str] | regex.Pattern[str]:
    return _SIMPLE_WORD if text.isascii() or not _NOT_SIMPLE.search(text) else _WORD


def _normalise_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower().replace("’", "'")


def split_words(text: str) -> list[str]:
    """Return lower-cased words and punctuation marks, or single characters in scripts without spaces."""
    folded = _normalise_text(text)
    return _select_word_pattern(folded).findall(folded)


def split_at_plain_words(text: str) -> list[str]:
    """Split `text` so that each odd-indexed piece is a word of letters alone, such as `fan` or `don't`."""
    return _PLAIN_WORD.split(text)


def count_words(text: str) -> int:
    """Return the billable word count, which excludes punctuation marks."""
    return sum(word[0].isalnum() for word in split_words(text))


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Return the character span of each word of `text`."""
    return [match.span() for match in _select_word_pattern(text).finditer(text)]


def count_scored_words(text: str) -> int:
    """Return the number of words of `text` that get evidence and word-level scores."""
    return min(len(_select_word_pattern(text).findall(text)), MAX_SCORED_WORDS)


def is_same_text(one: str, other: str) -> bool:
    """Return whether two texts are equal after normalising apostrophes and white space."""
    first, second = (unicodedata.normalize("NFC", text).replace("’", "'").split() for text in (one, other))
    return first == second


def compute_source_key(text: str) -> int:
    """Return a 64-bit hash of `text` that ignores case and white space."""
    return xxhash.xxh3_64_intdigest("".join(_normalise_text(text).casefold().split()).encode())
