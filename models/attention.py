"""Causal attention, for any backbone."""

import torch
from torch import Tensor
from torch.nn import functional as F


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Causal attention on [B, H, T, d]."""
    length = query.shape[2]
    if not (query.is_cpu and length <= 1024):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)
    # On a CPU, plain products that skip the masked half beat torch's fused kernel, most of all in bfloat16.
    mask = query.new_full((length, length), -torch.inf).triu_(1)
    scale = query.shape[-1] ** -0.5
    key = key.flatten(0, 1)
    value = value.flatten(0, 1)
    mixed = []
    end = 0
    for queries in query.flatten(0, 1).split(64, dim=1):
        start, end = end, end + queries.shape[1]
        scores = torch.baddbmm(mask[start:end, :end], queries, key[:, :end].mT, alpha=scale)
        mixed.append(scores.softmax(-1) @ value[:, :end])
    return torch.cat(mixed, dim=1).unflatten(0, query.shape[:2])
