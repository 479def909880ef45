"""What a label means: its kind, its direction and its range."""

from dataclasses import dataclass

import numpy as np
lazy from datasets import Dataset

from qe_data.io.tables import RowTable, get_column
from qe_data.runtime.errors import InputError

HIGHER_IS_BETTER = {"ter": False, "hter": False, "bad": False, "da": True, "mqm": True, "zscore": True}


@dataclass(frozen=True)
class LabelScale:
    """The scale stored with a model. `higher_is_better` is None for a custom label of unknown direction."""

    kind: str = "custom"
    higher_is_better: bool | None = None
    low: float | None = None
    high: float | None = None
    mean: float = 0.0
    std: float = 1.0

    @classmethod
    def from_rows(cls, rows: Dataset, kind: str | None = None, higher_is_better: bool | None = None) -> LabelScale:
        """Return the scale of `rows`. `kind` and `higher_is_better` override what the column names imply."""
        kinds = [kind.lower()] if kind else list_distinct_values(rows, "label_kind")
        directions = {HIGHER_IS_BETTER[name] for name in kinds if name in HIGHER_IS_BETTER}
        if len(directions) > 1:
            raise InputError(f"the files mix labels that run opposite ways ({', '.join(kinds)}): train on one kind")
        if higher_is_better is None and directions:
            higher_is_better = directions.pop()
        labels = np.asarray(rows.with_format("arrow")["label"])
        if labels.min() == labels.max():
            raise InputError(f"every training label is {labels[0]:g}: check the label column (--label_column)")
        summary = (labels.min(), labels.max(), labels.mean(), labels.std())
        return cls("+".join(kinds) or "custom", higher_is_better, *map(float, summary))

    @property
    def is_edit_rate(self) -> bool:
        """Whether labels are what `qe label` derives from a reference."""
        return set(self.kind.split("+")) <= {"ter", "hter"} and (self.high or 0) < 10

    @property
    def worst(self) -> float | None:
        """The worst training label, or None if the direction is unknown."""
        return {True: self.low, False: self.high, None: None}[self.higher_is_better]

    @property
    def best(self) -> float | None:
        return {True: self.high, False: self.low, None: None}[self.higher_is_better]

    @property
    def origin(self) -> str:
        """Where labels of this kind come from, for files that do not record it."""
        known = {"ter": "references", "hter": "post-edits", "da": "direct assessment", "mqm": "MQM annotation"}
        return known.get(self.kind, "the training file's label column")

    def check_threshold(self, accept: float) -> None:
        """Raise `InputError` if `accept` is outside this scale, so that every label would meet it, or none."""
        if self.low is None or self.high is None:
            return
        low, high = (min(self.low, 0), max(self.high, 1)) if self.is_edit_rate else (self.low, self.high)
        if not low <= accept <= high or accept == (low if self.higher_is_better else high):
            hint = (
                f"did you mean {accept / 100:g}?"
                if low < accept / 100 < high < accept
                else "give a value between its ends"
            )
            raise InputError(f"--accept {accept:g} does not fit the labels' scale ({self}); {hint}")

    def clip(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.low is None else np.clip(scores, self.low, self.high)

    def __str__(self) -> str:
        direction = {True: "higher is better", False: "lower is better", None: "direction not given"}
        extent = "" if self.low is None else f", from {self.low:.3g} to {self.high:.3g}"
        return f"{self.kind}{extent}, {direction[self.higher_is_better]}"


def list_distinct_values(rows: Dataset | RowTable, column: str) -> list[str]:
    """Return the sorted non-empty values of `column`; none if `rows` lack it."""
    if column not in rows.column_names:
        return []
    values = rows.iter_column(column) if isinstance(rows, RowTable) else get_column(rows, column).unique().to_pylist()
    return sorted(set(filter(None, values)))
