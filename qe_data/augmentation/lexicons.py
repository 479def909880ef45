"""pss, sms and gss: substitutes from PPDB, from a list of misspellings, and from GloVe."""

import importlib.util
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from qe_data.augmentation.method import Substitution
from qe_data.augmentation.settings import AugmentOptions
from qe_data.io.files import iter_lines
from qe_data.runtime.errors import InputError

_NEIGHBOUR_COUNT = 100  # nlpaug's default, as in the paper


def _read_fields(path: Path, separator: str | None, min_field_count: int, example: str) -> Iterator[list[str]]:
    for number, line in enumerate(iter_lines(path, "utf-8"), 1):
        if line.strip():
            if len(fields := line.strip().split(separator)) < min_field_count:
                raise InputError(f"{path}, line {number}: not in the published format, which is `{example}`")
            yield fields


class _ListSubstitution(Substitution):
    def iter_pairs(self) -> Iterator[tuple[str, str]]:
        raise NotImplementedError

    @cached_property
    def _lexicon(self) -> dict[str, list[str]]:
        substitutes = defaultdict(set)
        for word, other in self.iter_pairs():
            if word.lower() != other.lower():
                substitutes[word.lower()].add(other)
        return {word: sorted(others) for word, others in substitutes.items()}

    def get_candidates(self, word: str) -> Sequence[str]:
        return self._lexicon.get(word, ())

    def has_candidates(self, word: str) -> bool:
        return word in self._lexicon


class Paraphrases(_ListSubstitution):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        self.path = self.require_path("ppdb", "http://paraphrase.org/#/download")

    def iter_pairs(self) -> Iterator[tuple[str, str]]:
        for _, phrase, paraphrase, *rest in _read_fields(
            self.path, " ||| ", 4, "LHS ||| PHRASE ||| PARAPHRASE ||| ..."
        ):
            # Syntactic rules have [NP,1] in them; `Exclusion` marks opposites.
            if " " not in phrase and "[" not in phrase + paraphrase and rest[-1] != "Exclusion":
                yield phrase, paraphrase


class Misspellings(_ListSubstitution):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        self.english_only = options.misspellings is None
        nlpaug = importlib.util.find_spec("nlpaug")  # found, not imported, which takes seconds
        if options.misspellings is None and nlpaug and nlpaug.origin:
            self.path = Path(nlpaug.origin).parent / "res/word/spelling/spelling_en.txt"
        else:
            self.path = self.require_path("misspellings", "nlpaug (`pip install nlpaug`)")

    def iter_pairs(self) -> Iterator[tuple[str, str]]:
        for word, *misspellings in _read_fields(self.path, None, 1, "word misspelling ..."):
            yield from ((word, misspelling) for misspelling in misspellings)


class Neighbours(Substitution):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        self.path = self.require_path("glove", "https://nlp.stanford.edu/projects/glove/")
        self._candidate_cache: dict[str, list[str]] = {}

    @cached_property
    def _vectors(self) -> tuple[dict[str, int], list[str], np.ndarray]:
        words, rows = [], []
        for word, *components in _read_fields(self.path, " ", 3, "word 0.1 -0.2 ..."):
            if word.isalpha():
                words.append(word)
                rows.append(np.array(components, np.float32))
        vectors = np.array(rows)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        return {word.lower(): index for index, word in reversed(list(enumerate(words)))}, words, vectors

    def has_candidates(self, word: str) -> bool:
        return word in self._vectors[0] and len(self._vectors[0]) > 1

    def get_candidates(self, word: str) -> Sequence[str]:
        if word not in self._candidate_cache:
            indices, words, vectors = self._vectors
            count = min(_NEIGHBOUR_COUNT, len(words) - 1)
            nearest = np.argpartition(-(vectors @ vectors[indices[word]]), count)[: count + 1]
            self._candidate_cache[word] = sorted(words[index] for index in nearest if words[index].lower() != word)
        return self._candidate_cache[word]
