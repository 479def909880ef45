"""The starter's training rows, each looked up in its own corpus's memory or in a smaller part of it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from corpora import CORPORA, load_labelled_rows
from datasets import Dataset

from qe_data import LabelScale, Memory
from qe_data.augmentation.broken import Break
from qe_data.evidence.budget import EvidenceBudget
from qe_data.evidence.names import ROW_FEATURES, WORD_FEATURES
from qe_data.io.reading import concatenate, map_batches
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.training.preparation import compute_word_labels, look_up_rows
from qe_models.training.recipe import DataOptions

# Trees on few post-edits make use of the expectations, so the starter keeps them, and pays with smaller samples.
METADATA = ModelMetadata(
    "trees",
    evidence=True,
    word_features=WORD_FEATURES,
    row_features=ROW_FEATURES,
    evidence_budget=EvidenceBudget(16, 14, 5, 6),
)
MAX_ROWS = {"law": 7000, "wikipedia": 2500}
# The share of rows that see a memory of each size. None is all of it.
MEMORY_SIZES = {None: 0.6, 12_000: 0.16, 4000: 0.12, 1000: 0.12}
BROKEN_SHARE = 0.06
KEPT_COLUMNS = ["label", "word_evidence", "row_evidence", "word_labels", "src"]


def load_evidence_rows(name: str, data: Path, work: Path) -> Dataset:
    corpus, path = CORPORA[name], work / f"{name}.evidence"
    if not path.exists():
        rows = load_labelled_rows(name, data, work).shuffle(0)
        rows = rows.take(min(len(rows), MAX_ROWS.get(corpus.domain, len(rows))))
        breaking = Break(DataOptions(work).breakages, BROKEN_SHARE, LabelScale.from_rows(rows, "ter"))
        adds = {"word_tags": pa.string(), "method": pa.string()}
        rows = concatenate([rows, map_batches(rows, breaking, adds, "Breaking", with_indices=True)])
        rows = map_batches(rows, compute_word_labels, {"word_labels": pa.list_(pa.float32())}, "Tagging")
        full_memory, rng, parts = Memory.load(data / corpus.memory), np.random.default_rng(0), []
        size_indices = rng.choice(len(MEMORY_SIZES), len(rows), p=list(MEMORY_SIZES.values()))
        for index, size in enumerate(MEMORY_SIZES):
            is_whole = size is None or size >= len(full_memory)
            memory = (
                full_memory
                if is_whole
                else Memory.build(full_memory.texts.take(rng.choice(len(full_memory), size, False)))
            )
            parts.append(
                look_up_rows(rows.select(np.flatnonzero(size_indices == index)), METADATA, memory).select_columns(
                    KEPT_COLUMNS
                )
            )
        concatenate(parts).save_to_disk(path)
    return Dataset.load_from_disk(path)
