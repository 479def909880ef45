"""Word-level differences between a translation and a memory's, which fuzzy match repair takes or leaves one by one."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from unicodedata import is_normalized

from rapidfuzz.distance import Indel

from qe_data.checks.findings import Span, TextEdit
from qe_data.text.words import find_word_spans, split_words

_MAX_FUNCTION_WORD_LENGTH = 3


class TokenizedText:
    """A text and its lower-cased words. Their spans cost more, and few texts need them."""

    def __init__(self, text: str) -> None:
        self.text, self.words = text, split_words(text)

    @cached_property
    def spans(self) -> list[Span]:
        return find_word_spans(self.text)

    @property
    def is_aligned(self) -> bool:
        """Whether it has words, and a span for each. Normalisation and lower-casing can change their number."""
        is_stable = is_normalized("NFC", self.text) and len(self.text.lower()) == len(self.text)
        return bool(self.words) and (is_stable or len(self.words) == len(self.spans))

    def get_span(self, start: int, end: int) -> Span:
        """Return the span of the words from `start` up to `end`, with the white space up to the adjacent words."""
        spans = self.spans
        return spans[start - 1][1] if start else spans[0][0], spans[end][0] if end < len(spans) else spans[-1][1]


class Hunk(NamedTuple):
    """The words from `start` up to `end` of one text correspond to `new_start` up to `new_end` of the other."""

    start: int
    end: int
    new_start: int
    new_end: int

    @property
    def size(self) -> int:
        return max(self.end - self.start, self.new_end - self.new_start)

    def to_edit(self, old: TokenizedText, new: TokenizedText) -> TextEdit:
        """Return the edit that puts this part of `new` into `old`."""
        (start, end), (new_start, new_end) = old.get_span(*self[:2]), new.get_span(*self[2:])
        if not self.start and self.end < len(old.words):  # the next word may gain or lose its capital
            end, new_end = old.spans[self.end][1], new.spans[self.new_end][1]
        return TextEdit((start, end), new.text[new_start:new_end])


def find_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the differences between two lists of words, in order."""
    hunks: list[Hunk] = []
    old_end = new_end = 0  # of the last words that both share
    for tag, start, end, new_start, end_in_new in Indel.opcodes(old, new).as_list():
        if tag == "equal":
            if start > old_end or new_start > new_end:
                hunks.append(Hunk(old_end, start, new_end, new_start))
            old_end, new_end = end, end_in_new
    if len(old) > old_end or len(new) > new_end:
        hunks.append(Hunk(old_end, len(old), new_end, len(new)))
    return hunks


def merge_hunks(hunks: Iterable[Hunk], old: list[str]) -> list[Hunk]:
    """Join hunks that only a function word separates, as taking one without the other would break the grammar."""
    merged: list[Hunk] = []
    for hunk in hunks:
        between = "".join(old[merged[-1].end : hunk.start]).replace("'", "") if merged else "."
        if len(between) <= _MAX_FUNCTION_WORD_LENGTH and (not between or (between.isalpha() and between < "\u2e80")):
            merged[-1] = merged[-1]._replace(end=hunk.end, new_end=hunk.new_end)
        else:
            merged.append(hunk)
    return merged


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """Return `text` with `edits` made. They must not overlap."""
    for edit in sorted(edits, reverse=True):
        text = edit.apply(text)
    return text


def transfer_literals(
    tgt: TokenizedText, match_src: TokenizedText, src: TokenizedText, changes: list[Hunk]
) -> TokenizedText:
    """Return `tgt` with the numbers, names and labels that it copies from `match_src` updated to `src`'s."""
    pairs = [
        (change.start + offset, change.new_start + offset)
        for change in changes
        if change.end - change.start == change.new_end - change.new_start
        for offset in range(change.size)
    ]
    pairs = [(old, new) for old, new in pairs if _is_literal(src, new) and _is_literal(match_src, old)]
    if not (pairs and tgt.is_aligned):
        return tgt
    # Case matters here: the A of "Class A" is not the article.
    src_words, tgt_words = ([side.text[start:end] for start, end in side.spans] for side in (match_src, tgt))
    edits = []
    for old_index, new_index in pairs:
        word = src_words[old_index]
        indices = [index for index, tgt_word in enumerate(tgt_words) if tgt_word == word]
        if len(indices) == src_words.count(word):
            span = tgt.spans[indices[src_words[:old_index].count(word)]]
            edits.append(TextEdit(span, src.text[slice(*src.spans[new_index])]))
    return TokenizedText(apply_edits(tgt.text, edits)) if edits else tgt


def _is_literal(text: TokenizedText, index: int) -> bool:
    """Return whether the word at `index` is a number, an acronym, or a list label such as the `a` of `(a)`."""
    word = text.text[slice(*text.spans[index])]
    is_label = word.isalpha() and len(word) <= 3 and index > 0 and text.words[index - 1 : index + 2 : 2] == ["(", ")"]
    return word[0].isdigit() or word.isupper() or is_label
