"""Running an encoder on a batch's non-padding tokens, concatenated. Only attention needs to know where rows begin."""

from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.modeling_outputs import BaseModelOutput
lazy from torch.nn.attention.varlen import varlen_attn

from qe_models.neural.registration import XLMRobertaForQE

_ATTENTION = "precedent_unpadded"
_BERT_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert")


class _Sequences(NamedTuple):
    bounds: Tensor
    lengths: list[int]


def _compute_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, sequences: _Sequences, **_: Any
) -> tuple[Tensor, None]:
    inputs = [tensor[0].transpose(0, 1) for tensor in (query, key, value)]  # [tokens, heads, size]
    bounds, lengths = sequences
    if query.is_cuda:
        attended: Any = varlen_attn(inputs[0], inputs[1], inputs[2], bounds, bounds, max(lengths), max(lengths))
        return attended[None], None
    parts, first = [], 0
    for length, group in groupby(lengths):
        end = first + length * len(list(group))
        batched = (tensor[first:end].unflatten(0, (-1, length)).transpose(1, 2) for tensor in inputs)
        parts.append(nn.functional.scaled_dot_product_attention(*batched).transpose(1, 2).flatten(0, 1))
        first = end
    return (torch.cat(parts) if len(parts) > 1 else parts[0])[None], None


AttentionInterface.register(_ATTENTION, _compute_attention)


def is_bert_like(network: XLMRobertaForQE) -> bool:
    """Return whether the encoder of `network` has BERT's modules, which these fast paths replace."""
    return network.encoder.config.model_type in _BERT_FAMILY


def can_unpad(network: XLMRobertaForQE, device: torch.device, precision: str) -> bool:
    if device.type == "cuda":  # flash attention takes half precision and an Ampere GPU
        return is_bert_like(network) and precision != "fp32" and torch.cuda.get_device_capability(device)[0] >= 8
    return is_bert_like(network) and device.type == "cpu"


def unpad(network: XLMRobertaForQE) -> None:
    """Modify `network` in place, for inference only. Its inputs and outputs stay padded."""
    encoder, first_position = network.encoder, network.first_position
    encoder.set_attn_implementation(_ATTENTION)
    encode = encoder.forward
    only_first = skip_unread_tokens(network)

    def forward(attention_mask: Tensor, output_hidden_states: bool, **inputs: Tensor) -> BaseModelOutput:
        is_token = attention_mask if attention_mask.dim() == 2 else (attention_mask[:, 0] == 0).any(1)
        token_indexes = is_token.nonzero(as_tuple=True)
        inputs = {name: tensor[token_indexes][None] for name, tensor in inputs.items()}
        starts = (inputs["position_ids"][0] == first_position).nonzero()[:, 0]
        bounds = nn.functional.pad(starts, (0, 1), value=len(token_indexes[0])).int()
        sequences = _Sequences(bounds, bounds.diff().tolist())
        output = encode(**inputs, output_hidden_states=output_hidden_states, sequences=sequences)

        def restore_padding(states: Tensor) -> Tensor:
            return states.new_zeros(*is_token.shape, states.shape[-1]).index_put_(token_indexes, states[0])

        if only_first:
            return BaseModelOutput(output.last_hidden_state.transpose(0, 1))
        layers: Any = tuple(map(restore_padding, output.hidden_states)) if output_hidden_states else None
        return BaseModelOutput(restore_padding(output.last_hidden_state), layers)

    encoder.forward = forward


def skip_unread_tokens(network: XLMRobertaForQE) -> bool:
    """Where the head reads only each row's first token, the last layer computes no other past attention."""
    config = network.config
    if type(network) is not XLMRobertaForQE:  # a subclass may read more
        return False
    if (
        config.pooling != "first"
        or config.word_loss
        or config.error_loss
        or config.layer_mix
        or config.separate
        or not is_bert_like(network)
    ):
        return False
    layer = network.encoder.encoder.layer[-1]

    def forward(states: Tensor, mask: Tensor | None = None, *_: Any, **options: Any) -> Tensor:
        attended = layer.attention.self(states, mask, **options)[0]
        first_tokens = options["sequences"].bounds[:-1] if "sequences" in options else slice(1)
        return layer.feed_forward_chunk(layer.attention.output(attended[:, first_tokens], states[:, first_tokens]))

    layer.forward = forward
    return True
