"""The phrases of a word-aligned memory, and the target phrase that translates each occurrence."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, count

import numpy as np
import regex

from qe_data.checks.lexicon import get_lexicon
from qe_data.checks.segment import Side
from qe_data.checks.terms.inflection import stem_word
from qe_data.corpus.tokens import VOCABULARY_SIZE, TokenSets
from qe_data.corpus.word_alignment import UNALIGNED, align_tokens
from qe_data.text.codes import blank_codes
from qe_data.text.languages import get_primary_language
from qe_data.text.words import split_words

Span = tuple[int, int]  # [start, end) in the words of all entries
# The roles of a word. A phrase starts and ends with a content word, and has no boundary.
CONTENT, FUNCTION, BOUNDARY = range(3)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_UNSPACED_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")
_MAX_ENTRY_WORDS = 250
_MAX_PHRASE_WORDS, _MAX_UNSPACED_PHRASE_WORDS = 4, 7
_MAX_GAP_WORDS = 3  # function words between two content words
# With no word list, a function word is a short word in at least this share of the entries.
_MAX_FUNCTION_WORD_LENGTH, _MIN_FUNCTION_WORD_SHARE = 3, 0.05
# Words that mostly precede a noun phrase, and words beyond the word list's that are in no term.
_NOUN_MARKERS = {
    "en": "the a an any each every this these its their your of for in on with from",
    "fr": "le la les ' un une du des au aux ce cet cette ces son sa ses leur votre chaque",
    "de": "der die das den dem des ein eine einen einem einer eines im am zum zur vom von für mit",
    "es": "el la los las un una del al este esta su sus cada",
    "it": "il lo la i gli le ' un uno una del della dei delle al alla nel nella ogni",
    "pt": "o a os as um uma do da dos das no na ao pelo pela cada",
    "nl": "de het een van deze elke voor met",
}
_UNSPACED_FUNCTION_WORDS = frozenset("-的了个是をのはがにへ")  # most other frequent characters are part of terms
_CONJUNCTIONS = frozenset(["and", "or", "et", "ou", "und", "oder", "y", "и", "или", "和", "与", "或"])
_OTHER_FUNCTION_WORDS = {
    "en": """about above after all also among another before being below between both could during either every first
    following further given here how however itself least less made make many more most much must new next no one only
    other our out over own per same second several should since so some them then therefore three through thus two
    under until up upon use used using various very via what where whether while whose within without"""
}


def _list_function_words(language: str, frequent_words: Iterable[str]) -> set[str]:
    short_words = (word for word in frequent_words if len(word) <= _MAX_FUNCTION_WORD_LENGTH and word.isalpha())
    others = _OTHER_FUNCTION_WORDS.get(get_primary_language(language), "").split()
    return {"-", "'", *others, *(get_lexicon(language).common or short_words)}


def _get_role(word: str, is_function_word: bool) -> int:
    if word in _CONJUNCTIONS:
        return BOUNDARY
    return FUNCTION if is_function_word else CONTENT if _WORD.fullmatch(word) else BOUNDARY


class MemorySide:
    """One language of a memory: the words of all entries in one array, each entry followed by a boundary."""

    def __init__(self, texts: Sequence[str], language: str) -> None:
        self.language, primary_language = language, get_primary_language(language)
        self.get_side = lru_cache(maxsize=20_000)(lambda entry: Side(texts[entry], language))
        ids_by_word, ids, starts = defaultdict(count(1).__next__, {"": 0}), array("i"), [0]
        for text in texts:
            ids.extend(map(ids_by_word.__getitem__, split_words(blank_codes(text))[:_MAX_ENTRY_WORDS]))
            ids.append(0)
            starts.append(len(ids))
        word_ids, self.starts, words = np.array(ids), np.array(starts), list(ids_by_word)
        word_counts = np.bincount(word_ids, minlength=len(words))

        is_unspaced = np.array([bool(_UNSPACED_CHARACTER.match(word)) for word in words])
        self.is_unspaced = 2 * word_counts[is_unspaced].sum() > len(word_ids)
        is_frequent = word_counts >= max(10, _MIN_FUNCTION_WORD_SHARE * len(texts))
        function_words = (
            _UNSPACED_FUNCTION_WORDS
            if self.is_unspaced
            else _list_function_words(language, compress(words, is_frequent))
        )
        function_stems = {stem_word(word, language) for word in function_words}
        roles = [_get_role(word, stem_word(word, language) in function_stems) for word in words]
        ids_by_stem = defaultdict[str, int](count().__next__)
        stem_ids = [
            ids_by_stem[stem_word(word, language) if role == CONTENT else f" {word}"]
            for word, role in zip(words, roles, strict=True)
        ]
        self.roles, self.stems = np.array(roles, np.uint8)[word_ids], np.array(stem_ids, np.int32)[word_ids]
        markers = _NOUN_MARKERS.get(primary_language, "").split()
        self.has_noun_markers, self.is_noun_marker = bool(markers), np.isin(words, markers)[word_ids]

    @property
    def tokens(self) -> TokenSets:
        return TokenSets(self.stems % VOCABULARY_SIZE, self.starts)

    def find_entry(self, index: int) -> int:
        """Return the entry that holds the word at `index`."""
        return int(self.starts.searchsorted(index, "right")) - 1

    def locate_span(self, span: Span) -> tuple[Side, int, int]:
        """Return the text that holds `span`, and the start and end word index there."""
        entry = self.find_entry(span[0])
        return self.get_side(entry), span[0] - int(self.starts[entry]), span[1] - int(self.starts[entry])

    def get_text(self, span: Span) -> str:
        side, start, end = self.locate_span(span)
        return " ".join(side.prose[slice(*side.get_span(start, end))].split())

    def mark_noun_phrases(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return whether each span looks like a whole noun phrase: it follows an article, or is a heading or label."""
        is_whole_text = (self.stems[starts - 1] == 0) & (self.stems[ends] == 0)
        is_opened = self.is_noun_marker[starts - 1] if self.has_noun_markers else self.roles[starts - 1] != CONTENT
        return is_whole_text | (is_opened & (self.roles[ends] != CONTENT))

    def list_phrases(self, min_count: int) -> list[tuple[np.ndarray, int]]:
        """Return the start indices and the length of each phrase that occurs `min_count` times, the longest first."""
        starts = np.flatnonzero(self.roles == CONTENT)
        keys, phrases = np.zeros(len(starts), np.int64), []
        for length in range(1, 1 + (_MAX_UNSPACED_PHRASE_WORDS if self.is_unspaced else _MAX_PHRASE_WORDS)):
            last_words = starts + length - 1
            _, keys, counts = np.unique(keys << 32 | self.stems[last_words], return_inverse=True, return_counts=True)
            is_frequent = (counts[keys] >= min_count) & (self.roles[last_words] != BOUNDARY)
            starts, keys = starts[is_frequent], keys[is_frequent]
            order = np.argsort(keys, kind="stable")
            groups = np.split(starts[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(starts) else []
            phrases += [(group, length) for group in groups if self.roles[group[0] + length - 1] == CONTENT]
        return phrases[::-1]


class AlignedMemory:
    """The entries of one language pair, with each word linked to a word of the other side."""

    def __init__(self, source: MemorySide, target: MemorySide) -> None:
        self.source, self.target = source, target
        # Indexing a memoryview is several times as fast as indexing an array.
        self._source_links = align_tokens(target.tokens, source.tokens).data
        self._target_links = align_tokens(source.tokens, target.tokens).data
        self._source_roles, self._target_roles = source.roles.data, target.roles.data

    def _extend_span(self, edge: int, step: int, sources: range) -> int:
        """Move `edge` in direction `step` over the target content words that link to `sources`, and return it."""
        index = edge + step
        while abs(index - edge) <= _MAX_GAP_WORDS + 1 and (role := self._target_roles[index]) != BOUNDARY:
            if role == CONTENT:
                if self._target_links[index] not in sources:
                    break
                edge = index
            index += step
        return edge

    def find_translation(self, start: int, end: int) -> Span | None:
        """Return the target span that translates the source words from `start` up to `end`, and nothing else."""
        sources, source_roles, target_roles = range(start, end), self._source_roles, self._target_roles
        links = [self._source_links[index] for index in sources if source_roles[index] == CONTENT]
        if not (links := [link for link in links if link != UNALIGNED and target_roles[link] == CONTENT]):
            return None
        first, last = self._extend_span(min(links), -1, sources), self._extend_span(max(links), 1, sources)
        for index in range(first, last + 1):
            is_foreign = index not in links and self._target_links[index] not in (*sources, UNALIGNED)
            if target_roles[index] == BOUNDARY or (target_roles[index] == CONTENT and is_foreign):
                return None
        # A neighbour with the same translation makes a compound with these words.
        if any(source_roles[index] == CONTENT and self._source_links[index] in links for index in (start - 1, end)):
            return None
        return first, last + 1
