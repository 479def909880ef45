"""Augmentation that changes the label: translations broken on purpose, so that a model learns not to pass them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from qe_data.augmentation.corruptions import BREAKAGES, inject_error
from qe_data.io.columns import Batch
from qe_data.io.tables import split_batch
from qe_data.labels.scale import LabelScale
from qe_data.text.ter import compute_ter
from qe_data.text.words import split_words

_MAX_DEVIATIONS = 3  # labels further out would outweigh the real ones in a squared error


@dataclass(frozen=True)
class Break:
    """A batched `map` function, for `with_indices=True`, that gives broken versions of about `share` of the rows.

    Their labels are recomputed against `ref` where labels are edit rates, and are otherwise the scale's worst label.
    An unrelated translation is that of another row of the batch, in the same language pair and of like length.
    """

    kinds: Sequence[str]
    share: float
    scale: LabelScale
    seed: int = 42

    @property
    def _worst_label(self) -> float | None:
        scale, margin = self.scale, _MAX_DEVIATIONS * self.scale.std
        return None if scale.worst is None else min(max(scale.worst, scale.mean - margin), scale.mean + margin)

    def __call__(self, batch: Batch, indices: Sequence[int]) -> Batch:
        rows = split_batch({name: batch[name] for name in batch})
        broken_rows = []
        for row, index in zip(rows, indices, strict=True):
            generator = random.Random(f"{self.seed} broken {index}")
            if generator.random() >= self.share:
                continue
            kind = generator.choice(self.kinds)
            if broken := inject_error(BREAKAGES[kind], row, rows, generator):
                is_derived = self.scale.is_edit_rate and row.get("ref")
                label = (
                    compute_ter(split_words(broken["mt"]), split_words(row["ref"]))[0]
                    if is_derived
                    else self._worst_label
                )
                broken_rows.append(broken | {"label": label, "word_tags": None, "method": kind})
        return {name: [row[name] for row in broken_rows] for name in dict.fromkeys([*batch, "word_tags", "method"])}
