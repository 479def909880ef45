"""Models that are stored as LoRA adapters and heads, over a backbone on the Hub that is pinned by revision."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from safetensors.torch import load_file, save_file

from qe_data.runtime.errors import InputError
from qe_models.artifacts.metadata import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from qe_models.neural.peers import assemble_network
from qe_models.neural.registration import XLMRobertaForQE, XLMRobertaQEConfig

log = logging.getLogger(__name__)

_BACKBONE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_BACKBONE_WEIGHTS = "model.safetensors"
_LORA_A, _LORA_B = ".lora_A.default.weight", ".lora_B.default.weight"


def save_adapter(
    weights: dict[str, torch.Tensor], config: XLMRobertaQEConfig, description: dict[str, Any], directory: Path
) -> None:
    """Write `weights` in fp16. `description` has the `backbone`, its `revision`, and the `lora_scale`."""
    save_file({name: tensor.half() for name, tensor in weights.items()}, directory / ADAPTER_WEIGHTS)
    config.to_json_file(directory / "config.json")
    (directory / ADAPTER_CONFIG).write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def _download_backbone(repository: str, revision: str) -> Path:
    """Return the directory of the backbone. A cached one costs no request, since `revision` is a commit."""
    if Path(repository).is_dir():
        return Path(repository)
    if not try_to_load_from_cache(repository, _BACKBONE_WEIGHTS, revision=revision):
        log.info("Downloading %s, once.", repository)
    try:
        paths = [hf_hub_download(repository, name, revision=revision) for name in (*_BACKBONE_FILES, _BACKBONE_WEIGHTS)]
    except (EntryNotFoundError, HfHubHTTPError, OSError) as error:
        raise InputError(
            f"this model needs {repository}, which is not cached and could not be downloaded; run the command once "
            "with access to huggingface.co, or set HF_HOME to a copy of a cache that has it"
        ) from error
    return Path(paths[-1]).parent


def load_adapter(directory: Path) -> tuple[XLMRobertaForQE, Path]:
    """Return the network in `directory` with its adapters merged into the backbone, and the tokenizer's path."""
    description = json.loads((directory / ADAPTER_CONFIG).read_bytes())
    backbone = _download_backbone(description["backbone"], description["revision"])
    # A checkpoint that was saved with a task's head prefixes the encoder's weights with the architecture's name.
    weights = {
        "encoder." + name.removeprefix("deberta.").removeprefix("roberta."): tensor
        for name, tensor in load_file(backbone / _BACKBONE_WEIGHTS).items()
    }
    adapter = load_file(directory / ADAPTER_WEIGHTS)
    for layer in [name.removesuffix(_LORA_A) for name in adapter if name.endswith(_LORA_A)]:
        down, up = (adapter.pop(layer + suffix).float() for suffix in (_LORA_A, _LORA_B))
        weights[f"{layer}.weight"] = weights[f"{layer}.weight"].float().addmm(up, down, alpha=description["lora_scale"])
    config = XLMRobertaQEConfig.from_pretrained(directory)
    return assemble_network(config, weights | adapter, {"": ""}, directory), backbone
