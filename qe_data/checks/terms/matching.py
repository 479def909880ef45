"""Finding a term in a text, in any inflection and as part of a compound."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from qe_data.checks.lexicon import get_lexicon
from qe_data.checks.segment import Side
from qe_data.checks.terms.inflection import compute_form_key, is_compound_with, is_compounding, is_form_of, stem_word
from qe_data.text.words import split_words

_MAX_WORD_DISTANCE = 4  # between two consecutive words of a term


def split_term(term: str) -> list[str]:
    return [word for word in split_words(term) if word != "-"]


@lru_cache(maxsize=50_000)
def _list_required_words(term: str, language: str) -> tuple[list[str], bool]:
    """Return the words of `term` that a text must have, and whether they are characters of a script without spaces."""
    term_words = split_term(term)
    spaced_words = term.replace("-", " ").replace("'", " ' ").replace("’", " ' ").split()
    if len(term_words) > len(spaced_words) and not term.isascii():
        return term_words, True
    common = get_lexicon(language).common
    return [word for word in term_words if word not in common and word != "'"] or term_words, False


def iter_term_occurrences(term: str, side: Side) -> Iterator[tuple[int, int]]:
    """Yield the start and end word index of each occurrence of `term`. Other words may stand between its words."""
    language, tokens = side.language, side.words
    term_words, is_unspaced = _list_required_words(term, language)

    def is_match(index: int, term_word: str) -> bool:
        return is_form_of(tokens[index], term_word, language) or is_compound_with(tokens[index], term_word, language)

    for start in range(len(tokens) if term_words else 0):
        if not is_match(start, term_words[0]):
            continue
        last = start
        for term_word in term_words[1:]:
            # One compound may hold several words of the term.
            window = range(last + is_unspaced, min(len(tokens), last + (1 if is_unspaced else _MAX_WORD_DISTANCE) + 1))
            if (last := next((index for index in window if is_match(index, term_word)), -1)) < 0:
                break
        else:
            yield start, last + 1


class TermIndex:
    """Narrows many terms down to the few that a text may contain. Each term is indexed by its rarest word."""

    def __init__(self, terms: Sequence[str], language: str) -> None:
        self.terms, self.language = terms, language
        words_by_term = [_list_required_words(term, language)[0] for term in terms]
        counts = Counter(word for term_words in words_by_term for word in term_words)
        self._indices_by_key: dict[str, list[int]] = defaultdict(list)
        for index, term_words in enumerate(words_by_term):
            if rarest := min(term_words, key=counts.__getitem__, default=None):
                for key in {rarest, stem_word(rarest, language), compute_form_key(rarest, language)}:
                    self._indices_by_key[key].append(index)
        self._key_lengths = set(map(len, self._indices_by_key)) if is_compounding(language) else set()
        self._look_up_cached = lru_cache(maxsize=50_000)(self._look_up_word)

    def _look_up_word(self, word: str) -> set[int]:
        substrings = {
            form[start : start + length]
            for form in (word, stem_word(word, self.language))
            for length in self._key_lengths
            for start in range(len(form) - length + 1)
        }
        keys = compute_form_key(word, self.language), *substrings
        return {index for key in keys for index in self._indices_by_key.get(key, ())}

    def find_candidates(self, side: Side) -> list[str]:
        indices = {index for word in side.words for index in self._look_up_cached(word)} if self.terms else ()
        return [self.terms[index] for index in sorted(indices)]
