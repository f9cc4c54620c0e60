"""Fast-weight matrix memory. Per head: S[t] = decay * S[t-1] + key[t] value[t]^T, read as query[t] S[t]."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..head import chunk_rows, compute_dtype, top_logits
from ..interface import Batch, Head, Memory, Shape
from ..sections import MemorySettings, within
from ..seeding import fill_normal

CHUNK = 32


@dataclass(frozen=True)
class Matrices(MemorySettings):
    d: bool = False
    """Whether to have the memory D."""
    c: bool = False
    """Whether to have the memory C."""
    gate: bool = False
    """Whether each head's read is multiplied by 2 σ(w · LayerNorm(h))."""
    qk_norm: bool = False
    """Whether q and k get unit length, in place of the division by the width."""
    value_projection: bool = False
    """Whether to learn a linear map of v."""
    candidates: int = within(1, 256, 8)
    """How many of the head's likeliest tokens C is written with."""

    def inert(self) -> dict[str, str]:
        if not (self.d or self.c):
            return dict.fromkeys(self.all_but("d", "c"), "{}.d and {}.c are false")
        return {} if self.c else {"candidates": "{}.c is false"}

    def parts(self) -> list[str]:
        return [name for name, is_on in (("D", self.d), ("C", self.c)) if is_on]

    def without(self, parts: Collection[str]) -> dict[str, Any]:
        return {"d": self.d and "D" not in parts, "c": self.c and "C" not in parts}


class MatrixMemory(Memory):
    """D is written with the change that each layer made. C is written with the head's likely next tokens."""

    stateless = True
    order = 1

    def __init__(self, shape: Shape, settings: Matrices) -> None:
        super().__init__()
        self.candidates = settings.candidates
        self.middle = (shape.layers - 1) // 2
        # D follows every layer. C follows each from the middle one on, whose state names the candidates.
        of_d = range(shape.layers) if settings.d else ()
        of_c = range(self.middle, shape.layers) if settings.c else ()
        self.D = nn.ModuleDict({str(layer): Matrix(shape.width, shape.heads, settings) for layer in of_d})
        self.C = nn.ModuleDict({str(layer): Matrix(shape.width, shape.heads, settings) for layer in of_c})
        self.sites = [f"{layer}.output" for layer in of_d or of_c]
        self.activations = 9 * shape.width * (len(of_d) + len(of_c))
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                fill_normal(weight, 0.02, shape.seed, name)

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        layer, reads = site.removesuffix(".output"), {}
        if layer in self.D:
            reads["D"] = self.D[layer](hidden, hidden - batch.hidden[f"{layer}.values"], batch.resets)
        if layer in self.C:
            if layer == str(self.middle):
                assert batch.head is not None
                batch.kept["candidates"] = mean_candidate(hidden, batch.head, self.candidates)
            reads["C"] = self.C[layer](hidden, batch.kept["candidates"], batch.resets)
        for name, read in reads.items():
            batch.watch(name, read)
        first, *others = reads.values()
        return sum(others, first)

    def pathways(self) -> dict[str, list[nn.Module]]:
        named: dict[str, list[nn.Module]] = {}
        for kind, matrices in ("D", self.D), ("C", self.C):
            for layer, matrix in matrices.items():
                for alias in kind, f"{kind}.{layer}":
                    named.setdefault(alias, []).append(matrix)
        return named


@torch.no_grad()
def mean_candidate(state: Tensor, head: Head, count: int) -> Tensor:
    """The head's rows for the tokens that it would predict from here, weighted by their chances."""
    states = head.norm(state).flatten(0, 1)
    weight = head.weight.to(compute_dtype(states))
    tops = [top_logits(F.linear(part, weight), count) for part in states.split(chunk_rows(weight))]
    values, ids = (torch.cat(each) for each in zip(*tops, strict=True))
    chances = values.float().softmax(-1)
    return F.embedding_bag(ids, head.weight, mode="sum", per_sample_weights=chances).view_as(state)


def decayed_reads(
    query: Tensor, key: Tensor, value: Tensor, log_decay: Tensor, resets: Tensor, chunk: int = CHUNK
) -> tuple[Tensor, Tensor]:
    """Each position's read and the last state: in parallel within chunks, in sequence across them.

    query, key, value: [B, H, T, d]. log_decay: [H]. resets: [B, T], where S starts again from zero.
    """
    length = query.shape[2]
    lead = -length % chunk  # empty writes in front change nothing
    if lead:
        query, key, value = (F.pad(each, (0, 0, lead, 0)) for each in (query, key, value))
    query, key, value = (each.unflatten(2, (-1, chunk)) for each in (query, key, value))  # [B, H, N, C, d]
    segment = F.pad(resets, (lead, 0)).unflatten(1, (-1, chunk)).cumsum(-1)[:, None]  # [B, 1, N, C]
    position = torch.arange(chunk, device=query.device)
    age = position[:, None] - position
    fade = ((log_decay[:, None, None] * age.clamp(min=0)).exp() * (age >= 0))[:, None]  # [H, 1, C, C]
    together = segment[..., :, None] == segment[..., None, :]

    reads = ((query @ key.mT) * fade.to(query.dtype) * together) @ value
    to_end = fade[..., -1, :] * together[..., -1, :]
    writes = (key * to_end[..., None].to(key.dtype)).mT @ value  # [B, H, N, d, d]
    from_start = (log_decay[:, None, None] * (position + 1)).exp() * (segment == 0)  # [B, H, N, C]

    states = [torch.zeros_like(writes[:, :, 0], dtype=log_decay.dtype)]
    for write, kept in zip(writes.unbind(2), from_start[..., -1].unbind(2), strict=True):
        states.append(states[-1] * kept[..., None, None] + write)
    reads = reads + (query * from_start[..., None].to(query.dtype)) @ torch.stack(states[:-1], dim=2)
    return reads.flatten(2, 3)[:, :, lead:], states[-1]


class Matrix(nn.Module):
    def __init__(self, width: int, heads: int, settings: Matrices) -> None:
        super().__init__()
        self.heads, self.qk_norm = heads, settings.qk_norm
        self.norm = nn.LayerNorm(width)
        self.query_key = nn.Linear(width, 2 * width, bias=False)
        self.value = nn.Linear(width, width, bias=False) if settings.value_projection else nn.Identity()
        self.gate = nn.Linear(width, heads, bias=False) if settings.gate else None
        self.decay = nn.Parameter(torch.linspace(2.0, 5.0, heads))  # logits: spans of about 8 to 150 tokens

    def forward(self, state: Tensor, written: Tensor, resets: Tensor) -> Tensor:
        state = self.norm(state)
        query, key = self.query_key(state).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        value = self.value(written).to(query.dtype).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if self.qk_norm:
            query, key = (F.normalize(each, dim=-1).to(value.dtype) for each in (query, key))
        reads, _ = decayed_reads(query, key, value, F.logsigmoid(self.decay), resets)
        # Slow heads sum more writes; this keeps all heads' reads of one size.
        scale = torch.sigmoid(-self.decay).sqrt()[:, None] * (1.0 if self.qk_norm else key.shape[-1] ** -0.5)
        if self.gate is not None:
            scale = scale * 2 * self.gate(state).sigmoid()[..., None]
        return (reads.transpose(1, 2) * scale).flatten(2)
