"""Translating a sample of a memory, with a model that has not seen the sample's own translations."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
lazy import transformers

from qe_data.labels.label_options import TranslateOptions
from qe_data.labels.splits import compute_origin_keys
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.text.words import split_words
lazy from qe_data.io.reading import map_batches
lazy from qe_data.runtime.generation import MAX_TOKENS, TextGenerator
lazy from qe_data.runtime.hardware import PRETRAINED_KWARGS, choose_attention, choose_device, resolve_precision
lazy from qe_data.storage.outputs import find_last_checkpoint, write_directory_atomically

log = logging.getLogger(__name__)

_SINGLE_SPLIT_FOLDS = 4  # the paper's 75/25


def filter_by_length(rows: Dataset, columns: tuple[str, ...], min_tokens: int, max_tokens: int | None) -> Dataset:
    """Return the `rows` whose `columns` all have from `min_tokens` to `max_tokens` tokens."""
    if not (min_tokens or max_tokens):
        return rows
    is_within_limits = [
        all(min_tokens <= len(split_words(row[side])) <= (max_tokens or np.inf) for side in columns)
        for row in rows.select_columns(list(columns))
    ]
    if not any(is_within_limits):
        raise InputError("no row is within --min_tokens and --max_tokens; widen them")
    log.info("Left out %s for being too short or too long.", format_count(len(rows) - sum(is_within_limits), "row"))
    return rows.select(np.flatnonzero(is_within_limits))


@dataclass
class TranslationSample:
    """The `chosen` entries of `memory` to translate. Folds are by source key, so equal sources share one."""

    memory: Dataset
    folds: np.ndarray
    chosen: np.ndarray

    @classmethod
    def draw(cls, memory: Dataset, options: TranslateOptions, seed: int) -> TranslationSample:
        keys = compute_origin_keys(memory)
        folds = (keys % (_SINGLE_SPLIT_FOLDS if options.single_split else options.jackknife or 1)).astype(int)
        usable = np.flatnonzero(
            [bool(src.strip() and tgt.strip()) for src, tgt in zip(memory["src"][:], memory["tgt"][:], strict=True)]
        )
        usable = usable[folds[usable] == 0] if options.single_split else usable
        distinct = usable[np.unique(keys[usable], return_index=True)[1]]
        if not len(distinct):
            raise InputError("the memory has no entry to translate; give a larger one")
        return cls(memory, folds, np.sort(np.random.default_rng(seed).permutation(distinct)[: options.sample or None]))

    @property
    def sources(self) -> list[str]:
        return self.memory.select(self.chosen)["src"][:]

    def attach_mt(self, mt: list[str]) -> Dataset:
        rows = self.memory.select(self.chosen).rename_column("tgt", "ref")
        return rows.remove_columns(
            [name for name in ("mt", "src_codes", "mt_codes") if name in rows.column_names]
        ).add_column("mt", mt)

    def translate(self, options: TranslateOptions, seed: int, work_directory: Path) -> list[str]:
        sources, mt = np.array(self.sources, object), np.empty(len(self.chosen), object)
        for fold in np.unique(self.folds[self.chosen]):
            model: Any = options.translator
            if options.jackknife or options.single_split:
                model = _fine_tune(
                    self.memory.select(np.flatnonzero(self.folds != fold)),
                    options,
                    seed,
                    work_directory / f"fold-{fold}",
                )
            held_out = self.folds[self.chosen] == fold
            mt[held_out] = TextGenerator(model, options.prefix, work_directory)(sources[held_out].tolist())
        return mt.tolist()


def _fine_tune(pairs: Dataset, options: TranslateOptions, seed: int, directory: Path) -> Path:
    """Train a translation model on `pairs` in `directory`, resuming an interrupted run, and return its path."""
    model_directory = directory / "model"
    if model_directory.exists():
        return model_directory
    if not len(pairs):
        raise InputError("the other folds are empty; give a larger memory")
    log.info("Training the translation model for %s on %d pairs.", directory.name, len(pairs))
    transformers.set_seed(seed)
    name, auto = str(options.translator), transformers.AutoModelForSeq2SeqLM
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    model = (
        auto.from_config(transformers.AutoConfig.from_pretrained(name))
        if options.from_scratch
        else auto.from_pretrained(name, **PRETRAINED_KWARGS)
    )

    def encode(batch: dict[str, list[str]]) -> dict[str, Any]:
        sources = [options.prefix + src for src in batch["src"]]
        encoded = tokenizer(sources, text_target=batch["tgt"], truncation=True, max_length=MAX_TOKENS)
        return {"input_ids": encoded.input_ids, "labels": encoded.labels}

    ids = pa.list_(pa.int32())
    pairs = map_batches(
        pairs.select_columns(["src", "tgt"]), encode, {"input_ids": ids, "labels": ids}, "Encoding", [name, options]
    )
    device = choose_device()
    settings = {
        "learning_rate": 5e-4 if options.from_scratch else 2e-4,
        "num_train_epochs": 1,
        "per_device_train_batch_size": 16,
        "warmup_steps": 0.05,
        "train_sampling_strategy": "group_by_length",
        "bf16": resolve_precision("auto", device) == "bf16",
        "use_cpu": device.type == "cpu",
        "save_total_limit": 2,
        "logging_strategy": "no",
        "disable_tqdm": False,
    }
    try:
        arguments = transformers.TrainingArguments(str(directory), seed=seed, **settings | options.translator_training)
    except (TypeError, ValueError) as error:
        raise InputError(f"--translator_training: {error}") from error
    model.set_attn_implementation(choose_attention(device))
    collate = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Trainer(model, arguments, collate, pairs.remove_columns(["src", "tgt"]))
    trainer.train(resume_from_checkpoint=find_last_checkpoint(directory))
    with write_directory_atomically(model_directory, "config.json", replaces=()) as new:
        model.save_pretrained(new)
        tokenizer.save_pretrained(new)
    return model_directory
