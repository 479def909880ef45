"""Mining post-edits for habits: wording that a team's editors nearly always change, and what they change it to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from qe_data.text.words import compute_source_key, find_word_spans, split_words

Phrase = tuple[str, ...]
_MAX_CHANGED_WORDS, _MAX_CONTEXT_WORDS = 3, 2
_MIN_CHANGE_COUNT, _MIN_CHANGE_SHARE = 4, 0.7
_MIN_WORD_LENGTH = 4  # shorter words change with their neighbours


class Habit(NamedTuple):
    language: str  # of the translation; empty if the model knows only one
    old: Sequence[str]  # lower-cased words
    new: str
    changes: int  # the number of sources in whose MT editors made this change
    occurrences: int  # the number of sources whose MT had `old`


class Habits(dict[str, list[Habit]]):
    """Habits by the first word of their `old` wording."""

    def __init__(self, habits: Iterable[Habit]) -> None:
        for habit in habits:
            self.setdefault(habit.old[0], []).append(habit)


def _iter_replacements(mt: list[str], ref: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Yield the word ranges in `mt` and `ref` of each short replacement, with and without unchanged context."""
    blocks = [(0, 0, 0), *((block.a, block.b, block.size) for block in Indel.opcodes(mt, ref).as_matching_blocks())]
    for (mt_block_start, ref_block_start, size_before), (mt_end, ref_end, size_after) in pairwise(blocks):
        mt_start, ref_start = mt_block_start + size_before, ref_block_start + size_before
        is_short = 0 < mt_end - mt_start <= _MAX_CHANGED_WORDS and 0 < ref_end - ref_start <= _MAX_CHANGED_WORDS
        if is_short and any(len(word) >= _MIN_WORD_LENGTH for word in mt[mt_start:mt_end]):
            for left in range(min(size_before, _MAX_CONTEXT_WORDS) + 1):
                for right in range(min(size_after, _MAX_CONTEXT_WORDS - left) + 1):
                    yield mt_start - left, mt_end + right, ref_start - left, ref_end + right


def _iter_phrases(tokens: Sequence[str]) -> Iterator[Phrase]:
    for length in range(1, _MAX_CHANGED_WORDS + _MAX_CONTEXT_WORDS + 1):
        yield from zip(*(tokens[start:] for start in range(length)), strict=False)


def _mine_language(language: str, pairs: list[tuple[str, str]]) -> Iterator[Habit]:
    """Yield the habits in `pairs` of MT and post-edit."""
    change_counts: Counter[tuple[Phrase, Phrase]] = Counter()
    spellings: dict[Phrase, str] = {}
    for mt, ref in pairs:
        mt_words, ref_words, spans = split_words(mt), split_words(ref), find_word_spans(ref)
        changes = {
            (tuple(mt_words[start:end]), tuple(ref_words[first:last])): ref[spans[first][0] : spans[last - 1][1]]
            for start, end, first, last in _iter_replacements(mt_words, ref_words)
            if len(spans) == len(ref_words)
        }
        change_counts.update(changes.keys())
        spellings |= {new: text for (_, new), text in changes.items() if new not in spellings or text.islower()}
    frequent_changes = {change: count for change, count in change_counts.items() if count >= _MIN_CHANGE_COUNT}
    old_phrases = {old for old, _ in frequent_changes}
    phrase_counts = Counter(
        phrase for mt, _ in pairs for phrase in old_phrases.intersection(_iter_phrases(split_words(mt)))
    )
    for (old, new), count in frequent_changes.items():
        if count >= _MIN_CHANGE_SHARE * phrase_counts[old]:
            yield Habit(language, old, spellings[new], count, phrase_counts[old])


def mine_habits(rows: Iterable[tuple[str, str, str, str]]) -> list[Habit]:
    """Return the habits in `rows` of target language, source, MT and post-edit. A source counts once."""
    by_language: dict[str, dict[int, tuple[str, str]]] = defaultdict(dict)
    for language, src, mt, ref in rows:
        by_language[language][compute_source_key(src)] = mt, ref
    return [habit for language, pairs in by_language.items() for habit in _mine_language(language, [*pairs.values()])]
