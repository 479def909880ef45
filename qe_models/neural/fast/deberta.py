"""DeBERTa's disentangled attention, for an encoder whose query and key projections are frozen.

transformers projects all 512 relative positions in every layer of every batch, and multiplies each token with all of
them. Here they are projected once, and a batch reads only the distances that its length allows.
"""

from typing import Any

import torch
from torch import Tensor, nn


def has_disentangled_attention(encoder: nn.Module) -> bool:
    """Return whether `encoder` has the attention of DeBERTa-v3, which `cache_relative_positions` replaces."""
    config: Any = encoder.config
    return (
        config.model_type == "deberta-v2"
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    )


def _select_by_distance(scores: Tensor) -> Tensor:
    """From [..., length, 2 * length - 1], return [..., i, j] = scores[..., i, j - i + length - 1], without a copy."""
    length = scores.shape[-2]
    if length == 1:
        return scores
    shifted = scores.flatten(-2)[..., length - 1 : -1]
    return shifted.unflatten(-1, (length, 2 * length - 2))[..., :length]


def _replace_attention(attention: Any, embeddings: Tensor) -> None:
    """`embeddings` has one row for each distance from query to key, from the most negative to the most positive."""
    head_count, centre = attention.num_attention_heads, len(embeddings) // 2
    scale = (3 * attention.attention_head_size) ** -0.5
    position_keys, position_queries = (  # [heads, head size, distances]
        projected.unflatten(-1, (head_count, -1)).permute(1, 2, 0).contiguous()
        for projected in (attention.key_proj(embeddings).flip(0), attention.query_proj(embeddings) * scale)
    )

    def forward(states: Tensor, mask: Tensor, *_: Any, **__: Any) -> tuple[Tensor, None]:
        row_count, length = states.shape[:2]
        query, key, value = (  # [heads, rows, tokens, head size]
            project(states).unflatten(-1, (head_count, -1)).permute(2, 0, 1, 3).contiguous()
            for project in (attention.query_proj, attention.key_proj, attention.value_proj)
        )
        query, distances = query * scale, slice(centre - length + 1, centre + length)
        to_position, from_position = (
            _select_by_distance((tokens.flatten(1, 2) @ positions[..., distances]).unflatten(1, (row_count, length)))
            for tokens, positions in ((query, position_keys), (key, position_queries))
        )
        scores = (query @ key.mT).add_(to_position).add_(from_position.mT)
        if not (is_token := mask[:, 0, 0].bool()).all():
            scores = scores.masked_fill_(~is_token[:, None], torch.finfo(scores.dtype).min)
        return (attention.dropout(scores.softmax(-1)) @ value).permute(1, 2, 0, 3).flatten(2), None

    attention.forward = forward


@torch.no_grad()
def cache_relative_positions(encoder: Any) -> None:
    """Replace the attention of `encoder` in place. Call it after moving the encoder, and before quantising it."""
    stack, max_length = encoder.encoder, encoder.config.max_position_embeddings
    embeddings = stack.get_rel_embedding()
    buckets = stack.get_rel_pos(embeddings.new_empty(1, max_length, 1))[0]  # [query, key]
    by_distance = torch.cat([buckets[0, 1:].flip(0), buckets[:, 0]]).long() + len(embeddings) // 2
    for layer in stack.layer:
        _replace_attention(layer.attention.self, embeddings[by_distance.clamp(0, len(embeddings) - 1)])
    stack.get_rel_embedding = stack.get_rel_pos = lambda *_: None
