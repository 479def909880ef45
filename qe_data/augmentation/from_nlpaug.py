"""Any nlpaug augmenter, with this package's two guarantees: unedited text stays, and a seed fixes the rows."""

import importlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

import numpy as np

from qe_data.augmentation.method import Method
from qe_data.augmentation.settings import AugmentOptions
from qe_data.augmentation.spans import Edit, Source
from qe_data.runtime.errors import InputError


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """nlpaug draws from the global generators. They are put back as they were."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class Nlpaug(Method):
    """nlpaug sees only the editable words. What it did to them is carried back onto the source as edits."""

    def __init__(self, options: AugmentOptions, name: str) -> None:
        super().__init__(options)
        family, _, class_name = name.removeprefix("nlpaug.").rpartition(".")
        try:
            augmenter = getattr(importlib.import_module(f"nlpaug.augmenter.{family}"), class_name)
            self.augmenter = augmenter(**options.nlpaug_arguments)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{name}: {error}; name a class as in nlpaug.char.KeyboardAug, and check --nlpaug_arguments"
            ) from error
        # Its own tokeniser would split a word at each symbol that an edit put in.
        self.augmenter.tokenizer, self.augmenter.reverse_tokenizer = str.split, " ".join

    def edits(self, source: Source) -> list[Edit]:
        before = source.words
        words = [source.edit(index, "")[:2] for index in range(len(before))]
        with _seed_global_generators(source.random.getrandbits(32)):
            after = " ".join(self.augmenter.augment(" ".join(before)) or before).split()
        edits = []
        for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            new = after[new_start:new_end]
            if kind == "insert":
                offset = words[start][0] if start < len(words) else words[-1][1]
                edits.append((offset, offset, " ".join([*new, ""] if start < len(words) else ["", *new])))
            elif kind != "equal":  # word for word; the last takes what is left over
                for index, (first, last) in enumerate(words[start:end]):
                    text = " ".join(new[index : index + 1 if start + index + 1 < end else None])
                    edits.append((first, last + (not text and source.text[last : last + 1] == " "), text))
        return edits
