"""The base classes of augmentation methods."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from qe_data.augmentation.settings import AugmentOptions
from qe_data.augmentation.spans import Edit, Source, match_case
from qe_data.runtime.errors import InputError


class Method:
    """Subclass this and name it as `package.module:Class`. Override `edits`, or `rewrite` to work on a batch at once.

    `__init__` checks options and is quick. Take randomness only from `source`, so that batches do not matter.
    """

    english_only = False

    def __init__(self, options: AugmentOptions) -> None:
        self.options = options

    def edits(self, source: Source) -> list[Edit]:
        raise NotImplementedError

    def rewrite(self, sources: Sequence[Source]) -> list[str]:
        return [source.apply_edits(self.edits(source)) for source in sources]

    def require_path(self, option: str, download_source: str) -> Path:
        path = getattr(self.options, option)
        if path is None or not Path(path).exists():
            raise InputError(
                f"--{option} {f'{path} does not exist' if path else 'is missing'}; get it from {download_source}"
            )
        return Path(path)


class Substitution(Method):
    """Replaces words by others from a lexicon."""

    english_only = True

    def get_candidates(self, word: str) -> Sequence[str]:
        """Return the substitutes of the lower-cased `word`, in a fixed order."""
        raise NotImplementedError

    def has_candidates(self, word: str) -> bool:
        return bool(self.get_candidates(word))

    def edits(self, source: Source) -> list[Edit]:
        words = list(map(str.lower, source.words))
        chosen = source.choose(list(compress(range(len(words)), map(self.has_candidates, words))))
        edits = []
        for index, random_number in zip(chosen, source.generate_numbers(len(chosen), "substitutes"), strict=True):
            candidates = self.get_candidates(words[index])
            text = candidates[random_number % len(candidates)]
            edits.append(
                source.edit(
                    index, text if words[index] == source.words[index] else match_case(text, source.words[index])
                )
            )
        return edits
