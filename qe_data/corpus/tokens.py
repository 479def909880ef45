"""Texts as sets of hashed stems and character n-grams, by compiled code that needs no language code.

They differ from `text.words` on purpose: the forms of a word share a token, so a small corpus has usable counts.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from qe_data.runtime.compiling import compile_kernel, register_subroutine

VOCABULARY_SIZE = 2**18  # a token's id is its hash modulo this
TRIGRAM_BITS = 1024

# Character classes. A token has the class of its characters, or `CAPITALISED`.
SPACE, IGNORED, DIGIT, SYMBOL, LATIN, TRANSLITERATED, LETTER, ABJAD, SYLLABLE, KANA, UNSPACED, CAPITALISED = range(12)
CLASS_COUNT = CAPITALISED + 1
_CLASS_PATTERNS = {  # a later pattern overrides an earlier one
    SYMBOL: r"[\p{P}\p{S}\p{N}]",
    LETTER: r"[\p{L}\p{M}]",
    LATIN: r"[\p{L}&&\p{Latin}]",
    TRANSLITERATED: r"[\p{L}&&[\p{Cyrillic}\p{Greek}]]",
    ABJAD: r"[\p{L}&&[\p{Arabic}\p{Hebrew}]]",
    SYLLABLE: r"[\p{L}&&[\p{Han}\p{Hangul}\p{Hiragana}]]",
    KANA: r"[\p{L}&&[\p{Katakana}ー]]",
    UNSPACED: r"[[\p{L}\p{M}]&&[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]",
    DIGIT: r"\p{Nd}",
    IGNORED: r"[_&~ـ[\p{Cf}--\u200b]\p{Inherited}[\p{M}&&[\p{Arabic}\p{Hebrew}]]]",  # with the marks of mnemonics
}
# By class: the shortest and the longest n-gram. A word of another class gives its prefix.
_NGRAM_LENGTHS = {ABJAD: (2, 3), SYLLABLE: (1, 2), KANA: (3, 3), UNSPACED: (3, 3), SYMBOL: (1, 1)}
_PREFIX_LENGTH = 4
_MIN_COMPOUND_LENGTH = 8  # a word this long also gives a token from its end
# Letters that sound alike are merged, so that names and loanwords match across languages and alphabets.
_FOLDING = str.maketrans(
    "cqyzwıł" "абвгдежзиклмнопрстуфхцчшщыэюяєіґј" "αβγδεζηθικλμνξοπρσςτυφχψω" "。、،؛؟।“”„«»「」‘’'–—",
    "kkisvil" "abvgdejsiklmnoprstufhkkssieuaeigj" "abgdesetiklmnxoprsstifkpo" '.,,;?.""""""""""--',
)  # fmt: skip
_IS_CODE_SYMBOL = np.array([chr(code) in "%${}<>@/" for code in range(128)])
_TABLE_SIZE, _FIRST_RARE_HAN = 0x10000, 0x20000
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class TokenSets(NamedTuple):
    """The distinct tokens of many texts, in order of first occurrence: text i has `ids[starts[i]:starts[i + 1]]`."""

    ids: np.ndarray
    starts: np.ndarray


class TokenisedTexts(NamedTuple):
    tokens: TokenSets
    classes: np.ndarray  # of each token
    token_counts: np.ndarray  # of each text, with repeats
    lengths: np.ndarray  # in visible characters
    keys: np.ndarray  # a hash of the letters, which ignores case, digits and punctuation
    literal_keys: np.ndarray  # a hash of the numbers, placeholders and tags, which ignores their order
    first_classes: np.ndarray  # the class of the first token
    last_symbols: np.ndarray  # the last character if it is a symbol, and otherwise 0
    trigrams: np.ndarray  # [texts, TRIGRAM_BITS / 64]: a bit set of the letter trigrams of alphabetic words


@cache
def _build_character_table() -> np.ndarray:
    """Return the class, the folded code point and the upper-case flag of each character below `_TABLE_SIZE`."""
    characters, table = "".join(map(chr, range(_TABLE_SIZE))), np.zeros((_TABLE_SIZE, 3), np.uint16)
    for character_class, pattern in _CLASS_PATTERNS.items():
        for run in regex.finditer(f"{pattern}+", characters, regex.VERSION1):
            table[slice(*run.span()), 0] = character_class
    table[:, 1] = np.arange(_TABLE_SIZE)
    for code in np.flatnonzero(~np.isin(table[:, 0], (SPACE, SYLLABLE))).tolist():
        character = chr(code)
        base = str(unicodedata.decimal(character, "")) or unicodedata.normalize("NFKD", character.lower())[0]
        table[code, 1:] = ord(base.translate(_FOLDING)) % _TABLE_SIZE, character.isupper()
    return table


@register_subroutine
def _hash_codes(codes: np.ndarray, start: int, end: int, seed: np.uint64) -> np.uint64:
    for index in range(start, end):
        seed = (seed ^ np.uint64(codes[index])) * _HASH_MULTIPLIER
        seed ^= seed >> np.uint64(29)
    return seed


@compile_kernel
def _tokenise_codes(codes: np.ndarray, ends: np.ndarray, table: np.ndarray, ngram_lengths: np.ndarray) -> tuple:
    text_count = len(ends)
    ids, classes = np.empty(2 * len(codes), np.int32), np.empty(2 * len(codes), np.uint8)
    starts, keys = np.zeros(text_count + 1, np.int64), np.zeros((2, text_count), np.uint64)
    summaries, trigrams = np.zeros((4, text_count), np.int64), np.zeros((text_count, TRIGRAM_BITS // 64), np.uint64)
    is_seen, run = np.zeros(VOCABULARY_SIZE, np.bool_), np.empty(len(codes) + 1, np.uint32)
    offset = size = 0
    for text in range(text_count):
        follows_code_symbol = False
        while offset < ends[text]:
            run_class, run_length, is_capitalised = SPACE, 0, False
            while offset < ends[text]:
                code = np.int64(codes[offset])
                character_class, is_upper = (SYMBOL if code < _FIRST_RARE_HAN else SYLLABLE), False
                if code < _TABLE_SIZE:
                    character_class, is_upper = int(table[code, 0]), table[code, 2] > 0
                    code = np.int64(table[code, 1])
                if character_class != IGNORED:
                    if run_length and character_class != run_class:
                        break
                    if not run_length:
                        run_class, is_capitalised = character_class, is_upper
                    run[run_length] = code
                    run_length += 1
                offset += 1
            if run_class == DIGIT or (run_class == LATIN and follows_code_symbol):
                keys[1, text] += _hash_codes(run, 0, run_length, np.uint64(0))
            follows_code_symbol = False
            if run_class == SPACE:
                continue
            if run_class == SYMBOL:
                for index in range(run_length):
                    follows_code_symbol = run[index] < 128 and _IS_CODE_SYMBOL[run[index]]
                    keys[1, text] += np.uint64(run[index] * follows_code_symbol)
            token_class = CAPITALISED if is_capitalised and run_class == LATIN else run_class
            if not summaries[1, text]:
                summaries[2, text] = CAPITALISED if is_capitalised else run_class
            summaries[1, text] += run_length
            summaries[3, text] = run[run_length - 1] if run_class == SYMBOL else 0
            if run_class >= LATIN:
                keys[0, text] = _hash_codes(run, 0, run_length, keys[0, text])
            if LATIN <= run_class <= TRANSLITERATED:
                for start in range(run_length - 2):
                    bit = _hash_codes(run, start, start + 3, np.uint64(0)) % np.uint64(TRIGRAM_BITS)
                    trigrams[text, bit >> np.uint64(6)] |= np.uint64(1) << (bit & np.uint64(63))

            shortest, longest, step = ngram_lengths[run_class, 0], ngram_lengths[run_class, 1], 1
            if not shortest:
                shortest = longest = run_length if run_class == DIGIT else _PREFIX_LENGTH
                step = run_length - _PREFIX_LENGTH - 1 if run_length >= _MIN_COMPOUND_LENGTH else run_length
            shortest = min(shortest, run_length)
            for start in range(0, run_length - shortest + 1, step):
                for end in range(start + shortest, min(start + longest, run_length) + 1):
                    token = _hash_codes(run, start, end, np.uint64(0)) % np.uint64(VOCABULARY_SIZE)
                    summaries[0, text] += 1
                    if not is_seen[token]:
                        is_seen[token], ids[size], classes[size] = True, token, token_class
                        size += 1
        for index in range(starts[text], size):
            is_seen[ids[index]] = False
        starts[text + 1] = size
    return ids[:size].copy(), starts, classes[:size].copy(), summaries, keys, trigrams


def tokenise_texts(texts: Sequence[str]) -> TokenisedTexts:
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    ngram_lengths = np.array([_NGRAM_LENGTHS.get(character_class, (0, 0)) for character_class in range(CLASS_COUNT)])
    ids, starts, classes, summaries, keys, trigrams = _tokenise_codes(
        codes, ends, _build_character_table(), ngram_lengths
    )
    token_counts, lengths, first_classes, last_symbols = summaries
    tokens = TokenSets(ids, starts)
    return TokenisedTexts(
        tokens, classes, token_counts, lengths, keys[0], keys[1], first_classes, last_symbols, trigrams
    )


def compute_pair_keys(sources: TokenisedTexts, targets: TokenisedTexts) -> np.ndarray:
    """Return a hash of each pair, which its duplicates share."""
    return sources.keys * _HASH_MULTIPLIER + targets.keys


def select_texts(tokens: TokenSets, indices: np.ndarray) -> tuple[TokenSets, np.ndarray]:
    """Return the texts at `indices`, and the index in `tokens.ids` of each of their tokens."""
    sizes = np.diff(tokens.starts)[indices]
    starts = np.append(0, sizes.cumsum())
    token_indices = np.repeat(tokens.starts[indices] - starts[:-1], sizes) + np.arange(starts[-1])
    return TokenSets(tokens.ids[token_indices], starts), token_indices
