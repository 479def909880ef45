"""A language's cue phrases: its word list from `languages/`, and CLDR's names for numbers, months and units."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from qe_data.text import cldr
from qe_data.text.languages import get_primary_language
from qe_data.text.words import split_words

WORD_LIST_DIRECTORY = Path(__file__).with_name("languages")
_GAP = "…"
_MAX_GAP_WORDS = 6
_MIN_INFLECTED_LENGTH = 5
_MAX_CACHED_WORDS = 200_000
_CLAUSE_ENDS = frozenset(",;:.!?。，；")
_WILDCARD = "\U0001e94b"  # a letter, so that `un*` stays one word when a phrase is split
_get_rank = attrgetter("rank")


class Cue(NamedTuple):
    """A phrase of the lexicon, at the word indices from `start` up to `end`.

    A strong cue needs a counterpart in the other text. A weak cue can be that counterpart, and needs none.
    """

    name: str
    start: int
    end: int
    is_strong: bool


class _Phrase(NamedTuple):
    tail: tuple[str, ...]  # the words, patterns and gaps after the first word
    name: str
    is_strong: bool
    rank: tuple[int, bool]  # longer phrases come first, then those whose first word has no wildcard


class _Candidates(NamedTuple):
    """The phrases that start with one word, in order of rank."""

    by_next_word: dict[str, list[_Phrase]]
    others: list[_Phrase]  # those that may match before any other next word


def _index_by_next_word(phrases: list[_Phrase]) -> _Candidates:
    by_next_word: dict[str, list[_Phrase]] = {}
    others: list[_Phrase] = []
    for phrase in phrases:
        if phrase.tail and phrase.tail[0] != _GAP and _WILDCARD not in phrase.tail[0]:
            by_next_word.setdefault(phrase.tail[0], list(others)).append(phrase)
        else:
            for candidates in (others, *by_next_word.values()):
                candidates.append(phrase)
    return _Candidates(by_next_word, others)


def _matches_word(pattern: str, word: str) -> bool:
    """Return whether `word` matches `pattern`, which has up to two wildcards. This needs no compiled expression."""
    prefix, wildcard, rest = pattern.partition(_WILDCARD)
    if not wildcard:
        return pattern == word
    infix, _, suffix = rest.rpartition(_WILDCARD)
    return (
        word.startswith(prefix)
        and word[len(prefix) :].endswith(suffix)
        and infix in word[len(prefix) : len(word) - len(suffix)]
    )


def _parse_phrases(text: str) -> Iterator[tuple[list[str], bool]]:
    """Yield the words of each comma-separated phrase in `text`, and whether the phrase is strong."""
    for phrase in filter(None, map(str.strip, text.split(","))):
        yield split_words(phrase.removeprefix("~").replace("*", _WILDCARD)), not phrase.startswith("~")


@cache
def load_word_list(language: str) -> dict[str, Any]:
    """Return the contents of the TOML file for `language`. Empty if there is none."""
    path = WORD_LIST_DIRECTORY / f"{get_primary_language(language)}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8")) if language.isascii() and path.is_file() else {}


class Lexicon:
    """Finds the cue phrases of one language in a list of words."""

    def __init__(self, language: str) -> None:
        self.language, word_list = language, load_word_list(language)
        self.has_word_list = bool(word_list)
        self.length: float | None = word_list.get("length")  # of a text, relative to the same text in English
        self.common = frozenset(word for phrase, _ in _parse_phrases(word_list.get("common", "")) for word in phrase)
        self.particles = frozenset(phrase[0] for phrase, _ in _parse_phrases(word_list.get("negative_particles", "")))
        self.capitalises_months = word_list.get("capitalises_months", False)
        self.capitalises_nouns = word_list.get("capitalises_nouns", False)
        self._non_negations = [phrase[0] for phrase, _ in _parse_phrases(word_list.get("plain", ""))]
        self._by_first_word: dict[str, list[_Phrase]] = defaultdict(list)
        # Phrases whose first word has a wildcard, by up to three letters before it, with the letters after it.
        self._by_prefix: dict[str, list[tuple[str, str, _Phrase]]] = defaultdict(list)
        self._phrase_cache: dict[str, _Candidates | None] = {}
        for name, text in word_list.get("cues", {}).items():
            self._add_phrases(name, text)
        for value, text in word_list.get("numbers", {}).items():
            self._add_phrases(f"number:{value}", text, is_weak=True)
        for name, text in word_list.get("units", {}).items():
            self._add_phrases(f"unit:{name}", text)
        ambiguous = {tuple(phrase) for phrase, _ in _parse_phrases(word_list.get("ambiguous_numbers", ""))}
        for name, text, is_strong in cldr.iter_named_phrases(language):
            if phrase := split_words(text):
                self._add_phrase(name, phrase, is_strong and tuple(phrase) not in ambiguous)
            if not word_list and name.startswith("scale:") and len(phrase) == 1:
                # With no list of its inflected forms, any ending is accepted. Korean attaches the counted noun.
                if len(text) >= _MIN_INFLECTED_LENGTH:
                    self._add_phrases(name, f"{text[:-1]}*", is_weak=True)
                elif get_primary_language(language) == "ko":
                    self._add_phrases(name, f"{text}*", is_weak=True)

    def _add_phrases(self, name: str, text: str, is_weak: bool = False) -> None:
        for phrase, is_strong in _parse_phrases(text):
            self._add_phrase(name, phrase, is_strong and not is_weak)

    def _add_phrase(self, name: str, phrase: list[str], is_strong: bool) -> None:
        first_word, is_exact = phrase[0], _WILDCARD not in phrase[0]
        rank = (len(phrase) - phrase.count(_GAP), is_exact)
        entry = _Phrase(tuple(phrase[1:]), name, is_strong, rank)
        if not is_exact:
            prefix, *_, suffix = first_word.split(_WILDCARD)
            self._by_prefix[prefix[:3]].append((suffix, first_word, entry))
        elif entry not in self._by_first_word[first_word]:
            self._by_first_word[first_word].append(entry)

    def _find_phrases_starting_with(self, token: str) -> _Candidates | None:
        if len(self._phrase_cache) > _MAX_CACHED_WORDS:
            self._phrase_cache = {}
        word = token.replace("_", "") if token.count("_") == 1 else token  # a mnemonic, as in "_Never"
        phrases = list(self._by_first_word.get(word, ()))
        wildcard_phrases = [
            phrase
            for length in range(min(len(word), 3), -1, -1)
            for suffix, pattern, phrase in self._by_prefix.get(word[:length], ())
            if word.endswith(suffix) and _matches_word(pattern, word)
        ]
        if wildcard_phrases and any(_matches_word(pattern, word) for pattern in self._non_negations):
            wildcard_phrases = [phrase for phrase in wildcard_phrases if phrase.name not in ("negation", "without")]
        phrases += wildcard_phrases
        phrases.sort(key=_get_rank, reverse=True)
        self._phrase_cache[token] = candidates = _index_by_next_word(phrases) if phrases else None
        return candidates

    def _match_tail(self, tail: tuple[str, ...], tokens: list[str], index: int) -> int | None:
        """Return the end index of `tail` if it matches at `index`. A gap spans no punctuation or strong negation."""
        for tail_index, pattern in enumerate(tail):
            if pattern == _GAP:
                for start in range(index, min(len(tokens), index + _MAX_GAP_WORDS + 1)):
                    if (end := self._match_tail(tail[tail_index + 1 :], tokens, start)) is not None:
                        return end
                    phrases = self._by_first_word.get(tokens[start], ())
                    if tokens[start] in _CLAUSE_ENDS or any(phrase[:3] == ((), "negation", True) for phrase in phrases):
                        break
                return None
            if index == len(tokens) or not (
                pattern == tokens[index] or (_WILDCARD in pattern and _matches_word(pattern, tokens[index]))
            ):
                return None
            index += 1
        return index

    def find_cues(self, tokens: list[str]) -> dict[str, list[Cue]]:
        """Return the cues in `tokens`, by name. Of overlapping phrases only the longest can be strong."""
        cues: dict[str, list[Cue]] = {}
        indices_after_gaps: set[int] = set()
        phrase_cache, covered_end, last_index = self._phrase_cache, 0, len(tokens) - 1
        for start, word in enumerate(tokens):
            if not (known := phrase_cache[word] if word in phrase_cache else self._find_phrases_starting_with(word)):
                continue
            next_word = tokens[start + 1] if start < last_index else ""
            if not (candidates := known.by_next_word.get(next_word, known.others)):
                continue
            is_covered, max_length, names = start < covered_end or start in indices_after_gaps, 0, []
            for tail, name, is_strong, (length, _) in candidates:
                end = self._match_tail(tail, tokens, start + 1) if tail else start + 1
                if end is None or name in names:
                    continue
                names.append(name)
                max_length = max_length or length
                if _GAP in tail:
                    indices_after_gaps.update(range(end - tail[::-1].index(_GAP), end))
                    end = start + 1
                elif not is_covered:
                    covered_end = max(covered_end, end)
                cue = Cue(name, start, end, is_strong and length == max_length and not is_covered)
                cues.setdefault(name, []).append(cue)
        return cues


@cache
def get_lexicon(language: str) -> Lexicon:
    """Return the cached lexicon of `language`. That of the empty string, an unknown language, has no phrases."""
    return Lexicon(language)
