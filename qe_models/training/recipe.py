"""The options of a training run."""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

lazy from transformers import HfArgumentParser, TrainingArguments

from qe_data.augmentation.corruptions import BREAKAGES
from qe_data.augmentation.settings import AugmentOptions
from qe_data.io.columns import ReadOptions
from qe_data.runtime import options
from qe_data.runtime.errors import InputError, build_unknown_name_error
from qe_data.runtime.options import option
from qe_data.storage.overwrite import OverwriteOptions
from qe_models.artifacts.layouts import LAYOUTS, has_encoder, reads_match, reads_mt
lazy from qe_models.predictors.interface import Capabilities, select_capabilities

Precision = Literal["auto", "fp32", "bf16", "fp16"]
_MAX_ROWS_WITH_STARTER = 8000  # with more, the starter adds little accuracy, and its trees slow scoring down


@dataclass(frozen=True)
class DataOptions(OverwriteOptions):
    """What to train on."""

    output_dir: Path = option(None, "The directory that the model is saved to.", required=True)
    train: list[str] = option(
        [], "Labelled files. en-de=FILE names a file's language pair.", required=True, several=True, reads=True
    )
    dev: list[str] = option(
        [], "Labelled files that choose the checkpoint. Unset, a part of train.", several=True, reads=True
    )
    test: list[str] = option([], "Files to report on at the end.", several=True, reads=True)
    test_labels: str | None = option(None, "Labels for --test, where they are in a file of their own.", reads=True)
    tm: list[str] = option(
        [], "A translation memory, as a file or an index directory. Of several, the first ranks highest.", reads=True
    )
    save_memory: bool = option(
        True, "Keep the memory and the labelled rows in the model directory. Without them, scoring needs --tm."
    )
    allow_unfamiliar: bool = option(False, "Train even if the memory cannot judge most of the rows.")
    label_kind: str | None = option(None, "ter, hter, da, mqm or a name of your own. Unset, the column's name tells.")
    higher_is_better: bool | None = option(None, "The direction of a custom label.")
    train_share: float = option(1.0, "Train on this share of the rows, drawn at random.", least=0, most=1)
    broken: float = option(0.1, "Add this share of rows with translations broken on purpose.", least=0, most=1)
    breakages: list[str] = option(
        ["copied", "unrelated", "unrelated", "unrelated", "cut", "repeated"],
        "The ways to break them. Naming one twice makes it more common.",
        choices=BREAKAGES,
        several=True,
    )
    calibration_share: float = option(
        0.5,
        "The share of a dev set of 400 rows or more that is kept from the choice of checkpoint, for --accept. "
        "0 also switches off calibrating on out-of-fold scores.",
        least=0,
        most=0.9,
    )
    seed: int = option(42, "Seeds splits, augmentation, initial weights and the order of batches.", least=0)


@dataclass(frozen=True)
class ModelOptions:
    """What kind of model to train."""

    architecture: Literal["cross", "dual", "trees", "linear"] = option(
        "cross",
        "cross reads all segments at once; dual is COMET's estimator; trees has memory evidence alone; "
        "linear regresses on the match score.",
    )
    model_name_or_path: str | None = option(
        None, "The encoder, or a trained QE model to fine-tune: a directory or Hub id.", reads=True
    )
    model_revision: str | None = option(None, "Its revision on the Hub.")
    model_class: str | None = option(None, "A subclass of XLMRobertaForQE, as package.module:Class.")
    layout: str | None = option(
        None, "The encoder's input. Unset, src-mt, or src-mt-fmtgt with --tm and no evidence.", choices=LAYOUTS
    )
    evidence: bool | None = option(None, "Give the model memory evidence. Unset, whenever there is a memory.")
    evidence_dropout: float = option(
        0.25,
        "The share of rows that the encoder trains on without evidence, for where a memory is no use.",
        least=0,
        most=1,
    )
    retriever: str | None = option(None, "tfidf, sent2vec, a sentence-transformers model, or package.module:Class.")
    min_score: float | None = option(None, "Ignore matches that score below this.", least=-1, most=1)
    max_length: int = option(256, "Tokens in a row; for dual, in a segment.", least=16)
    long_rows: Literal["windows", "truncate"] = option(
        "windows", "How the encoder scores a row of over max_length tokens: whole, in windows, or only its start."
    )
    pooling: Literal["first", "mean", "segments"] = option(
        "first", "Score from the first token, the mean of all, or the first two segments' means compared."
    )
    layer_mix: Literal["softmax", "sparsemax"] | None = option(None, "Mix all layers with learned weights.")
    layer_mix_norm: bool = option(False, "Normalise each layer before mixing.")
    head_sizes: list[int] = option([], "The head's hidden layers. Unset, one as wide as the encoder.", several=True)
    head_dropout: float = option(0.0, "Dropout in the head and the layer mix.", least=0, most=1)
    encoder_dropout: float | None = option(0.0, "Dropout in the encoder; null keeps its own.", least=0, most=1)
    standardise_labels: bool = option(True, "Train on labels of mean 0 and variance 1. Scores keep the labels' scale.")
    word_loss: float = option(1.0, "The weight of the word-level loss, where rows have tags or a ref.", least=0)
    from_starter: bool = option(False, "Build the trees on the starter's, if there are under 8,000 rows.")
    past_edits: bool = option(True, "With evidence and post-edits, also learn what editors change, and into what.")
    encoder: str | None = option(
        None, "A meaning model whose outputs the trees also read: base, small, or one of your own.", reads=True
    )
    trees_weight: float | None = option(
        None, "With evidence, the trees' share of the score. Unset, dev chooses.", least=0, most=1
    )


@dataclass(frozen=True)
class FitOptions:
    """How to train an encoder. Every field of transformers' TrainingArguments is accepted too."""

    precision: Precision = option("auto", "Mixed precision; auto takes bf16 or fp16 where the hardware has it.")
    total_batch_size: int | None = option(None, "Rows in a step, kept on any number of devices.", least=1)
    freeze_embeddings: Literal["none", "words", "all"] = option("words", "The embeddings that are not trained.")
    head_learning_rate: float | None = option(
        None, "For all but the encoder. Unset, learning_rate; with evidence, five times that.", least=0
    )
    layerwise_decay: float = option(1.0, "Each layer learns at this times the rate of the one above.", least=0, most=1)
    frozen_epochs: float = option(0.0, "Train only the head for this many epochs first.", least=0)
    cuda_graphs: bool | None = option(
        None, "Replay each step as a CUDA graph. Unset, on one GPU with a BERT or XLM-R encoder and no --model_class."
    )
    early_stopping_patience: int = option(3, "Stop after this many evaluations without gain; 0 never does.", least=0)


@dataclass(frozen=True)
class HubOptions:
    """Publishing. The token comes from `hf auth login` or HF_TOKEN."""

    push_to_hub: bool = option(False, "Publish the model once it is saved.")
    hub_model_id: str | None = option(None, "Its id on the Hub, as owner/name.")
    hub_private_repo: bool = option(True, "Keep it private.")
    hub_include_memory: bool = option(False, "Upload the translation memory too, with all its text.")


@dataclass(frozen=True)
class Recipe:
    data: DataOptions
    reading: ReadOptions = field(default_factory=ReadOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    fit: FitOptions = field(default_factory=FitOptions)
    augment: AugmentOptions = field(default_factory=AugmentOptions)
    hub: HubOptions = field(default_factory=HubOptions)
    trainer: dict[str, Any] = field(default_factory=dict)  # for `TrainingArguments`

    @classmethod
    def get_option_groups(cls) -> dict[str, Any]:
        """Return the dataclass of each group of options, by field name."""
        return {group.name: group.type for group in fields(cls) if group.name != "trainer"}

    @classmethod
    def list_option_names(cls) -> list[str]:
        return [name for group in cls.get_option_groups().values() for name in options.list_option_names(group)]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Recipe:
        """Build a recipe from the flat keys of `values`, and resolve the options that they leave unset."""
        trainer = {key: value for key, value in values.items() if key not in cls.list_option_names()}
        if "hub_token" in trainer:
            raise InputError("a recipe is stored with its model, so it takes no hub_token; set HF_TOKEN instead")
        if trainer:
            trainer = _parse_trainer_options(trainer, cls.list_option_names())
        recipe = cls(
            **{name: options.build_options(group, values) for name, group in cls.get_option_groups().items()},
            trainer=trainer,
        )
        if (
            recipe.hub.push_to_hub
            and recipe.hub.hub_include_memory
            and not (recipe.data.tm and recipe.data.save_memory)
        ):
            raise InputError("--hub_include_memory needs --tm and --save_memory true")
        recipe = replace(recipe, model=_resolve_model_options(recipe.model, bool(recipe.data.tm)))
        if recipe.model.encoder and "trees" not in recipe.capabilities.components:
            raise InputError(
                "--encoder is an input of the trees, and this recipe fits none; use `instant` with --tm, "
                "or fine-tune the encoder itself with --model_name_or_path"
            )
        return recipe

    def to_dict(self) -> dict[str, Any]:
        flat = {key: value for name in self.get_option_groups() for key, value in asdict(getattr(self, name)).items()}
        return {key: str(value) if isinstance(value, Path) else value for key, value in (flat | self.trainer).items()}

    def builds_on_starter(self, row_count: int) -> bool:
        """Return whether the trees continue from the starter's, given `row_count` training rows."""
        model = self.model
        return bool(model.from_starter and model.evidence and model.word_loss and row_count < _MAX_ROWS_WITH_STARTER)

    @property
    def initial_trees_weight(self) -> float:
        """The trees' share of the score before dev tunes it: 0 for a model without trees."""
        if self.model.architecture == "trees" or self.model.trees_weight is None:
            return float(bool(self.model.evidence))
        return self.model.trees_weight if self.model.evidence else 0.0

    @property
    def can_train_error_heads(self) -> bool:
        """Whether the network reads only the source and the MT, as error heads do."""
        return self.model.architecture == "cross" and self.model.layout == "src-mt" and not self.model.evidence

    @property
    def capabilities(self) -> Capabilities:
        return select_capabilities(self.model.architecture, str(self.model.layout), self.initial_trees_weight)


def _parse_trainer_options(values: Mapping[str, Any], recipe_keys: Sequence[str]) -> dict[str, Any]:
    """Validate and convert `values` for `TrainingArguments`. A misspelt key is also compared with `recipe_keys`."""
    trainer_keys = [argument.name for argument in fields(TrainingArguments)]
    flags = []
    for key, value in values.items():
        if key not in trainer_keys:
            raise build_unknown_name_error("option", key, [*recipe_keys, *trainer_keys])
        if isinstance(value, str | list):
            flags += [f"--{key}", *map(str, [value] if isinstance(value, str) else value)]
    try:
        parsed = vars(HfArgumentParser(TrainingArguments, exit_on_error=False).parse_args(flags))
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from error
    for key in values.keys() & {"lr_scheduler_kwargs", "accelerator_config", "fsdp_config"}:
        if str(parsed[key]).startswith("{"):
            try:
                parsed[key] = json.loads(parsed[key])
            except json.JSONDecodeError as error:
                raise InputError(f"--{key} is not valid JSON: {error}") from error
    return {key: parsed[key] if isinstance(value, str | list) else value for key, value in values.items()}


def _resolve_model_options(model: ModelOptions, has_memory: bool) -> ModelOptions:
    is_neural = has_encoder(model.architecture)
    evidence, layout = model.evidence, model.layout
    if evidence is None:
        evidence = has_memory and model.architecture != "linear" and reads_mt(layout or "src-mt")
    if layout is None:
        layout = "src-mt-fmtgt" if has_memory and not evidence and model.architecture == "cross" else "src-mt"
    if not has_memory and (evidence or reads_match(layout) or not is_neural):
        needs = f"--layout {layout}" if reads_match(layout) else "--evidence" if evidence else "this recipe"
        raise InputError(f"{needs} needs a translation memory; give one with --tm")
    if evidence and not reads_mt(layout):
        raise InputError(f"evidence is computed from the MT, which --layout {layout} leaves out; use --evidence false")
    if not is_neural and evidence != (model.architecture == "trees"):
        raise InputError(
            f"--architecture {model.architecture} cannot have --evidence {str(evidence).lower()}; unset it"
        )
    if model.architecture == "dual" and (layout != "src-mt" or model.pooling != "segments"):
        raise InputError("--architecture dual compares two segments; use --layout src-mt and --pooling segments")
    if is_neural and not model.model_name_or_path:
        raise InputError("the recipe names no encoder; give --model_name_or_path")
    return replace(model, evidence=evidence, layout=layout)
