"""Training a meaning model: LoRA adapters and error heads over a frozen, pretrained encoder."""

import random
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from datasets import Dataset
from safetensors.torch import save_file
from transformers import AutoModel, TrainingArguments, set_seed

from qe_data.io.columns import Row
from qe_data.labels.scale import LabelScale
from qe_data.storage.outputs import find_last_checkpoint
from qe_data.text.words import MAX_SCORED_WORDS, find_word_spans
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.neural.adapter import save_adapter
from qe_models.neural.encoding import Encode
from qe_models.neural.fast import deberta, int8, onednn
from qe_models.neural.fast.probe import create_probe_rows
from qe_models.neural.modeling_qe import SPAN_CLASSES
from qe_models.neural.network import load_tokenizer
from qe_models.neural.registration import XLMRobertaForQE, XLMRobertaQEConfig
from qe_models.training.recipe import FitOptions
from qe_models.training.trainer import QETrainer

MAX_LENGTH = 512
_MEANING_CATEGORY = re.compile("accuracy|terminology|non-translation")
_CATEGORY_PATTERNS = {
    "omission": "omission",
    "addition": "addition",
    "untranslated": "untranslated|source language",
    "terminology": "terminology",
}
_STANDARDISATION_ROWS = 96
_LORA_SCALE = 2
_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class MeaningRecipe:
    backbone: str
    revision: str
    layer_count: int  # the layers above these are removed
    adapted_layer_count: int
    rank: int = 16
    learning_rate: float = 4e-4
    head_learning_rate: float = 1e-3
    batch_size: int = 16
    seed: int = 42
    separate: bool = False  # encode each side alone and compare them, for a backbone that was trained that way


def label_words(text: str, spans: Sequence[Sequence[Any]] | None) -> np.ndarray:
    """Return [words, SPAN_CLASSES] from MQM `spans` of (start, end, severity, category). None gives no labels."""
    words = np.array(find_word_spans(text)[:MAX_SCORED_WORDS], int).reshape(-1, 2)
    labels = np.full((len(words), len(SPAN_CLASSES)), np.nan, np.float32)
    if spans is None:
        return labels
    labels[:, :2] = 0
    for start, end, severity, category in spans:
        is_inside = (words[:, 0] < end) & (words[:, 1] > start)
        is_meaning = bool(_MEANING_CATEGORY.search(category))
        labels[is_inside, 0 if is_meaning and severity != "minor" else 1] = 1
        if is_meaning:
            labels[is_inside, 2:] = [bool(re.search(_CATEGORY_PATTERNS[name], category)) for name in SPAN_CLASSES[2:]]
    return labels


def encode_rows(rows: Sequence[Row], encode: Encode) -> Dataset:
    """Encode rows with `src`, `mt` and `bad`, and where known `mqm`, `spans` and `src_spans`."""
    columns = encode({side: [row[side] for row in rows] for side in ("src", "mt")})
    columns["label"] = [np.nan if row.get("mqm") is None else row["mqm"] for row in rows]
    columns["error_label"] = [float(row["bad"]) for row in rows]
    columns["span_labels"] = [
        np.append(label_words(row["src"], row.get("src_spans")), label_words(row["mt"], row.get("spans")))
        for row in rows
    ]
    return Dataset.from_dict(columns).with_format("numpy")


def order_rows(rows: Sequence[Row], lengths: Sequence[int], batch_size: int, seed: int) -> list[int]:
    """Return shuffled row indices, in batches of similar `lengths`.

    Rows with the same `group` stay adjacent: within a batch, their gradients cancel except for what differs in them.
    """
    generator, groups = random.Random(seed), dict[Any, list[int]]()
    for index, row in enumerate(rows):
        groups.setdefault(row.get("group", index), []).append(index)
    shuffled = generator.sample(list(groups.values()), len(groups))
    indices = [
        index
        for chunk in batched(shuffled, _BATCHES_SORTED_TOGETHER * batch_size, strict=False)
        for group in sorted(chunk, key=lambda group: lengths[group[0]])
        for index in group
    ]
    *batches, last_batch = batched(indices, batch_size, strict=False)
    return [index for batch in (*generator.sample(batches, len(batches)), last_batch) for index in batch]


def create_network(recipe: MeaningRecipe, tokenizer: Any, scores: np.ndarray) -> XLMRobertaForQE:
    """Return the frozen backbone with new adapters and heads. `scores` are the training rows' MQM scores."""
    encoder = AutoModel.from_pretrained(
        recipe.backbone, revision=recipe.revision, num_hidden_layers=recipe.layer_count, dtype=torch.float32,
        hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0,
    )  # fmt: skip
    encoder.pooler, encoder.config.name_or_path = None, ""
    separator = Encode(tokenizer, "src-mt", MAX_LENGTH).separator
    config = XLMRobertaQEConfig(
        encoder_config=encoder.config, separator_id=separator[0], separator_length=len(separator), pooling="mean",
        head_sizes=[256], head_dropout=0.0, label_mean=float(np.nanmean(scores)), label_std=float(np.nanstd(scores)),
        error_loss=4.0, separate=recipe.separate, layer_mix="softmax" if recipe.separate else None,
    )  # fmt: skip
    network = XLMRobertaForQE(config)
    network.encoder = encoder
    layers = "|".join(map(str, range(recipe.layer_count - recipe.adapted_layer_count, recipe.layer_count)))
    # DeBERTa's query and key projections stay frozen, so that its projected relative positions are constant.
    targets = rf".*layer\.({layers})\..*(dense|value|value_proj|query|key)"
    peft.inject_adapter_in_model(
        peft.LoraConfig(r=recipe.rank, lora_alpha=_LORA_SCALE * recipe.rank, target_modules=targets), encoder
    )
    with torch.no_grad():
        network.error_heads.spans[-1].bias.fill_(-3)
        network.error_heads.pooled_spans.weight.copy_(torch.tensor([[0.7, 0.0]]))
        network.error_heads.pooled_spans.bias.fill_(-1.5)
        if recipe.separate:
            network.error_heads.token_mismatch.weight[0].fill_(1)
            network.error_heads.row_mismatch.weight.fill_(0.7)
    return network


@torch.no_grad()
def _standardise_head_inputs(network: XLMRobertaForQE, rows: Dataset) -> None:
    heads, tokens, pooled = network.error_heads, [], []

    def record(_: Any, inputs: tuple[torch.Tensor, torch.Tensor]) -> None:
        states, membership = inputs
        tokens.append(states[membership.any(1)])
        pooled.append(heads.pool_states(states, membership))

    with heads.register_forward_pre_hook(record):
        for row in rows.select(range(min(len(rows), _STANDARDISATION_ROWS))):
            network(torch.tensor(row["input_ids"], device=network.device).long()[None])
    for scale, values in ((heads.token_scale, torch.cat(tokens)), (heads.row_scale, torch.cat(pooled))):
        scale.mean, scale.std = values.mean(0), values.std(0).clamp(min=0.02)


@torch.no_grad()
def _accelerate_frozen_layers(network: XLMRobertaForQE, encode: Encode) -> None:
    if deberta.has_disentangled_attention(network.encoder):
        deberta.cache_relative_positions(network.encoder)
    if network.device.type == "cpu" and onednn.has_int8():
        columns = encode(create_probe_rows(ModelMetadata()))
        inputs = encode.collate([{"input_ids": ids} for ids in columns["input_ids"]])
        for name, layer in int8.quantise_linear_layers(
            network.encoder, lambda: network(**inputs), int8.DifferentiableInt8Linear
        ).items():
            network.encoder.set_submodule(name, layer)


def get_adapter_weights(network: XLMRobertaForQE) -> dict[str, torch.Tensor]:
    """Return the weights that are not the backbone's."""
    return {
        name: tensor
        for name, tensor in network.state_dict().items()
        if "lora_" in name or not name.startswith("encoder.")
    }


class _AdapterTrainer(QETrainer):
    """Its checkpoints hold the adapters and heads alone."""

    def _save(self, output_dir: str, state_dict: Any = None) -> None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        save_file(get_adapter_weights(self.model), Path(output_dir, "model.safetensors"))
        self.model.config.save_pretrained(output_dir)

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """The backbone's weights are absent from a checkpoint by design."""


def train_meaning_model(
    recipe: MeaningRecipe, rows: Sequence[Row], checkpoint_directory: Path, previous: XLMRobertaForQE | None = None
) -> XLMRobertaForQE:
    """Train a new network, or continue the `previous` one, for one epoch on `rows`.

    An interrupted run resumes from the last checkpoint in `checkpoint_directory`.
    """
    set_seed(recipe.seed)
    arguments = TrainingArguments(
        str(checkpoint_directory), num_train_epochs=1, per_device_train_batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate, warmup_steps=0.04, max_grad_norm=4.0, adam_beta2=0.98, save_steps=100,
        logging_steps=25, train_sampling_strategy="sequential", remove_unused_columns=False,
        label_names=["labels"], dataloader_pin_memory=False, seed=recipe.seed,
    )  # fmt: skip
    tokenizer = load_tokenizer(recipe.backbone, recipe.revision)
    encode = Encode(tokenizer, "src-mt", MAX_LENGTH, recipe.separate, by_word=True)
    dataset = encode_rows(rows, encode)
    if (network := previous) is None:
        network = create_network(recipe, tokenizer, dataset["label"][:]).to(arguments.device)
        _accelerate_frozen_layers(network, encode)
        _standardise_head_inputs(network, dataset)
    dataset = dataset.select(order_rows(rows, dataset["length"][:], recipe.batch_size, recipe.seed))
    options = FitOptions(head_learning_rate=recipe.head_learning_rate, cuda_graphs=False)
    trainer = _AdapterTrainer(options, network, arguments, encode, train_dataset=dataset)
    trainer.train(resume_from_checkpoint=find_last_checkpoint(checkpoint_directory))
    return network


def save_meaning_model(
    recipe: MeaningRecipe,
    weights: dict[str, torch.Tensor],
    config: XLMRobertaQEConfig,
    rows: Sequence[Row],
    directory: Path,
) -> None:
    """Write the adapter `weights` that `recipe` learnt from `rows` as a model that `qe score` and `--encoder` load."""
    directory.mkdir(parents=True, exist_ok=True)
    description = {"backbone": recipe.backbone, "revision": recipe.revision, "lora_scale": _LORA_SCALE}
    save_adapter(weights, config, description, directory)
    scores = [row["mqm"] for row in rows if row.get("mqm") is not None]
    ModelMetadata(
        max_length=MAX_LENGTH,
        label=LabelScale("mqm", True, float(min(scores)), float(max(scores)), config.label_mean, config.label_std),
        label_origin=["MQM annotation", "synthetic errors"],
        training={"rows": len(rows), "encoder": recipe.backbone, "hub_ids": [recipe.backbone], "augmentation": {}},
        signature={"recipe": asdict(recipe), "seed": recipe.seed},
    ).write(directory)
