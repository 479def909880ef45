"""Rows as token ids: the `encode` that training and scoring share."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Encoding, Tokenizer

from qe_data.io.columns import Batch
from qe_data.text.words import MAX_SCORED_WORDS, count_scored_words, find_word_spans
from qe_models.artifacts.layouts import LAYOUTS
from qe_models.neural.modeling_qe import SPAN_CLASSES


def _shrink_longest(lengths: Sequence[int], budget: int) -> list[int]:
    """Return `lengths`, with the longest reduced until their sum is within `budget`."""
    truncated = [min(length, budget) for length in lengths]
    while sum(truncated) > budget:
        truncated[max(range(len(truncated)), key=lambda index: (truncated[index], index))] -= 1
    return truncated


def allocate_tokens(lengths: Sequence[int], primary_count: int, budget: int) -> list[int]:
    """Return each segment's token count. Those after the first `primary_count` shrink first, to a tenth of `budget`."""
    if sum(lengths) <= budget:
        return list(lengths)
    reserved = min(sum(lengths[primary_count:]), max(budget // 10, len(lengths) - primary_count))
    truncated = _shrink_longest(lengths[:primary_count], budget - reserved)
    return truncated + _shrink_longest(lengths[primary_count:], budget - sum(truncated))


def _join_segments(
    segments: Sequence[list[int]], opening: list[int], separator: list[int], closing: list[int]
) -> list[int]:
    joined = opening + segments[0]
    for segment in segments[1:]:
        joined += separator + segment
    return joined + closing


class Encode:
    """A batched `map` function that joins a layout's segments as ids.

    With `by_word` it adds `word_ids`: for each token, its word's index among the words of the source and then of the
    MT, or -1. `evidence_width` is the number of features that a word has. With `separate`, `max_length` holds for
    each segment, not for the row.
    """

    def __init__(
        self, tokenizer: Any, layout: str, max_length: int, separate: bool = False, by_word: bool = False,
        evidence_width: int = 0,
    ) -> None:  # fmt: skip
        self.columns, self.max_length, self.separate, self.by_word = LAYOUTS[layout], max_length, separate, by_word
        self.pad_id, self.evidence_width = tokenizer.pad_token_id, evidence_width
        self.tokenizer: Tokenizer = tokenizer.backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        probe = self.tokenizer.encode("a", "a")
        first, second = (
            [index for index, sequence in enumerate(probe.sequence_ids) if sequence == side] for side in (0, 1)
        )
        self.opening, self.closing = probe.ids[: first[0]], probe.ids[second[-1] + 1 :]
        self.separator = probe.ids[first[-1] + 1 : second[0]]
        self.primary_count = sum(
            not column.startswith("fm_") for column in self.columns
        )  # the segments that are not matches
        self.budget = max_length - self.special_token_count
        # `</s>` in a user's text must stay text, and the vocabulary itself holds it, so it is split into pieces.
        self.escaped_tokens = {
            number: [token_id for part in (token[0], token[1:-1], token[-1]) for token_id in self._tokenize(part)]
            for token, number in zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True)
            if number != tokenizer.unk_token_id
        }

    @property
    def adds(self) -> dict[str, Any]:
        numbers = pa.list_(pa.int32())
        by_word = {"word_ids": numbers} if self.by_word else {}
        return {"input_ids": numbers, "length": pa.int32(), "input_cut": pa.bool_(), **by_word}

    @property
    def special_token_count(self) -> int:
        """The number of special tokens in a row."""
        return len(self.opening) + len(self.closing) + len(self.separator) * (len(self.columns) - 1)

    def _tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def _escape_special_tokens(self, ids: list[int]) -> list[int]:
        if self.escaped_tokens.keys().isdisjoint(ids):
            return ids
        return [piece for token_id in ids for piece in self.escaped_tokens.get(token_id, [token_id])]

    def _map_tokens_to_words(self, encoding: Encoding, text: str, first_word: int) -> list[int]:
        """Return the word index of each token of `text`, counted from `first_word`, after escaping."""
        ids, ends = encoding.ids, [end for _, end in find_word_spans(text)[:MAX_SCORED_WORDS]]
        indexes = (bisect_right(ends, start) for start, _ in encoding.offsets)
        words = [first_word + word if word < len(ends) else -1 for word in indexes]
        if self.escaped_tokens.keys().isdisjoint(ids):
            return words
        return [
            word
            for token_id, word in zip(ids, words, strict=True)
            for _ in self.escaped_tokens.get(token_id, [token_id])
        ]

    def _map_column_to_words(self, column: str, encodings: list[Encoding], batch: Batch) -> list[list[int]]:
        if column.startswith("fm_"):
            return [[-1] * len(self._escape_special_tokens(encoding.ids)) for encoding in encodings]
        first_words = repeat(0) if column == "src" else map(count_scored_words, batch["src"])
        return list(map(self._map_tokens_to_words, encodings, batch[column], first_words, strict=False))

    def _truncate(self, segments: Sequence[list[int]]) -> Sequence[list[int]]:
        """Return a row's `segments`, truncated to `max_length`."""
        if self.separate:
            return [segment[: self.max_length - len(self.opening) - len(self.closing)] for segment in segments]
        if sum(map(len, segments)) <= self.budget:
            return segments
        truncated = allocate_tokens(list(map(len, segments)), self.primary_count, self.budget)
        return [segment[:length] for segment, length in zip(segments, truncated, strict=True)]

    def __call__(self, batch: Batch, needs_words: bool = True) -> Batch:
        by_word = self.by_word and needs_words
        encode = self.tokenizer.encode_batch if by_word else self.tokenizer.encode_batch_fast
        encodings = {column: encode(batch[column], add_special_tokens=False) for column in self.columns}
        ids = ([self._escape_special_tokens(encoding.ids) for encoding in column] for column in encodings.values())
        rows, delimiters = list(zip(*ids, strict=True)), (self.opening, self.separator, self.closing)
        truncated = list(map(self._truncate, rows))
        input_ids = [_join_segments(segments, *delimiters) for segments in truncated]
        encoded: Batch = {
            "input_ids": input_ids,
            "length": list(map(len, input_ids)),
            "input_cut": [
                tuple(after[: self.primary_count]) != before[: self.primary_count]
                for before, after in zip(rows, truncated, strict=True)
            ],
        }
        if by_word:
            words = (self._map_column_to_words(column, encodings[column], batch) for column in self.columns)
            no_words = [[-1] * len(tokens) for tokens in delimiters]
            encoded["word_ids"] = [
                _join_segments(self._truncate(segments), *no_words) for segments in zip(*words, strict=True)
            ]
        return encoded

    def collate(self, rows: Sequence[Mapping[str, Any]], length_step: int = 1) -> dict[str, torch.Tensor]:
        """Pad encoded rows into a model's inputs. Each token takes its word's evidence and tag, or NaN."""
        lengths = np.array([len(row["input_ids"]) for row in rows])
        attention_mask = np.arange(-(-lengths.max() // length_step) * length_step) < lengths[:, None]

        def pad_rows(values: list[np.ndarray], fill: float, dtype: type) -> np.ndarray:
            array = np.full((*attention_mask.shape, *values[0].shape[1:]), fill, dtype)
            array[attention_mask] = np.concatenate(values)
            return array

        def gather_by_token(column: str, width: int, fill: float) -> np.ndarray:
            # A word id of -1 picks the filler that is put after the last word.
            tables = (np.append(row[column], [fill] * width).reshape(-1, width) for row in rows)
            return pad_rows([table[row["word_ids"]] for table, row in zip(tables, rows, strict=True)], fill, np.float32)

        ids = np.fromiter(chain.from_iterable(row["input_ids"] for row in rows), np.int64)
        inputs = {"input_ids": pad_rows([ids], self.pad_id, np.int64)}
        inputs["attention_mask"] = attention_mask
        if "word_evidence" in rows[0]:
            inputs["token_evidence"] = gather_by_token("word_evidence", self.evidence_width, np.nan)
            inputs["row_evidence"] = np.array([row["row_evidence"] for row in rows], np.float32)
        if "word_labels" in rows[0]:
            inputs["word_labels"] = gather_by_token("word_labels", 1, np.nan)[..., 0]
        if "span_labels" in rows[0]:
            inputs["span_labels"] = gather_by_token("span_labels", len(SPAN_CLASSES), np.nan)
        if "error_label" in rows[0]:
            inputs["error_labels"] = np.array([row["error_label"] for row in rows], np.float32)
        if "label" in rows[0]:
            inputs["labels"] = np.array([row["label"] for row in rows], np.float32)
        return {name: torch.from_numpy(array) for name, array in inputs.items()}
