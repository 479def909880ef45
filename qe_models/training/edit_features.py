"""Selecting the post-edits among training rows, and computing edit features without leaking a row's own edit."""

import numpy as np
from datasets import Dataset

from qe_data.evidence.edits import Edits, build_unknown_edits
from qe_data.io.columns import Batch
from qe_data.labels.scale import LabelScale
from qe_data.labels.splits import FOLDS, compute_origin_keys
from qe_data.text.words import split_words
from qe_models.training.data import TrainingData
from qe_models.training.preparation import mark_originals

_MIN_POST_EDITS, _MAX_POST_EDITS = 50, 100_000
# An MT seldom equals an independent reference, except by accident in a small set of easy segments.
_MIN_UNCHANGED_SHARE, _MIN_ROWS_FOR_DETECTION = 0.2, 800
_EDIT_DROPOUT_PERIOD = 10  # one row in this many gets no edit features, as a published model has none
_TEXT_COLUMNS = ("src", "mt", "ref", "lp")


def get_edit_texts(rows: Dataset) -> Batch:
    """Return the columns of `rows` from which edit statistics are counted."""
    return rows.select_columns([name for name in _TEXT_COLUMNS if name in rows.column_names])[:]


def select_post_edited(rows: Dataset) -> Dataset:
    """Return the last `_MAX_POST_EDITS` original `rows` that have a `ref`."""
    has_ref = np.array([bool(ref) for ref in rows["ref"][:]]) if "ref" in rows.column_names else False
    return rows.select(np.flatnonzero(mark_originals(rows) & has_ref)[-_MAX_POST_EDITS:])


def mark_changed(rows: Dataset) -> np.ndarray:
    """Return, for each row, whether it has a `ref` whose words differ from those of its `mt`."""
    pairs = zip(rows["mt"][:], rows["ref"][:], strict=True)
    return np.array([bool(ref) and split_words(mt) != split_words(ref) for mt, ref in pairs], bool)


def has_post_edits(rows: Dataset, scale: LabelScale) -> bool:
    """Return whether the `ref` column of `rows` holds post-edits of the MT, as opposed to independent translations."""
    rows = select_post_edited(rows)
    if len(rows) < _MIN_POST_EDITS or not scale.is_edit_rate:
        return False
    if scale.kind == "hter":
        return True
    return len(rows) >= _MIN_ROWS_FOR_DETECTION and 1 - mark_changed(rows).mean() >= _MIN_UNCHANGED_SHARE


def select_rows_to_store(data: TrainingData) -> Dataset:
    """Return the post-edited training rows whose source occurs in neither dev nor test."""
    rows = select_post_edited(data.train)
    held_out_keys = np.concatenate([compute_origin_keys(split) for split in (data.dev, data.test) if split is not None])
    return rows.select(np.flatnonzero(~np.isin(compute_origin_keys(rows), held_out_keys)))


class OutOfFoldEdits:
    """Edit statistics for each fold, counted on the other folds, so that no row's features include its own edit."""

    def __init__(self, rows: Dataset, folds: np.ndarray, is_multilingual: bool) -> None:
        other_folds = (get_edit_texts(rows.select(np.flatnonzero(folds != fold))) for fold in range(FOLDS))
        self.by_fold = [Edits.from_rows(texts, is_multilingual) for texts in other_folds]

    def __call__(self, rows: Dataset, folds: np.ndarray) -> Batch:
        """Return the edit feature columns of `rows`, where `folds` has the fold of each."""
        columns = build_unknown_edits(get_edit_texts(rows))
        has_features = compute_origin_keys(rows) % _EDIT_DROPOUT_PERIOD > 0
        for fold, edits in enumerate(self.by_fold):
            if len(indices := np.flatnonzero(has_features & (folds == fold))):
                for name, values in edits(get_edit_texts(rows.select(indices))).items():
                    for index, value in zip(indices, values, strict=True):
                        columns[name][index] = value
        return columns
