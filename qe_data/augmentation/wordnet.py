"""wss and as: synonyms and antonyms from WordNet's database files (wndb(5))."""

import zipfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from qe_data.augmentation.method import Substitution
from qe_data.augmentation.settings import AugmentOptions
from qe_data.runtime.errors import InputError

# The endings that WordNet's own lemmatiser, morphy(7), takes off.
_ENDINGS = {
    "noun": "s: ses:s xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adj": "er: est: er:e est:e",
    "adv": "",
}
_MIN_STEM_LENGTH = 3  # or "is" would be the plural of "i", iodine


def _find_database(path: Path) -> Any:
    root: Any = zipfile.Path(path) if zipfile.is_zipfile(path) else path
    for directory in (root, root / "dict", root / "wordnet"):
        if (directory / "data.noun").is_file():
            return directory
    raise InputError(f"{path} holds no data.noun; give --wordnet WordNet's dict folder, or NLTK's wordnet.zip")


class Synonyms(Substitution):
    def __init__(self, options: AugmentOptions) -> None:
        super().__init__(options)
        self.path = self.require_path("wordnet", "https://wordnet.princeton.edu/download")
        _find_database(self.path)
        self._candidate_cache: dict[str, list[str]] = {}

    def list_related_pairs(
        self, lemmas: list[str], pointers: list[str], synsets: dict[str, list[str]]
    ) -> list[tuple[str, str]]:
        """Return the pairs of words that one synset relates."""
        return [(lemma, other) for lemma in lemmas for other in lemmas]

    @cached_property
    def _parts_of_speech(self) -> dict[str, tuple[dict[str, set[str]], dict[str, list[str]]]]:
        """For each part of speech, each lemma's related words, and the lemmas of irregular forms."""
        directory, parts = _find_database(self.path), {}
        for part in _ENDINGS:
            synsets, pointers = {}, {}
            for line in (directory / f"data.{part}").read_text(encoding="utf-8").splitlines():
                if not line.startswith(" "):  # the licence is indented
                    offset, _, _, count, *rest = line.partition("|")[0].split()
                    end = 2 * int(count, 16)
                    synsets[offset] = [lemma.partition("(")[0].replace("_", " ") for lemma in rest[:end:2]]
                    pointers[offset] = rest[end + 1 : end + 1 + 4 * int(rest[end])]
            related = defaultdict(set)
            for offset, lemmas in synsets.items():
                for lemma, other in self.list_related_pairs(lemmas, pointers[offset], synsets):
                    related[lemma.lower()].add(other)
            irregular = (line.split() for line in (directory / f"{part}.exc").read_text(encoding="utf-8").splitlines())
            parts[part] = dict(related), {form: lemmas for form, *lemmas in irregular}
        return parts

    def get_candidates(self, word: str) -> Sequence[str]:
        if word not in self._candidate_cache:
            substitutes: set[str] = set()
            for part, (related, irregular) in self._parts_of_speech.items():
                endings = (rule.split(":") for rule in _ENDINGS[part].split())
                stems = (word.removesuffix(ending) + base for ending, base in endings if word.endswith(ending))
                for lemma in (
                    word,
                    *irregular.get(word, ()),
                    *(stem for stem in stems if len(stem) >= _MIN_STEM_LENGTH),
                ):
                    substitutes |= {other for other in related.get(lemma, ()) if other.lower() not in (word, lemma)}
            self._candidate_cache[word] = sorted(substitutes) if len(word) >= _MIN_STEM_LENGTH else []
        return self._candidate_cache[word]


class Antonyms(Synonyms):
    def list_related_pairs(
        self, lemmas: list[str], pointers: list[str], synsets: dict[str, list[str]]
    ) -> list[tuple[str, str]]:
        # A pointer is a symbol, a synset, its part of speech, and the two words' numbers in hexadecimal.
        return [
            (lemmas[int(words[:2], 16) - 1], synsets[offset][int(words[2:], 16) - 1])
            for symbol, offset, words in zip(pointers[::4], pointers[1::4], pointers[3::4], strict=True)
            if symbol == "!" and offset in synsets
        ]
