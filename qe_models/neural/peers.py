"""COMET's and TransQuest's checkpoints, as an `XLMRobertaForQE`."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoConfig
from transformers.initialization import no_init_weights

from qe_data.runtime.errors import InputError
from qe_models.artifacts.locating import COMET_SETTINGS, COMET_WEIGHTS, read_settings
from qe_models.neural.registration import XLMRobertaForQE, XLMRobertaQEConfig

Weights = dict[str, torch.Tensor]
# Lightning stores a model's settings in a subclass of dict, which moved between its releases.
_SETTINGS_CLASSES = [
    (dict, f"{module}.AttributeDict")
    for module in ("pytorch_lightning.utilities.parsing", "lightning_fabric.utilities.data")
]


def _load_weights_only(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(list(_SETTINGS_CLASSES)):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path} is damaged or holds more than weights, and was not loaded; get a clean copy"
        ) from error


def assemble_network(
    config: XLMRobertaQEConfig, weights: Weights, prefixes: dict[str, str], directory: Path
) -> XLMRobertaForQE:
    """Build a network from `weights`, whose names are mapped by `prefixes`, without initialising it first."""
    renamed = {
        new + name.removeprefix(old): tensor
        for name, tensor in weights.items()
        for old, new in prefixes.items()
        if name.startswith(old)
    }
    with no_init_weights():
        network = XLMRobertaForQE(config)
    expected = network.state_dict()
    for name, tensor in expected.items():
        if name not in renamed or renamed[name].shape != tensor.shape:
            problem = "has no trained QE head" if name.startswith("head.") else f"lacks {name} in the shape it declares"
            raise InputError(f"{directory} {problem}; give a checkpoint that was trained for quality estimation")
    network.load_state_dict({name: renamed[name].float() for name in expected}, assign=True)
    return network


def load_transquest(directory: Path) -> tuple[XLMRobertaForQE, str | Path]:
    """Return the network in `directory`, and the path of its tokenizer."""
    safe = directory / "model.safetensors"
    weights = load_file(safe) if safe.exists() else _load_weights_only(directory / "pytorch_model.bin")
    config = XLMRobertaQEConfig(encoder_config=AutoConfig.from_pretrained(directory, trust_remote_code=False))
    prefixes = {"roberta.": "encoder.", "classifier.dense.": "head.0.", "classifier.out_proj.": "head.3."}
    return assemble_network(config, weights, prefixes, directory), directory


def load_comet(directory: Path) -> tuple[XLMRobertaForQE, str | Path]:
    hparams = read_settings(directory / COMET_SETTINGS)
    is_unified = hparams["class_identifier"] == "unified_metric"
    paths = (
        [directory / COMET_WEIGHTS]
        if (directory / COMET_WEIGHTS).exists()
        else sorted(directory.glob("checkpoints/*.ckpt"))
    )
    if len(paths) != 1:
        raise InputError(f"{directory} has {len(paths)} checkpoints; name the one to use {COMET_WEIGHTS}")
    weights = _load_weights_only(paths[0])["state_dict"]
    encoder = AutoConfig.from_pretrained(hparams["pretrained_model"], trust_remote_code=False)
    layer = hparams.get("sent_layer" if is_unified else "layer", "mix")
    mix = hparams.get("layer_transformation", "sparsemax" if is_unified else "softmax")
    if layer == "mix":
        scalars = (f"layerwise_attention.scalar_parameters.{index}" for index in range(encoder.num_hidden_layers + 1))
        weights["layerwise_attention.weights"] = torch.cat([weights.get(name, torch.empty(0)) for name in scalars])
    else:
        encoder.num_hidden_layers = layer
    config = XLMRobertaQEConfig(
        encoder_config=encoder,
        pooling="first" if is_unified else "segments",
        separate=not is_unified,
        layer_mix=None if layer != "mix" else "sparsemax" if mix == "sparsemax" else "softmax",
        layer_mix_norm=hparams.get("layer_norm", True),
        head_sizes=hparams["hidden_sizes"],
        head_activation=hparams.get("activations", "Tanh").title(),
        final_activation=(hparams.get("final_activation") or "").title() or None,
    )
    prefixes = {"encoder.model.": "encoder.", "estimator.ff.": "head.", "layerwise_attention.": "layer_mix."}
    return assemble_network(config, weights, prefixes, directory), hparams["pretrained_model"]
