"""Finding a model in a directory or on the Hub, and identifying the tool that wrote it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
lazy from huggingface_hub import snapshot_download
lazy from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

from qe_data.runtime.errors import InputError
from qe_data.runtime.hub_names import check_model_name
from qe_data.storage.checksums import DamagedFileError, list_files
from qe_models.artifacts.metadata import (
    EDITS,
    MEMORY,
    METADATA,
    MODEL_FILES,
    OWN_FILES,
    REMEDY,
    ROW_TREES,
    SEEN_ROWS,
    SHARED_SCORES,
    ModelMetadata,
)
from qe_models.artifacts.verification import verify_model_files

STARTER, STARTER_DIRECTORY = "starter", Path(__file__).with_name("starter")
SHIPPED_MODELS = {name: Path(__file__).with_name(name) for name in (STARTER, "base", "small")}
COMET_SETTINGS, COMET_WEIGHTS = "hparams.yaml", "checkpoints/model.ckpt"
_CONFIG_FILES = (METADATA, COMET_SETTINGS, "config.json", "model_args.json")
_TOKENIZER_PATTERNS = ("tokenizer*.json", "special_tokens_map.json", "*.model")


@dataclass
class TrainedModel:
    directory: Path
    maker: Literal["precedent", "comet", "transquest"]
    metadata: ModelMetadata


def _download_files(name: str | Path, revision: str | None, patterns: Sequence[str]) -> Path:
    check_model_name(name)
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(snapshot_download(str(name), revision=revision, allow_patterns=list(patterns)))
    except HFValidationError as error:
        raise InputError(f"{name}: no such model folder; check the path") from error
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise InputError(
                f"{name} is gated; accept its licence on its page on the Hub, and then run `hf auth login`"
            ) from error
        raise InputError(
            f"{name}: no such folder, and the Hub did not give it ({str(error).splitlines()[0]}); "
            "check the name and, for a private model, `hf auth login`"
        ) from error


def list_model_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that belong to a model, as opposed to the user's own."""
    names = (*_CONFIG_FILES, *OWN_FILES, "checkpoints", "pytorch_model.bin")
    return [path for name in names if (directory / name).exists() for path in list_files(directory / name)]


def get_record_directory(model: str | Path) -> Path | None:
    """Return the directory of `model` if it is the user's own, and not a shipped model or a Hub id."""
    directory = Path(model)
    return directory if (directory / METADATA).is_file() and not is_shipped(directory) else None


def read_settings(path: Path) -> dict[str, Any]:
    """Return the mapping in the JSON or YAML file `path`; an empty one if it does not exist."""
    load = yaml.safe_load if path.suffix == ".yaml" else json.loads
    try:
        return dict(load(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is damaged; restore it from a copy") from error


def _build_comet_metadata(hparams: dict[str, Any], name: str | Path) -> ModelMetadata:
    kind = hparams.get("class_identifier")
    is_pooled = kind == "unified_metric" or hparams.get("pool", "avg") == "avg"
    if hparams.get("encoder_model", "XLM-RoBERTa") != "XLM-RoBERTa" or not is_pooled:
        raise InputError(f"{name}: only COMET models on XLM-RoBERTa base or large, with average pooling, can be loaded")
    if kind == "referenceless_regression_metric":
        return ModelMetadata("dual", "src-mt", 510)
    if (
        kind == "unified_metric"
        and "src" in hparams.get("input_segments", ["src"])
        and not hparams.get("word_level_training")
    ):
        return ModelMetadata("cross", "mt-src", 512)
    raise InputError(f"{name} is a COMET {kind} that needs references or error spans; use one like CometKiwi")


def is_shipped(directory: Path) -> bool:
    return directory.resolve() in map(Path.resolve, SHIPPED_MODELS.values())


def resolve_model_name(name: str | Path) -> str | Path:
    """Return the directory of the shipped model `name`, unless the user has a model of that name. Else `name`."""
    if name in SHIPPED_MODELS and not any(Path(name, file_name).is_file() for file_name in _CONFIG_FILES):
        return SHIPPED_MODELS[str(name)]
    return name


def find_model(name: str | Path, revision: str | None = None, with_memory: bool = False) -> TrainedModel | None:
    """Return the verified model `name`, downloaded if necessary, or None for an encoder with no QE head."""
    name = resolve_model_name(name)
    if str(name).endswith(".ckpt") and Path(name).is_file():
        name = Path(name).resolve().parents[1]
    directory = _download_files(name, revision, _CONFIG_FILES)
    revision = None if Path(name).is_dir() else directory.name  # the rest must come from the same commit
    if (directory / METADATA).is_file():
        ModelMetadata.read(directory)  # a newer format is refused before its weights are fetched
        _download_files(
            name, revision, [*MODEL_FILES, *SHARED_SCORES, *([f"{MEMORY}/*"] if with_memory else []), f"{EDITS}/*"]
        )
        verify_model_files(directory)
        return TrainedModel(directory, "precedent", ModelMetadata.read(directory))
    if (directory / ROW_TREES).is_file() or (directory / SEEN_ROWS).is_file():
        raise DamagedFileError(directory, f"{METADATA} is missing", REMEDY)
    if hparams := read_settings(directory / COMET_SETTINGS):
        metadata = _build_comet_metadata(hparams, name)
        _download_files(name, revision, [COMET_WEIGHTS])
        return TrainedModel(directory, "comet", metadata)
    config = read_settings(directory / "config.json")
    is_regressor = len(config.get("id2label", ())) == 1 or config.get("num_labels") == 1
    if is_regressor and config.get("architectures") == ["XLMRobertaForSequenceClassification"]:
        if not (
            _download_files(name, revision, [*_TOKENIZER_PATTERNS, "model.safetensors"]) / "model.safetensors"
        ).exists():
            _download_files(name, revision, ["pytorch_model.bin"])
        length = read_settings(directory / "model_args.json").get("max_seq_length", 128)  # TransQuest's own default
        return TrainedModel(directory, "transquest", ModelMetadata("cross", "src-mt", length))
    return None


def locate_model(name: str | Path, revision: str | None = None, with_memory: bool = False) -> TrainedModel:
    """Return the model `name`, or raise `InputError` if it does not exist or has no trained QE head."""
    if name not in SHIPPED_MODELS and not Path(name).exists() and "/" not in str(name):
        shipped = ", ".join(SHIPPED_MODELS)
        raise InputError(f"{name}: no such model folder; check the path, or give {shipped}, or a Hub id as owner/name")
    if model := find_model(name, revision, with_memory):
        return model
    raise InputError(f"{name} has no trained QE head; train one with `qe train --model_name_or_path {name}`")
