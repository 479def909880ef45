"""Scoring rows that exceed an encoder's token limit: splitting them into windows, and merging the predictions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from qe_data.io.columns import Batch
from qe_data.text.windows import split_into_windows
from qe_data.text.words import MAX_SCORED_WORDS, count_scored_words, find_word_spans
from qe_models.predictors.interface import Predictions

_MATCH_SIDES = {"fm_src": "src", "fm_tgt": "mt"}


class _RowWindow(NamedTuple):
    """A window's texts, and the indices of their words among those of the row."""

    row: int
    src_words: range
    mt_words: range
    src: str
    mt: str

    @property
    def word_count(self) -> int:
        return max(len(self.src_words), len(self.mt_words))

    def split(self, max_words: int) -> Iterator[_RowWindow]:
        src_start, mt_start = self.src_words.start, self.mt_words.start
        for window in split_into_windows(self.src, self.mt, max_words):
            src, mt = window.get_texts(self.src, self.mt)
            src_words = range(src_start, src_start := src_start + len(find_word_spans(src)))
            mt_words = range(mt_start, mt_start := mt_start + len(find_word_spans(mt)))
            yield _RowWindow(self.row, src_words, mt_words, src, mt)


class WindowedRows:
    """The rows of a batch as aligned windows, of about one sentence each, that fit the token limit.

    Args:
        rows: Looked-up rows.
        input_columns: The text columns that the encoder reads. If `mt` is not among them, it has no effect here.
        find_truncated: Returns, for each row of a batch, whether the encoder would truncate its source or MT.
    """

    def __init__(
        self, rows: Batch, input_columns: Sequence[str], find_truncated: Callable[[Batch], Sequence[bool]]
    ) -> None:
        self._rows = rows
        mts = rows["mt"] if "mt" in input_columns else [""] * len(rows["src"])
        self._whole_rows = [
            _RowWindow(row, range(len(find_word_spans(src))), range(len(find_word_spans(mt))), src, mt)
            for row, (src, mt) in enumerate(zip(rows["src"], mts, strict=True))
        ]
        self._match_spans = {
            name: list(map(find_word_spans, rows[name])) for name in input_columns if name in _MATCH_SIDES
        }
        self._windows: list[_RowWindow] = []
        pending, is_first_split = self._whole_rows, True
        while pending:
            # Only a single word that exceeds the limit stays truncated.
            flags = zip(pending, find_truncated(self._build_texts(pending)), strict=True)
            needs_split = [is_truncated and window.word_count > 1 for window, is_truncated in flags]
            self._windows += compress(pending, np.logical_not(needs_split))
            pending = [
                part
                for window in compress(pending, needs_split)
                for part in window.split(MAX_SCORED_WORDS if is_first_split else (window.word_count + 1) // 2)
            ]
            is_first_split = False
        self._windows.sort(key=lambda window: (window.row, window.src_words.stop + window.mt_words.stop))

    def _build_texts(self, windows: Sequence[_RowWindow]) -> Batch:
        texts = {"src": [window.src for window in windows], "mt": [window.mt for window in windows]}
        return texts | {name: [self._slice_match(name, window) for window in windows] for name in self._match_spans}

    def _slice_match(self, name: str, window: _RowWindow) -> str:
        """Return the words of the match column `name` that have the same relative position as `window` in its row."""
        whole, text, spans = self._whole_rows[window.row], self._rows[name][window.row], self._match_spans[name]
        if window == whole:
            return text
        follows_mt = _MATCH_SIDES[name] == "mt" and whole.mt_words
        part, total = (window.mt_words, whole.mt_words) if follows_mt else (window.src_words, whole.src_words)
        start, stop = (index * len(spans[window.row]) // max(len(total), 1) for index in (part.start, part.stop))
        return text[spans[window.row][start][0] : spans[window.row][stop - 1][1]] if start < stop else ""

    def build_batch(self, evidence_width: int) -> Batch:
        """Return one row for each window, with `evidence_width` features for each word if that is not 0."""
        batch = self._build_texts(self._windows)
        if not evidence_width:
            return batch
        tables = []
        for whole, values in zip(self._whole_rows, self._rows["word_evidence"], strict=True):
            src_table, mt_table = np.split(np.reshape(values, (-1, evidence_width)), [count_scored_words(whole.src)])
            tables.append((src_table, mt_table))
        return batch | {
            "row_evidence": [self._rows["row_evidence"][window.row] for window in self._windows],
            "word_evidence": [
                np.append(
                    _take_words(tables[window.row][0], window.src_words[: count_scored_words(window.src)]),
                    _take_words(tables[window.row][1], window.mt_words[: count_scored_words(window.mt)]),
                )
                for window in self._windows
            ],
        }

    def merge_predictions(self, predictions: Predictions) -> Predictions:
        """Turn `predictions` for the windows into those for the rows. A score is the mean weighted by word count."""
        rows = np.array([window.row for window in self._windows])
        weights = np.array([max(len(window.src_words) + len(window.mt_words), 1) for window in self._windows])
        scores = np.bincount(rows, weights * predictions.scores) / np.bincount(rows, weights)
        word_probabilities = None
        if predictions.word_error_probabilities is not None:
            parts: list[list[np.ndarray]] = [[] for _ in scores]
            for row, probabilities in zip(rows, predictions.word_error_probabilities, strict=True):
                parts[row].append(probabilities)
            word_probabilities = [
                np.concatenate(row_parts)[: count_scored_words(whole.mt)]
                for row_parts, whole in zip(parts, self._whole_rows, strict=True)
            ]
        return Predictions(scores, word_probabilities, np.bincount(rows, predictions.is_truncated) > 0)


def _take_words(table: np.ndarray, words: range) -> np.ndarray:
    """Return the rows of `table` at the indices `words`, with NaN for those past its end."""
    values = table[words.start : words.stop].astype(np.float32)
    return np.pad(values, ((0, len(words) - len(values)), (0, 0)), constant_values=np.nan)
