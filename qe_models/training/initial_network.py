"""The network that training starts from: a pretrained encoder with a new head, or a trained QE model."""

import logging
from dataclasses import replace
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModel

from qe_data.runtime.errors import InputError
from qe_data.runtime.hardware import PRETRAINED_KWARGS
from qe_models.artifacts import locating
from qe_models.artifacts.metadata import ModelMetadata
from qe_models.evaluation.metrics import correlations
from qe_models.neural.encoding import Encode
from qe_models.neural.network import get_max_length, get_network_class, load_network, load_tokenizer
from qe_models.neural.registration import XLMRobertaForQE, XLMRobertaQEConfig
from qe_models.predictors.encoder import EncoderPredictor
from qe_models.predictors.interface import get_capabilities
from qe_models.training.recipe import ModelOptions

log = logging.getLogger(__name__)

_DIRECTION_SAMPLE_SIZE = 200
_DROPOUT_KEYS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")


def create_network(
    options: ModelOptions,
    metadata: ModelMetadata,
    initial: locating.TrainedModel | None,
    train: Dataset,
    keeps_error_heads: bool,
) -> tuple[XLMRobertaForQE, Any, ModelMetadata]:
    """Return the network, its tokenizer, and `metadata` adjusted to it.

    With an `initial` model, its architecture and weights take precedence over `options`. Error heads that get no
    labels would no longer fit the fine-tuned encoder, so they are dropped without `keeps_error_heads`.
    """
    if initial:
        metadata = _inherit_metadata(metadata, initial.metadata, options)
    settings = {
        "head_dropout": options.head_dropout,
        "label_mean": metadata.label.mean if options.standardise_labels else 0.0,
        "label_std": metadata.label.std if options.standardise_labels else 1.0,
        "token_evidence_size": len(metadata.word_features) * metadata.evidence,
        "row_evidence_size": len(metadata.row_features) * metadata.evidence,
        "evidence_dropout": options.evidence_dropout,
        "word_loss": options.word_loss,
        **({} if keeps_error_heads else {"error_loss": 0.0}),
    }
    network, tokenizer = (
        _create_from_trained(initial, options, settings) if initial else _create_from_encoder(options, settings)
    )
    if initial and _is_direction_reversed(initial, options, metadata, train):
        for parameter in network.head[-1].parameters():
            parameter.data.neg_()
    return network, tokenizer, replace(metadata, max_length=min(options.max_length, get_max_length(network)))


def _inherit_metadata(new: ModelMetadata, old: ModelMetadata, options: ModelOptions) -> ModelMetadata:
    if "encoder" not in get_capabilities(old).components:
        raise InputError(f"{options.model_name_or_path} has no encoder to fine-tune; train it anew on all the rows")
    if old.architecture == "dual" and new.layout != "src-mt":
        raise InputError(f"{options.model_name_or_path} reads two segments apart; use --layout src-mt")
    if old.evidence:
        new = new.copy_features_from(old)
    layout = "mt-src" if (new.layout, old.layout) == ("src-mt", "mt-src") else new.layout
    return replace(new, architecture=old.architecture, layout=layout)


def _build_network(
    config: XLMRobertaQEConfig, options: ModelOptions, encoder_weights: dict[str, torch.Tensor]
) -> XLMRobertaForQE:
    encoder_config: Any = config.encoder_config
    encoder_config.name_or_path = ""  # a local path must not be published with the model
    if options.encoder_dropout is not None:
        encoder_config.update({key: options.encoder_dropout for key in _DROPOUT_KEYS if hasattr(encoder_config, key)})
    network = get_network_class(options.model_class)(config)
    network.encoder.load_state_dict({name: encoder_weights[name] for name in network.encoder.state_dict()})
    if config.token_evidence_size:  # evidence starts with no effect on the pretrained encoder
        torch.nn.init.zeros_(network.token_evidence.weight)
    return network


def _create_from_encoder(options: ModelOptions, settings: dict[str, Any]) -> tuple[XLMRobertaForQE, Any]:
    name, revision = str(options.model_name_or_path), options.model_revision
    try:
        encoder = AutoModel.from_pretrained(name, revision=revision, trust_remote_code=False, **PRETRAINED_KWARGS)
    except ValueError as error:
        raise InputError(
            f"{name} is not an encoder ({str(error).splitlines()[0]}); check --model_name_or_path"
        ) from error
    tokenizer = load_tokenizer(name, revision)
    separator = Encode(tokenizer, "src-mt", options.max_length).separator
    if not (separator and hasattr(encoder, "embeddings")):
        raise InputError(f"{name} is a {encoder.config.model_type} model; name an XLM-R or BERT-family encoder")
    config = XLMRobertaQEConfig(
        encoder_config=encoder.config,
        separator_id=separator[0],
        separator_length=len(separator),
        pooling=options.pooling,
        separate=options.architecture == "dual",
        layer_mix=options.layer_mix,
        layer_mix_norm=options.layer_mix_norm,
        head_sizes=options.head_sizes or None,
        **settings,
    )
    return _build_network(config, options, encoder.state_dict()), tokenizer


def _create_from_trained(
    initial: locating.TrainedModel, options: ModelOptions, settings: dict[str, Any]
) -> tuple[XLMRobertaForQE, Any]:
    """Copy the weights of `initial` into a network with `settings`. Weights that it lacks start with no effect."""
    old, tokenizer = load_network(initial)
    config = XLMRobertaQEConfig(**old.config.to_dict() | settings | {"final_activation": None})
    if old.config.error_loss and not config.error_loss:
        log.info("The error heads are dropped. To keep them, train without --tm, on rows with the column `bad`.")
    network = _build_network(config, options, old.encoder.state_dict())
    new = network.state_dict()
    for name, tensor in old.state_dict().items():
        if name == "head.0.weight":  # it may gain or lose the columns for row evidence
            shared = min(tensor.shape[1], new[name].shape[1])
            new[name].zero_()[:, :shared] = tensor[:, :shared]
        elif name in new and not name.startswith("encoder."):
            new[name].copy_(tensor)
    return network, tokenizer


def _is_direction_reversed(
    initial: locating.TrainedModel, options: ModelOptions, metadata: ModelMetadata, train: Dataset
) -> bool:
    """Return whether the scores of `initial` correlate negatively with the labels of `train`.

    COMET and TransQuest checkpoints do not record their direction, so it is measured on a sample.
    """
    higher_is_better = initial.metadata.label.higher_is_better
    if initial.maker != "precedent":
        rows = train.shuffle(0)[:_DIRECTION_SAMPLE_SIZE]
        scores = EncoderPredictor(initial, False, "fp32", None)(rows).scores
        pearson = correlations(scores, rows["label"])["pearson"]
        if abs(pearson) > 3 / len(rows["label"]) ** 0.5:  # three standard errors
            return pearson < 0
        higher_is_better = "hter" not in str(options.model_name_or_path).lower()
    return {higher_is_better, metadata.label.higher_is_better} == {True, False}
