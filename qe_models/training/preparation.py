"""The rows that predictors learn from: augmented, tagged, and looked up once, with their own memory entries hidden."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from datasets import Dataset

from qe_data.augmentation import ORIGINAL, Augment
from qe_data.augmentation.broken import Break
from qe_data.io.columns import Batch
from qe_data.io.reading import concatenate, map_batches
from qe_data.labels.edit_rates import tag_bad_words
from qe_data.labels.scale import list_distinct_values
from qe_data.labels.splits import assign_folds, compute_origin_keys
from qe_data.memory.matches import Hide
from qe_data.memory.memory import Memory
from qe_data.text.words import count_scored_words
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.pipeline.resources import build_retrieval_step
from qe_models.predictors.interface import Predictor
from qe_models.training.data import TrainingData
from qe_models.training.recipe import Recipe
lazy from qe_models.training.encoder_outputs import CachedMeaningCheck

log = logging.getLogger(__name__)

# The share of rows that are looked up with their document hidden, as the rows of a new job are.
_HIDDEN_DOCUMENT_SHARE = 0.1
# The share of rows that are looked up in a small sample of the memory, for predictors that cannot do without one.
_SPARSE_MEMORY_SHARE, _SPARSE_MEMORY_SIZE = 0.05, 300


def compute_word_labels(batch: Batch) -> Batch:
    """Return `word_labels`, for the source's words and then the MT's: 1 for BAD, 0 for OK, NaN without a tag."""
    labels = []
    for src, mt, is_bad in zip(batch["src"], batch["mt"], tag_bad_words(batch), strict=True):
        src_length, mt_length = count_scored_words(src), count_scored_words(mt)
        labels.append(np.full(src_length + mt_length, np.nan, np.float32))
        if is_bad is not None:
            labels[-1][src_length : src_length + len(is_bad)] = is_bad[:mt_length]
    return {"word_labels": labels}


def look_up_rows(rows: Dataset, metadata: ModelMetadata, memory: Memory | None, hide: Hide = "source") -> Dataset:
    """Return `rows` with the matches and evidence that `metadata` requires. `hide` selects the entries to skip."""
    step = build_retrieval_step(metadata, memory, hide)
    return map_batches(rows, step, step.adds, "Matching", step.identity) if step else rows


def mark_originals(rows: Dataset) -> np.ndarray:
    """Return, for each row, whether it was neither augmented nor broken."""
    methods = rows["method"][:] if "method" in rows.column_names else [None] * len(rows)
    return np.array([method in (None, "", ORIGINAL) for method in methods], bool)


def format_evidence_as_arrays(rows: Dataset) -> Dataset:
    columns = [name for name in ("word_evidence", "row_evidence") if name in rows.column_names]
    return rows.with_format("numpy", columns, output_all_columns=True) if columns else rows


class MemoryView(NamedTuple):
    """A part of the training rows, the memory that they are looked up in, and what is hidden from them."""

    rows: Dataset
    memory: Memory | None
    hide: Hide


class TrainingRows:
    """Rows are prepared on first use, so that an invalid option or encoder fails before that work."""

    def __init__(
        self, recipe: Recipe, data: TrainingData, work_directory: Path, meaning_check: CachedMeaningCheck | None = None
    ) -> None:
        self.meaning_check = meaning_check  # runs `--encoder`
        self.recipe, self.data, self.work_directory = recipe, data, work_directory
        augment_options = replace(recipe.augment, cache_dir=recipe.augment.cache_dir or work_directory)
        self.augment = Augment(augment_options, recipe.data.seed) if augment_options.methods else None
        is_tagged = list_distinct_values(data.train, "word_tags") or list_distinct_values(data.train, "ref")
        self.has_tags = bool(recipe.model.word_loss and recipe.capabilities.judges_mt and is_tagged)
        self.views: list[MemoryView] = []  # the first has the whole memory, with only each row's source hidden
        self.initial_model: Path | None = None  # the directory of a trained model that this one is fine-tuned from
        self.fold_predictors: Sequence[Predictor] = ()  # each was fitted on the other folds
        self.calibrates_out_of_fold = recipe.data.calibration_share > 0 and data.scale.higher_is_better is not None
        self.max_row_count = len(data.train)  # a lower one samples the rows before any is looked up
        self._dev_rows: dict[Hide, Dataset] = {}

    def get_train_rows(self, metadata: ModelMetadata) -> Dataset:
        if not self.views:
            rows = self._augment_rows()
            if self.has_tags:
                rows = map_batches(rows, compute_word_labels, {"word_labels": pa.list_(pa.float32())}, "Tagging")
            self.views = [
                view._replace(rows=look_up_rows(view.rows, metadata, view.memory, view.hide))
                for view in self._split_into_views(rows)
            ]
        return concatenate([view.rows for view in self.views])

    def get_dev_rows(self, metadata: ModelMetadata, hide: Hide = "source") -> Dataset:
        if hide not in self._dev_rows:
            self._dev_rows[hide] = look_up_rows(self.data.dev, metadata, self.data.memory, hide)
        return self._dev_rows[hide]

    def iter_original_rows(self, metadata: ModelMetadata, hide: Hide, share: float) -> Iterator[Dataset]:
        """Yield a `share` of the original training rows, in parts, looked up in the whole memory under `hide`."""
        share *= max(1, len(self.data.train) / self.max_row_count)  # the views hold only a sample
        for view in self.views:
            is_selected = mark_originals(view.rows) & (compute_origin_keys(view.rows) % 1000 < 1000 * share)
            if len(rows := view.rows.select(np.flatnonzero(is_selected))):
                is_reusable = (view.memory, view.hide) == (self.data.memory, hide)
                yield rows if is_reusable else look_up_rows(rows, metadata, self.data.memory, hide)

    def compute_encoder_features(self, rows: Dataset) -> Batch:
        """Return the outputs of `--encoder` for `rows`; no columns without one."""
        if not self.meaning_check:
            return {}
        return self.meaning_check.compute_features(rows.with_format(None, ["src", "mt"])[:])

    def mark_unseen_by_encoder(self, rows: Dataset) -> np.ndarray:
        """Return, for each row, whether `--encoder` was not trained on it. The others must not calibrate."""
        return ~self.meaning_check.mark_seen_rows(rows) if self.meaning_check else np.ones(len(rows), bool)

    @cached_property
    def labelled_rows(self) -> Dataset:
        """The original rows of train and dev."""
        rows = concatenate([self.data.train, self.data.dev])
        return rows.select(np.flatnonzero(mark_originals(rows)))

    @cached_property
    def _fold_by_source(self) -> dict[int, int]:
        return assign_folds(self.data.train, self.recipe.data.seed)

    def get_folds(self, rows: Dataset) -> np.ndarray:
        """Return the fold of each row. An augmented or broken row is in the fold of its parent."""
        return np.array([self._fold_by_source[key] for key in compute_origin_keys(rows).tolist()])

    def _augment_rows(self) -> Dataset:
        rows, options, scale = self.data.train, self.recipe.data, self.data.scale
        if len(rows) > self.max_row_count:
            rows = rows.select(
                np.sort(np.random.default_rng(options.seed).permutation(len(rows))[: self.max_row_count])
            )
        parts = [self.augment.augment_dataset(rows) if self.augment else rows]
        if options.broken and options.breakages and self.recipe.capabilities.judges_mt:
            if scale.worst is None:
                log.info("No broken translations are added. For those, say which way labels run: --higher_is_better.")
            else:
                added_columns = {"word_tags": pa.string(), "method": pa.string()}
                step = Break(options.breakages, options.broken, scale, options.seed)
                parts.append(
                    map_batches(rows.shuffle(options.seed), step, added_columns, "Breaking", with_indices=True)
                )
        return concatenate(parts)

    def _split_into_views(self, rows: Dataset) -> list[MemoryView]:
        memory = self.data.memory
        if not (memory and self.recipe.model.evidence):
            return [MemoryView(rows, memory, "source")]
        rng = np.random.default_rng(self.recipe.data.seed)
        draws = rng.random(len(rows))
        has_documents = memory.has_documents and bool(list_distinct_values(rows, "doc"))
        needs_sparse = not self.recipe.capabilities.scores_unfamiliar_rows and len(memory) > 3 * _SPARSE_MEMORY_SIZE
        hides_document = (draws > 1 - _HIDDEN_DOCUMENT_SHARE) & has_documents
        is_sparse = (draws < _SPARSE_MEMORY_SHARE) & needs_sparse
        sparse_memory = None
        if is_sparse.any():
            sparse_memory = Memory.build(memory.texts.take(rng.choice(len(memory), _SPARSE_MEMORY_SIZE, False)))
        views: list[tuple[np.ndarray, Memory | None, Hide]] = [
            (~hides_document & ~is_sparse, memory, "source"),
            (hides_document, memory, "document"),
            (is_sparse, sparse_memory, "source"),
        ]
        return [
            MemoryView(rows.select(np.flatnonzero(mask)), view_memory, hide)
            for mask, view_memory, hide in views
            if mask.any()
        ]

    def summarise_rows(self) -> dict[str, Any]:
        """Return the statistics of the training rows that the model's metadata records."""
        methods = Counter(
            name for view in self.views if "method" in view.rows.column_names for name in view.rows["method"][:]
        )
        summary = {"augmentation": {name: count for name, count in methods.items() if name not in (None, ORIGINAL)}}
        if not self.data.memory:
            return summary
        scores = np.asarray(self.views[0].rows["fm_score"][:])
        return summary | {"matches": {"mean": scores.mean(), "share_from_0.7": np.mean(scores >= 0.7)}}
