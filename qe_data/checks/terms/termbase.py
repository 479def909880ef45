"""The termbases of a job, indexed for each language pair on first use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from qe_data.checks.segment import Side
from qe_data.checks.terms.inflection import compute_form_key, is_form_of
from qe_data.checks.terms.matching import TermIndex, split_term
from qe_data.checks.terms.reading import Entry, read_entries
from qe_data.io.formats.cat.tbx import Term
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count


class Terms:
    """The terms of one language pair. A source term that is in several entries may take the translations of any."""

    def __init__(self, entries: Iterable[Entry], source: str) -> None:
        self.language = source
        self.translations: dict[str, list[Term]] = defaultdict(list)
        self.always_forbidden: list[str] = []
        first_spellings: dict[str, str] = {}
        for entry in entries:
            self.always_forbidden += [term.text for term in entry.targets if term.is_forbidden and not entry.sources]
            for text in entry.sources:
                spelling = first_spellings.setdefault(text if text.isupper() else text.lower(), text)
                self.translations[spelling] += entry.targets
        self.get_forbidden_index = cache(lambda language: TermIndex(self.always_forbidden, language))
        # A trie as a dictionary: every prefix of a term's keys is present, if only with an empty list.
        self._terms_by_keys: dict[tuple[str, ...], list[tuple[list[str], str]]] = {}
        for text in self.translations:
            term_words = split_term(text)
            keys = tuple(compute_form_key(word, source) for word in term_words)
            for length in range(1, len(keys)):
                self._terms_by_keys.setdefault(keys[:length], [])
            self._terms_by_keys.setdefault(keys, []).append((term_words, text))

    def iter_source_matches(self, src: Side) -> Iterator[tuple[int, int, list[str]]]:
        """Yield the start and end word index of each longest match in `src`, with the source terms that match there.

        An acronym matches only in capitals.
        """
        indices = [index for index, word in enumerate(src.words) if word != "-"]
        tokens = [src.words[index] for index in indices]
        keys, start = tuple(compute_form_key(token, self.language) for token in tokens), 0
        while start < len(tokens):
            longest, next_start, end = list[str](), start + 1, start + 1
            while end <= len(tokens) and (candidates := self._terms_by_keys.get(keys[start:end])) is not None:
                if matches := [
                    text
                    for term_words, text in candidates
                    if all(is_form_of(*pair, self.language) for pair in zip(tokens[start:end], term_words, strict=True))
                    and (
                        not text.isupper()
                        or text in src.text[slice(*src.get_span(indices[start], indices[end - 1] + 1))]
                    )
                ]:
                    longest, next_start = matches, end
                end += 1
            if longest:
                yield indices[start], indices[next_start - 1] + 1, longest
            start = next_start


class Termbase:
    """The termbase files `names`, and `entries`, which apply to every language pair."""

    def __init__(self, names: Sequence[str], entries: Sequence[Entry] = ()) -> None:
        self.paths, self.entries = list(map(Path, names)), entries
        for path in self.paths:
            if not path.is_file():
                raise InputError(f"{path}: no such termbase; check the path")
        self.for_pair = cache(self._load_terms)

    def _load_terms(self, source: str, target: str) -> Terms:
        stored_entries = (entry for path in self.paths for entry in read_entries(path, source, target))
        return Terms(chain(stored_entries, self.entries), source)

    def get_notes(self, language_pairs: Sequence[str]) -> list[str]:
        terms_by_pair = {lp: self.for_pair(*lp.split("-")) for lp in language_pairs}
        return [
            f"The termbase has {format_count(len(terms.translations) + len(terms.always_forbidden), 'term')} for "
            f"{lp if lp != '-' else 'this job'}."
            for lp, terms in terms_by_pair.items()
        ]
