"""Scoring the rows that are longer than the evidence covers, by their `evidence_windows`."""

from collections.abc import Callable, Sequence

import numpy as np

from qe_data.io.columns import Batch
from qe_data.labels.scale import LabelScale
from qe_data.text.words import count_scored_words
from qe_models.predictors.interface import Predictions


def predict_in_windows(
    predict: Callable[[Batch], Predictions], rows: Batch, scale: LabelScale, row_columns: Sequence[str] = ()
) -> Predictions:
    """Return `predict(rows)`, where a row with windows gets the mean of their scores, weighted by word count.

    A window that is a memory entry gets the best score of `scale`, as a whole row does. Each window has its row's
    `lp` and `row_columns`.
    """
    predictions = predict(rows)
    for row, windows in enumerate(rows.get("evidence_windows") or ()):
        if not windows:
            continue
        batch = {name: [window[name] for window in windows] for name in windows[0]}
        batch["evidence_cut"] = [False] * len(windows)
        batch |= {name: [rows[name][row]] * len(windows) for name in ("lp", *row_columns) if name in rows}
        scores, word_probabilities, *_ = predict(batch)
        is_entry = np.array(batch["is_in_memory"]) & (scale.best is not None)
        weights = [count_scored_words(window["src"]) + count_scored_words(window["mt"]) + 1e-9 for window in windows]
        predictions.scores[row] = np.average(np.where(is_entry, scale.best or 0, scale.clip(scores)), weights=weights)
        predictions.is_truncated[row] = False
        if predictions.word_error_probabilities and word_probabilities:
            predictions.word_error_probabilities[row] = np.concatenate(
                list(map(np.multiply, word_probabilities, ~is_entry, strict=True))
            )
    return predictions
