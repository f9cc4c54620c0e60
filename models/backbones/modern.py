"""After nanochat: rotary positions, RMSNorm, normalised queries and keys, squared ReLU, an untied head."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ..attention import attend
from ..interface import Backbone, Batch, Group, Read, Shape, padded_vocabulary

ROTARY_BASE = 10_000


def rms_norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair (i, i + d/2) of [..., T, heads, d] by its position's angle."""
    return x * cos + x.roll(x.shape[-1] // 2, -1) * sin


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        width, self.heads, self.layer = shape.width, shape.heads, layer
        self.query_key = nn.Linear(width, 2 * width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.ffn_in = nn.Linear(width, 4 * width, bias=False)
        self.ffn_out = nn.Linear(4 * width, width, bias=False)
        for linear in self.query_key, self.value, self.ffn_in:
            nn.init.normal_(linear.weight, std=width**-0.5)
        for linear in self.attention_out, self.ffn_out:  # so that each block starts as the identity
            nn.init.zeros_(linear.weight)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, read: Read) -> Tensor:
        normed = rms_norm(x)
        value = read(f"{self.layer}.values", x, onto=self.value(normed)).unflatten(-1, (self.heads, -1))
        both = self.query_key(normed).unflatten(-1, (2 * self.heads, -1))  # [B, T, 2H, d]
        query, key = rotate(rms_norm(both), cos, sin).to(value.dtype).transpose(1, 2).chunk(2, dim=1)
        x = x + self.attention_out(attend(query, key, value.transpose(1, 2)).transpose(1, 2).flatten(2))
        x = read(f"{self.layer}.after_attention", x)
        active = F.relu(self.ffn_in(rms_norm(x)))
        return read(f"{self.layer}.output", x + self.ffn_out(active * active))


class Modern(Backbone):
    stateless = True
    logit_cap = 15.0
    cos: Tensor
    sin: Tensor

    def __init__(self, shape: Shape, embedding_rate: float = 20.0) -> None:
        super().__init__()
        half, odd = divmod(shape.width // shape.heads, 2)
        require(not odd, "Rotary positions need an even model.width / model.heads.")
        self.embedding_rate = embedding_rate
        self.tokens = nn.Embedding(padded_vocabulary(shape.vocab_size), shape.width)
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.layers))
        self.norm = rms_norm
        self.head = nn.Linear(shape.width, self.tokens.num_embeddings, bias=False)
        nn.init.normal_(self.head.weight, std=0.001)
        angles = torch.arange(shape.length)[:, None, None] * ROTARY_BASE ** -(torch.arange(half) / half)
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], -1), persistent=False)

    def parameter_groups(self) -> list[Group]:
        """The embedding is of unit size, and most of its rows are seldom read."""
        return [Group(self.tokens.parameters(), self.embedding_rate, weight_decay=0)]

    def forward(self, batch: Batch, read: Read) -> Tensor:
        x = read("input", rms_norm(self.tokens(batch.inputs)))
        for block in self.blocks:
            x = block(x, self.cos, self.sin, read)
        return x
