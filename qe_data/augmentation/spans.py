"""Editing words of a source while every other character stays as it is."""

import math
import random
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import shake_128
from itertools import accumulate

import regex

from qe_data.text.codes import CODES, may_have_codes
from qe_data.text.words import split_at_plain_words

_IDENTIFIER = re.compile(r"[\d_]|\.(?<=\w\.)\w")
_SPACE = re.compile(r"\s")
_BRACKETED = re.compile(r"\[[^\[\]]{1,40}\]")
_MAX_EDITS = 10


Edit = tuple[int, int, str]  # a span of the source, and its replacement


class Source:
    """A source with the words that may be edited. Its `seed` determines all random choices."""

    def __init__(self, text: str, protection: Protection, rate: float, seed: str) -> None:
        self.text, self.seed, self.protected = text, seed, protection.find_spans(text)
        self.edits = min(_MAX_EDITS, math.ceil(rate * len(text.split()))) or 1  # nlpaug's count, as in the paper
        pieces = split_at_plain_words(text)
        self.words, self.starts = pieces[1::2], list(accumulate(map(len, pieces)))[::2]
        if self.protected:
            self._is_protected = bytearray(len(text))
            for start, end in self.protected:
                self._is_protected[start:end] = b"\1" * (end - start)
            find, pairs = self._is_protected.find, zip(self.words, self.starts, strict=False)
            kept = [(word, start) for word, start in pairs if find(1, start, start + len(word)) < 0]
            self.words, self.starts = [word for word, _ in kept], [start for _, start in kept]

    @cached_property
    def random(self) -> random.Random:
        return random.Random(self.seed)

    def generate_numbers(self, count: int, purpose: str = "") -> Sequence[int]:
        """Return `count` random 32-bit numbers, in less time than it takes to seed `random`."""
        return memoryview(shake_128(f"{self.seed} {purpose}".encode()).digest(4 * count)).cast("I")

    def shuffle_indices(self, count: int) -> list[int]:
        return sorted(range(count), key=self.generate_numbers(count).__getitem__)

    def choose(self, indices: Sequence[int] | None = None, max_count: int = _MAX_EDITS) -> list[int]:
        """Return the indices of as many words as the edit rate asks for, in order."""
        chosen = sorted(
            self.shuffle_indices(len(self.words if indices is None else indices))[: min(self.edits, max_count)]
        )
        return chosen if indices is None else [indices[index] for index in chosen]

    def edit(self, index: int, text: str) -> Edit:
        """Return the edit that replaces word `index` with `text`."""
        return self.starts[index], self.starts[index] + len(self.words[index]), text

    def may_edit(self, start: int, end: int) -> bool:
        return not self.protected or self._is_protected.find(1, start, end) < 0

    def apply_edits(self, edits: Iterable[Edit]) -> str:
        original, edited, previous_end = self.text, "", 0
        for start, end, text in sorted(edits):
            edited += original[previous_end:start] + text
            previous_end = end if end > previous_end else previous_end
        return edited + original[previous_end:]

    def keeps_protected(self, rewritten: str) -> bool:
        """Return whether a rewriting of the whole source has all its protected text, unchanged."""
        kept = [self.text[start:end].strip(".,;:!?()\"'“”") for start, end in self.protected]
        return all(rewritten.count(text) >= kept.count(text) for text in kept)


class Protection:
    """Placeholders, tags, URLs, tokens with a digit, an underscore or an inner dot, and the user's terms."""

    def __init__(self, terms: Sequence[str] = ()) -> None:
        self.terms = [regex.compile(r"(?<!\w)\L<terms>(?!\w)", regex.IGNORECASE, terms=list(terms))] if terms else []

    def find_spans(self, text: str) -> list[tuple[int, int]]:
        spans = [match.span() for pattern in self.terms for match in pattern.finditer(text, overlapped=True)]
        if "[" in text or may_have_codes(text):
            spans += [match.span() for pattern in (*CODES, _BRACKETED) for match in pattern.finditer(text)]
        end = 0
        while match := _IDENTIFIER.search(text, end):  # its whole token is protected
            start = match.end() - len(text[end : match.end()].rsplit(None, 1)[-1])
            end = space.start() if (space := _SPACE.search(text, match.end())) else len(text)
            spans.append((start, end))
        return spans


def match_case(word: str, original: str) -> str:
    """Return `word` with the capitalisation of `original`."""
    if len(original) > 1 and original.isupper():
        return word.upper()
    return word[:1].upper() + word[1:] if original[:1].isupper() else word
