"""Running a network's error heads: the probability of a major error of meaning, and of an error in each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from qe_data.text.windows import split_into_windows
from qe_data.text.words import MAX_SCORED_WORDS, find_word_spans
from qe_models.neural.modeling_qe import SPAN_CLASSES
from qe_models.predictors.encoder import EncoderPredictor

# The heads were trained on sentences, so a longer pair is judged in aligned windows.
_MAX_WHOLE_TOKENS, _MIN_WINDOW_WORDS = 320, 20


class ErrorPrediction(NamedTuple):
    logit: float  # of a major error of meaning, before calibration
    score: float  # on the model's label scale
    src_words: np.ndarray  # [words of the source, SPAN_CLASSES], as probabilities
    mt_words: np.ndarray
    is_truncated: bool


def _split_pair(src: str, mt: str, max_words: int) -> list[tuple[str, str]]:
    return [window.get_texts(src, mt) for window in split_into_windows(src, mt, max_words, _MIN_WINDOW_WORDS)]


def _pool_by_word(token_probabilities: np.ndarray, word_ids: Sequence[int], word_count: int) -> np.ndarray:
    """Return each word's maximum over its tokens. A word inside a longer token, as in Chinese, takes that token's."""
    indices = np.array(word_ids)
    pooled = np.full((word_count, len(SPAN_CLASSES)), -1, np.float32)
    np.maximum.at(pooled, indices[indices >= 0], token_probabilities[: len(indices)][indices >= 0])
    return pooled[np.maximum.accumulate(np.where(pooled[:, 0] >= 0, np.arange(word_count), 0))].clip(min=0)


def _merge_windows(windows: Sequence[ErrorPrediction]) -> ErrorPrediction:
    """The windows' odds add up, as their errors are nearly independent and mostly rare."""
    logits, scores, src_words, mt_words, truncations = zip(*windows, strict=True)
    return ErrorPrediction(
        float(logsumexp(logits)),
        float(np.mean(scores)),
        np.concatenate(src_words),
        np.concatenate(mt_words),
        any(truncations),
    )


def _split_long_pairs(encoder: EncoderPredictor, src: Sequence[str], mt: Sequence[str]) -> list[list[tuple[str, str]]]:
    lengths = encoder.encode({"src": list(src), "mt": list(mt)}, False)["length"]
    # Most words are under three tokens, so a window of this many words a side fits the token limit.
    max_words = min(MAX_SCORED_WORDS, encoder.metadata.max_length // 6)
    return [
        _split_pair(*pair, max_words) if length > min(_MAX_WHOLE_TOKENS, encoder.metadata.max_length - 1) else [pair]
        for pair, length in zip(zip(src, mt, strict=True), lengths, strict=True)
    ]


def predict_errors(encoder: EncoderPredictor, src: Sequence[str], mt: Sequence[str]) -> list[ErrorPrediction]:
    """Return the outputs of the error heads of `encoder` for each pair, however long it is."""
    if not src:
        return []
    windows_by_row = _split_long_pairs(encoder, src, mt)
    windows = list(dict.fromkeys(window for row_windows in windows_by_row for window in row_windows))
    columns = encoder.encode({"src": [window[0] for window in windows], "mt": [window[1] for window in windows]})
    predictions = {}
    for indices, output in encoder.run_network(columns):
        assert output.logits is not None and output.error_logits is not None and output.span_logits is not None
        outputs = output.error_logits.tolist(), output.logits.tolist(), expit(output.span_logits.cpu().numpy())
        for index, logit, score, token_probabilities in zip(indices, *outputs, strict=True):
            src_count, mt_count = (len(find_word_spans(text)) for text in windows[index])
            by_word = _pool_by_word(token_probabilities, columns["word_ids"][index], src_count + mt_count)
            src_words, mt_words, is_truncated = by_word[:src_count], by_word[src_count:], columns["input_cut"][index]
            predictions[windows[index]] = ErrorPrediction(logit, score, src_words, mt_words, is_truncated)
    return [_merge_windows([predictions[window] for window in row_windows]) for row_windows in windows_by_row]
