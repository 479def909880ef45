"""Training the neural network on prepared rows."""

import errno
import logging
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from safetensors import SafetensorError
from transformers import TrainingArguments, set_seed

from qe_data.io.reading import map_batches
from qe_data.runtime import hardware
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.storage.outputs import find_last_checkpoint
from qe_models.artifacts import locating
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.neural import network
from qe_models.neural.encoding import Encode
from qe_models.neural.fast.unpadded import skip_unread_tokens
from qe_models.neural.registration import XLMRobertaForQE
from qe_models.pipeline.error_labels import BAD
from qe_models.training import initial_network
from qe_models.training.error_heads import ERROR_INPUTS, add_error_inputs
from qe_models.training.preparation import TrainingRows
from qe_models.training.trainer import QETrainer
from qe_models.training.trainer_arguments import build_training_arguments

log = logging.getLogger(__name__)

_ROW_INPUTS = ("input_ids", "length", "label")
_WORD_INPUTS = ("word_ids", "word_evidence", "row_evidence", "word_labels", *ERROR_INPUTS)
_MAX_FAMILIARITY_THRESHOLD = 0.65
_MATMUL_UTILISATION = 0.6  # the share of the peak matrix-multiply rate that training reaches on a CPU


def _encode_rows(rows: Dataset, encode: Encode, name: str) -> Dataset:
    rows = map_batches(rows, encode, encode.adds, f"Encoding {name}", [encode.columns, encode.max_length])
    if truncated_count := sum(rows["input_cut"][:]):
        log.info("Cut %s to %d tokens (--max_length).", format_count(truncated_count, f"{name} row"), encode.max_length)
    columns = _ROW_INPUTS + (_WORD_INPUTS if encode.by_word else ())
    return rows.select_columns([column for column in columns if column in rows.column_names]).with_format("numpy")


def _freeze_embeddings(model: XLMRobertaForQE, embeddings: str) -> None:
    if embeddings != "none":
        (model.get_input_embeddings() if embeddings == "words" else model.encoder.embeddings).requires_grad_(False)


def _fit_evidence_scales(model: XLMRobertaForQE, rows: Dataset) -> None:
    sample = rows.select(np.linspace(0, len(rows) - 1, min(len(rows), 5000), dtype=int)).with_format("numpy")
    for scale, column in ((model.token_scale, "word_evidence"), (model.row_scale, "row_evidence")):
        values = torch.from_numpy(np.concatenate(sample[column][:])).view(-1, len(scale.mean))
        scale.mean, scale.std = values.mean(0), values.std(0, correction=0).clamp(min=0.02)


def _estimate_minutes(model: XLMRobertaForQE, rows: Dataset, args: TrainingArguments) -> float:
    weight_count = sum(weight.numel() for name, weight in model.encoder.named_parameters() if "embeddings" not in name)
    rows_per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    row_count = args.max_steps * rows_per_step if args.max_steps > 0 else args.num_train_epochs * len(rows)
    dtype = torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32
    rate = hardware.measure_matmul_rate(args.device, dtype) * args.world_size * _MATMUL_UTILISATION
    return 6 * weight_count * row_count * np.mean(rows["length"][:]) / rate / 60


def _find_checkpoint(args: TrainingArguments) -> str | None:
    """Return the checkpoint to resume from. `args.output_dir` is named by a hash of the data and the recipe."""
    requested = str(args.resume_from_checkpoint)
    if requested.lower() in ("none", "true"):
        return find_last_checkpoint(Path(str(args.output_dir)))
    if requested.lower() != "false" and not Path(requested, "trainer_state.json").is_file():
        raise InputError(f"{requested} is not a checkpoint; give --resume_from_checkpoint one, or true or false")
    return None if requested.lower() == "false" else requested


def _fit_familiarity_thresholds(rows: Dataset, metadata: ModelMetadata) -> tuple[float, float]:
    """Return the familiarity below which evidence is ignored: with the training memory, and with any other.

    Both are low percentiles over `rows`. The second is stricter, as with another memory low familiarity usually means a
    domain mismatch and not just a rare row.
    """
    sample = rows.shuffle(0).with_format("numpy", ["row_evidence"])[:5000]["row_evidence"]
    percentiles = np.percentile(sample[:, metadata.row_features.index("familiarity")], [0.1, 2])
    same_memory, other_memory = percentiles.clip(max=_MAX_FAMILIARITY_THRESHOLD)
    return float(same_memory), float(other_memory)


def fit(training_rows: TrainingRows, metadata: ModelMetadata, directory: Path) -> ModelMetadata:
    """Train the network, save its best checkpoint in `directory`, and return the updated `metadata`.

    Every process calls this.
    """
    recipe, options = training_rows.recipe, training_rows.recipe.model
    args = build_training_arguments(recipe, training_rows.work_directory)
    initial = locating.find_model(str(options.model_name_or_path), options.model_revision)
    training_rows.initial_model = initial.directory if initial else None
    set_seed(recipe.data.seed)
    model, tokenizer, metadata = initial_network.create_network(
        options if training_rows.has_tags else replace(options, word_loss=0),
        metadata,
        initial,
        training_rows.data.train,
        recipe.can_train_error_heads and BAD in training_rows.data.train.column_names,
    )
    train = training_rows.get_train_rows(metadata)
    dev = training_rows.get_dev_rows(metadata).select(training_rows.data.selection_indices)
    if metadata.evidence and options.evidence_dropout:
        thresholds = _fit_familiarity_thresholds(training_rows.views[0].rows, metadata)
        metadata = replace(metadata, least_familiarity=thresholds)
    if metadata.evidence:
        _fit_evidence_scales(model, train)
    model.encoder.set_attn_implementation(hardware.choose_attention(args.device))
    skip_unread_tokens(model)
    _freeze_embeddings(model, recipe.fit.freeze_embeddings)
    encode = network.create_encode_step(model, tokenizer, metadata)
    if model.config.error_loss:
        train, dev = add_error_inputs(train), add_error_inputs(dev)
    train, dev = _encode_rows(train, encode, "train"), _encode_rows(dev, encode, "dev")
    dev = dev.select(np.argsort(dev["length"][:], kind="stable"))
    trainer = QETrainer(recipe.fit, model, args, encode, train_dataset=train, eval_dataset=dev)
    precision = "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32"
    log.info(
        "Training %s in %s, in %s on the %s: about %.0f min, unless it stops early.",
        options.model_name_or_path, precision, format_count(args.world_size, "process"), args.device.type.upper(),
        max(1, _estimate_minutes(model, train, args)),
    )  # fmt: skip
    if checkpoint := _find_checkpoint(args):
        log.info("Resuming from %s. To start again, pass --resume_from_checkpoint false.", checkpoint)
    start_time = time.perf_counter()
    try:
        trainer.train(resume_from_checkpoint=checkpoint)
        trainer.save_model(str(directory))
    except (SafetensorError, RuntimeError) as error:  # neither safetensors nor torch reports a full disk as an OSError
        if not isinstance(error, SafetensorError) and shutil.disk_usage(directory).free > 2**20:
            raise
        raise OSError(errno.ENOSPC, str(error)) from error
    if args.should_save:
        tokenizer.save_pretrained(directory)
    state = trainer.state
    evaluations = [entry for entry in state.log_history if "eval_pearson" in entry]
    training = {
        "encoder": options.model_name_or_path,
        "error_heads": bool(model.config.error_loss),
        "precision": precision,
        "processes": args.world_size,
        "steps": state.global_step,
        "best_step": state.best_global_step,
        "fit_seconds": round(time.perf_counter() - start_time),
        "dev_curve": [
            {name: entry[f"eval_{name}"] for name in ("n", "pearson")} | {"epoch": entry["epoch"]}
            for entry in evaluations
        ],
    }
    return replace(metadata, training=metadata.training | training)
