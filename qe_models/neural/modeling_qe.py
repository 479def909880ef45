"""`XLMRobertaForQE` and its config.

This file is copied into each model folder for `trust_remote_code`, so it imports nothing of Precedent's.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

# What the span head predicts for each token. `major` is a major error of meaning and `minor` any other error. The
# categories are conditional on an error; a token with none of them is a mistranslation.
SPAN_CLASSES = ("major", "minor", "omission", "addition", "untranslated", "terminology")
_ERROR_HEAD_SIZE = 256
_SPAN_LOSS_WEIGHTS = (3.0, 1.5, 0.1, 0.1, 0.1, 0.1)  # by class, relative to the row's binary cross-entropy


class XLMRobertaQEConfig(PreTrainedConfig):
    """An encoder's own config, and how its states become a score.

    Attributes:
        separator_id, separator_length: The token between two segments, and how often it stands there.
        pooling: The `first` token, the `mean` of all, or `segments`: the means of the first two, compared.
        separate: Encode each segment as if it stood alone, as COMET's estimator does.
        layer_mix: `softmax` or `sparsemax` to mix all layers with learned weights; None takes the last.
        label_mean, label_std: The head works on standardised labels; scores are on the labels' own scale.
        token_evidence_size, row_evidence_size: The width of the memory evidence, if the model takes any.
        evidence_dropout: The share of training rows that get no evidence, so that the model can do without.
        word_loss: The weight of the word-level loss. At 0 there is no token head.
        error_loss: The weight of the losses on major errors and error spans. At 0 there are no error heads.
    """

    model_type = "xlm-roberta-qe"
    sub_configs: ClassVar[dict[str, Any]] = {"encoder_config": AutoConfig}
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["word_logits", "error_logits", "span_logits"]

    encoder_config: dict | PreTrainedConfig | None = None
    separator_id: int = 2
    separator_length: int = 2
    pooling: str = "first"
    separate: bool = False
    layer_mix: str | None = None
    layer_mix_norm: bool = False
    head_sizes: list[int] | None = None
    head_activation: str = "Tanh"
    head_dropout: float = 0.1
    final_activation: str | None = None
    label_mean: float = 0.0
    label_std: float = 1.0
    token_evidence_size: int = 0
    row_evidence_size: int = 0
    evidence_dropout: float = 0.0
    word_loss: float = 0.0
    error_loss: float = 0.0
    initializer_range: float = 0.02

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.encoder_config, PreTrainedConfig):
            self.encoder_config = AutoConfig.for_model(**{"model_type": "xlm-roberta", **(self.encoder_config or {})})
        super().__post_init__(**kwargs)


@dataclass
class QEOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # [rows], on the labels' scale
    word_logits: Tensor | None = None  # [rows, tokens], that the token is BAD
    error_logits: Tensor | None = None  # [rows], that the translation has a major error of meaning
    span_logits: Tensor | None = None  # [rows, tokens, SPAN_CLASSES]


def _compute_sparsemax(logits: Tensor) -> Tensor:
    """Return the point nearest to `logits` on the simplex (Martins and Astudillo, 2016)."""
    counts = torch.arange(1, len(logits) + 1, device=logits.device)
    return (logits - ((logits.sort(descending=True).values.cumsum(0) - 1) / counts).max()).clamp(min=0)


class LayerMix(nn.Module):
    """A learned, weighted sum of all layers."""

    def __init__(self, layers: int, config: XLMRobertaQEConfig) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(layers))
        self.gamma = nn.Parameter(torch.ones(1))
        self.sparse, self.norm, self.dropout = (
            config.layer_mix == "sparsemax",
            config.layer_mix_norm,
            config.head_dropout,
        )

    def forward(self, layers: tuple[Tensor, ...], is_same_sentence: Tensor) -> Tensor:
        """`is_same_sentence` is [rows, tokens, tokens]: the tokens that are normalised as one sentence."""
        logits: Tensor = self.weights
        if self.training:
            logits = logits.masked_fill(torch.rand_like(logits) < self.dropout, -1e4)
        share = is_same_sentence / is_same_sentence.sum(-1, keepdim=True).clamp(min=1)
        mixed = torch.zeros_like(layers[0], dtype=torch.float32)
        for weight, layer in zip(_compute_sparsemax(logits) if self.sparse else logits.softmax(0), layers, strict=True):
            states = layer.float()
            if self.norm:
                states = states - share @ states.mean(-1, keepdim=True)
                states = states / (share @ states.square().mean(-1, keepdim=True) + 1e-12).sqrt()
            mixed = mixed + weight * states
        return self.gamma * mixed


class Standardise(nn.Module):
    """Evidence on one scale, by the training rows' means and deviations. NaN, for no evidence, becomes 0."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))

    def forward(self, evidence: Tensor) -> Tensor:
        return ((evidence - self.mean) / self.std).nan_to_num().clamp(-5, 5)


def _compute_masked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean binary cross-entropy of each class (the last dimension), over the labels that are not NaN."""
    is_labelled = ~labels.isnan().flatten(0, -2)
    losses = nn.functional.binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
    return (losses.flatten(0, -2) * is_labelled).sum(0) / is_labelled.sum(0).clamp(min=1)


class ErrorHeads(nn.Module):
    """Heads for error spans on both sides, and for a major error of meaning in the row.

    The row's logit includes the log-sum-exp of its tokens' logits, so one wrong word counts in a long row too.
    Segments that were encoded `separate`ly have not attended to each other, so the heads then compare them.
    """

    def __init__(self, width: int, separate: bool) -> None:
        super().__init__()
        self.separate = separate
        if separate:
            self.token_mismatch = nn.Linear(1, len(SPAN_CLASSES), bias=False)
            self.row_mismatch = nn.Linear(1, 1, bias=False)
        self.token_scale, self.row_scale = Standardise(width), Standardise(3 * width)
        self.spans = nn.Sequential(
            nn.Linear(width, _ERROR_HEAD_SIZE), nn.GELU(), nn.Linear(_ERROR_HEAD_SIZE, len(SPAN_CLASSES))
        )
        self.row = nn.Linear(3 * width, 1)
        self.pooled_spans = nn.Linear(2, 1)

    @staticmethod
    def pool_states(states: Tensor, membership: Tensor) -> Tensor:
        """Concatenate the first token's state and both segments' means. `membership` is [rows, 2, tokens]."""
        means = membership / membership.sum(-1, keepdim=True).clamp(min=1) @ states
        return torch.cat([states[:, 0], means.flatten(1)], -1)

    def _compare_segments(self, states: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
        """Return terms for the tokens' and the row's logits, from the cosines of each with the other segment."""
        tokens = nn.functional.normalize(states, dim=-1)
        is_across = membership[:, 0, :, None] & membership[:, 1, None, :]
        best_cosines = (tokens @ tokens.mT).masked_fill(~(is_across | is_across.mT), -1).amax(-1, keepdim=True)
        row_cosines = nn.functional.cosine_similarity(*(membership.to(states.dtype) @ states).unbind(1))[:, None]
        return self.token_mismatch(5 * (0.55 - best_cosines)), self.row_mismatch(5 * (0.75 - row_cosines))

    def forward(self, states: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
        scaled_states = self.token_scale(states)
        token_term, row_term = self._compare_segments(scaled_states, membership) if self.separate else (0, 0)
        span_logits = self.spans(scaled_states) + token_term
        pooled_spans = span_logits[..., :2].masked_fill(~membership.any(1)[..., None], -1e4).logsumexp(1)
        features = self.row_scale(self.pool_states(states, membership)) / states.shape[-1] ** 0.25
        return (self.row(features) + self.pooled_spans(pooled_spans) + row_term)[:, 0], span_logits


class XLMRobertaForQE(PreTrainedModel):
    """An XLM-R or BERT-family encoder with a regression head, trained with mean squared error."""

    config_class = XLMRobertaQEConfig
    base_model_prefix = "qe"
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def __init__(self, config: XLMRobertaQEConfig) -> None:
        super().__init__(config)
        self.encoder = AutoModel.from_config(config.encoder_config)
        self.encoder.pooler = None
        width = self.encoder.config.hidden_size
        if config.layer_mix:
            self.layer_mix = LayerMix(self.encoder.config.num_hidden_layers + 1, config)
        if config.token_evidence_size:
            self.token_scale = Standardise(config.token_evidence_size)
            self.token_evidence = nn.Linear(config.token_evidence_size, width, bias=False)
            self.row_scale = Standardise(config.row_evidence_size)
        if config.word_loss:
            self.word_head = nn.Linear(width, 1)
        if config.error_loss:
            self.error_heads = ErrorHeads(width, config.separate)
        size = width * (4 if config.pooling == "segments" else 1) + config.row_evidence_size
        head: list[nn.Module] = []
        for next_size in config.head_sizes or [width]:
            head += [nn.Linear(size, next_size), getattr(nn, config.head_activation)(), nn.Dropout(config.head_dropout)]
            size = next_size
        last = [getattr(nn, config.final_activation)()] if config.final_activation else []
        self.head = nn.Sequential(*head, nn.Linear(size, 1), *last)
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    @property
    def first_position(self) -> int:
        """XLM-R counts positions from 2, BERT from 0."""
        return getattr(self.encoder.embeddings, "padding_idx", -1) + 1

    def _assign_segments(self, input_ids: Tensor) -> Tensor:
        """Return each token's segment index. A segment ends with its first separator."""
        is_separator = (input_ids == self.config.separator_id).long()
        before = is_separator.cumsum(1) - is_separator
        return (before + self.config.separator_length - 1) // self.config.separator_length

    def _compute_states(
        self, input_ids: Tensor, real: Tensor, segments: Tensor, token_evidence: Tensor | None
    ) -> Tensor:
        positions = torch.arange(input_ids.shape[1], device=input_ids.device).expand_as(input_ids)
        is_same_sentence = real[:, None, :].expand(-1, real.shape[1], -1)  # [rows, tokens, tokens]
        inputs: dict[str, Tensor] = {"attention_mask": real}
        if self.config.separate:
            # One sequence stands for several: each restarts its positions and attends only to itself.
            same = segments[:, :, None] == segments[:, None, :]
            positions, is_same_sentence = same.tril().sum(-1) - 1, is_same_sentence & same
            if self.config.separator_length > 1:
                input_ids = torch.where(positions == 0, input_ids[:, :1], input_ids)
            # Padding attends to the real tokens, as a GPU makes NaN of a token that may attend to nothing.
            inputs["attention_mask"] = torch.where(
                is_same_sentence | (~real[:, :, None] & real[:, None, :]), 0.0, -1e9
            )[:, None].to(self.dtype)
        elif getattr(self.encoder.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = segments.clamp(max=1)
        embeddings = self.get_input_embeddings()(input_ids)
        if self.config.token_evidence_size:
            embeddings = embeddings + self.token_evidence(self.token_scale(token_evidence))
        positions = positions * real + self.first_position
        output = self.encoder(
            inputs_embeds=embeddings, position_ids=positions, output_hidden_states=bool(self.config.layer_mix), **inputs
        )
        if not self.config.layer_mix:
            return output.last_hidden_state
        with torch.autocast(input_ids.device.type, enabled=False):
            return self.layer_mix(output.hidden_states, is_same_sentence)

    @staticmethod
    def _get_membership(real: Tensor, segments: Tensor) -> Tensor:
        """Return which tokens belong to the first and to the second segment, as [rows, 2, tokens]."""
        return torch.stack([real & (segments == 0), real & (segments == 1)], 1)

    def _pool_states(self, states: Tensor, real: Tensor, segments: Tensor) -> Tensor:
        if self.config.pooling == "first":
            return states[:, 0]
        if self.config.pooling == "mean":
            return (states * real[..., None]).sum(1) / real.sum(1, keepdim=True)
        members = self._get_membership(real, segments)
        src, mt = (members / members.sum(-1, keepdim=True).clamp(min=1) @ states).unbind(1)
        return torch.cat([mt, src, mt * src, (mt - src).abs()], -1)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,  # taken, as tokenizers give it, but read from the separators
        token_evidence: Tensor | None = None,
        row_evidence: Tensor | None = None,
        labels: Tensor | None = None,
        word_labels: Tensor | None = None,  # [rows, tokens]: 1 for BAD, 0 for OK, NaN for no tag
        error_labels: Tensor | None = None,  # [rows]: 1 for a major error of meaning, NaN for no label
        span_labels: Tensor | None = None,  # [rows, tokens, SPAN_CLASSES], NaN for no label
    ) -> QEOutput:
        config = self.config
        real = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        segments = self._assign_segments(input_ids)
        if self.training and config.evidence_dropout and token_evidence is not None and row_evidence is not None:
            dropped = torch.rand(len(input_ids), 1, device=input_ids.device) < config.evidence_dropout
            token_evidence = token_evidence.masked_fill(dropped[..., None], torch.nan)
            row_evidence = row_evidence.masked_fill(dropped, torch.nan)
        states = self._compute_states(input_ids, real, segments, token_evidence).float()
        # In half precision a score would move in visible steps, and with the rest of its batch.
        with torch.autocast(input_ids.device.type, enabled=False):
            features = self._pool_states(states, real, segments)
            if config.row_evidence_size:
                features = torch.cat([features, self.row_scale(row_evidence)], -1)
            dtype = self.head[0].weight.dtype
            standard = self.head(features.to(dtype))[:, 0].float()
            word_logits = self.word_head(states.to(dtype))[..., 0].float() if config.word_loss else None
            error_logits = span_logits = loss = None
            if config.error_loss:
                error_logits, span_logits = self.error_heads(states.to(dtype), self._get_membership(real, segments))
            if labels is not None:
                targets = (labels.float() - config.label_mean) / config.label_std
                # With error heads, a row may have an error label and no score.
                targets = torch.where(targets.isnan(), standard.detach(), targets) if config.error_loss else targets
                loss = nn.functional.mse_loss(standard, targets)
                if word_logits is not None and word_labels is not None:
                    word_loss = _compute_masked_cross_entropy(word_logits[..., None], word_labels[..., None])[0]
                    loss = loss + config.word_loss * word_loss
                if error_logits is not None and error_labels is not None:
                    row_loss = _compute_masked_cross_entropy(error_logits[:, None], error_labels[:, None])[0]
                    loss = loss + config.error_loss * row_loss
                if span_logits is not None and span_labels is not None:
                    span_losses = _compute_masked_cross_entropy(span_logits, span_labels)
                    loss = loss + config.error_loss * span_losses @ span_losses.new_tensor(_SPAN_LOSS_WEIGHTS)
        scores = standard * config.label_std + config.label_mean
        return QEOutput(
            loss=loss, logits=scores, word_logits=word_logits, error_logits=error_logits, span_logits=span_logits
        )
