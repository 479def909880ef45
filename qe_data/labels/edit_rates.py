"""Labels from a reference or a post-edit: TER for the row, OK or BAD for each word."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from datasets import Dataset
lazy from sacrebleu.metrics import BLEU

from qe_data.io.columns import Batch
from qe_data.text.ter import compute_ter, count_edits
from qe_data.text.words import find_word_spans, split_words

Tokenize = Literal["words", "none"]
_NON_SPACE_RUN = re.compile(r"\S+")


def tokenize_text(text: str, tokenize: Tokenize) -> list[str]:
    return split_words(text) if tokenize == "words" else text.lower().split()


def remap_tags(bad: np.ndarray, spans: list[tuple[int, int]], target_spans: list[tuple[int, int]]) -> np.ndarray:
    """Map the tags `bad` from `spans` to `target_spans`. A word is bad if any of its characters is."""
    marked = np.zeros(max((end for _, end in (*spans, *target_spans)), default=0), bool)
    for (start, end), is_bad in zip(spans, bad, strict=False):
        marked[start:end] = is_bad
    return np.array([marked[start:end].any() for start, end in target_spans], bool)


def find_token_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _NON_SPACE_RUN.finditer(text)]


def tag_bad_words(batch: Batch) -> list[np.ndarray | None]:
    """Return each row's BAD mask over `split_words(mt)`: from its `word_tags`, else from its `ref`, else None."""
    missing = [None] * len(batch["mt"])
    return list(map(_tag_row, batch["mt"], batch.get("word_tags", missing), batch.get("ref", missing), strict=True))


def _tag_row(mt: str, word_tags: str | None, ref: str | None) -> np.ndarray | None:
    if word_tags:
        return remap_tags(np.array(word_tags.split()) == "BAD", find_token_spans(mt), find_word_spans(mt))
    return compute_ter(split_words(mt), split_words(ref))[1] if ref else None


@dataclass(frozen=True)
class Label:
    """A batched `map` function that adds `label`, the TER of `mt` against `ref` from 0 to 1, and `tags`.

    `tags` has OK or BAD for each space-separated word of the MT. `tokenize="none"` takes tokenised text as it is.
    """

    tokenize: Tokenize = "words"

    @property
    def adds(self) -> dict[str, Any]:
        return {"label": pa.float64(), "tags": pa.string()}

    def __call__(self, batch: Batch) -> Batch:
        labels, tags = [], []
        for mt, ref in zip(batch["mt"], batch["ref"], strict=True):
            label, bad = compute_ter(tokenize_text(mt, self.tokenize), tokenize_text(ref, self.tokenize))
            if self.tokenize == "words":
                bad = remap_tags(bad, find_word_spans(mt), find_token_spans(mt))
            labels.append(label)
            tags.append(" ".join("BAD" if is_bad else "OK" for is_bad in bad))
        return {"label": labels, "tags": tags}


def compute_corpus_scores(rows: Dataset, tokenize: Tokenize) -> dict[str, float]:
    """Return corpus BLEU and TER of `mt` against `ref`, from 0 to 100, on the tokens of the labels."""
    bleu = BLEU(tokenize="none", force=True)
    totals, edits = np.zeros(10, int), 0.0
    for batch in rows.select_columns(["mt", "ref", "label"]).iter(10_000):
        mts, refs = ([tokenize_text(text, tokenize) for text in batch[side]] for side in ("mt", "ref"))
        result = bleu.corpus_score([" ".join(mt) for mt in mts], [[" ".join(ref) for ref in refs]])
        totals += [*result.counts, *result.totals, result.sys_len, result.ref_len]
        for mt, ref, label in zip(mts, refs, batch["label"], strict=True):
            edits += label * len(ref) if label < 1 else count_edits(mt, ref)[0]
    match_counts, ngram_counts, mt_length, ref_length = (
        totals[:4].tolist(),
        totals[4:8].tolist(),
        int(totals[8]),
        int(totals[9]),
    )
    score = BLEU.compute_bleu(match_counts, ngram_counts, mt_length, ref_length, smooth_method="exp").score
    return {"bleu": score, "ter": 100 * edits / max(ref_length, 1)}
