"""A nanoGPT (learned positions, LayerNorm, tied embeddings) with optional n-gram tables and matrices."""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Batch
from .head import chunk_rows, compute_dtype, head_losses, top_logits
from .matrices import MatrixMemory
from .settings import Model, Settings, order_name
from .tables import NgramMemory

if TYPE_CHECKING:
    from ..kernels.lookup import Counts


class Output(NamedTuple):
    loss: Tensor  # summed over the scored targets
    losses: Tensor  # [scored]
    injected: dict[str, Tensor]  # by pathway: the sum over cells of the mean square


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Causal attention on [B, H, T, d]."""
    length = query.shape[2]
    if not (query.is_cpu and length <= 1024):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)
    # On a CPU, plain products that skip the masked half beat torch's fused kernel, most of all in bfloat16.
    mask, scale = query.new_full((length, length), -torch.inf).triu_(1), query.shape[-1] ** -0.5
    key, value, mixed, end = key.flatten(0, 1), value.flatten(0, 1), [], 0
    for queries in query.flatten(0, 1).split(64, dim=1):
        start, end = end, end + queries.shape[1]
        scores = torch.baddbmm(mask[start:end, :end], queries, key[:, :end].mT, alpha=scale)
        mixed.append(scores.softmax(-1) @ value[:, :end])
    return torch.cat(mixed, dim=1).unflatten(0, query.shape[:2])


class Block(nn.Module):
    def __init__(self, shape: Model) -> None:
        super().__init__()
        width, self.heads = shape.width, shape.heads
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.ffn_in = nn.Linear(width, 4 * width, bias=False)
        self.ffn_out = nn.Linear(4 * width, width, bias=False)

    def forward(
        self, x: Tensor, values: Tensor | None = None, after_attention: Tensor | None = None
    ) -> Tensor:
        query, key, value = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        if values is not None:
            value = value + values.to(value.dtype)
        heads = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in (query, key, value))
        x = x + self.attention_out(attend(*heads).transpose(1, 2).flatten(2))
        if after_attention is not None:
            x = x + after_attention
        return x + self.ffn_out(F.gelu(self.ffn_in(self.ffn_norm(x))))


class GPT(nn.Module):
    def __init__(
        self, settings: Settings, vocab_size: int, counts: "Mapping[int, Counts] | None" = None
    ) -> None:
        super().__init__()
        self.settings = settings
        shape, tables, matrices = settings.model, settings.tables, settings.matrices
        self.order = max(tables.orders, default=1)  # how many tokens of context a batch must carry
        with torch.random.fork_rng(devices=[]):  # torch's own initialisation must not move the caller's RNG
            self.tokens = nn.Embedding(padded_vocabulary(vocab_size), shape.width)
            self.positions = nn.Embedding(shape.length, shape.width)
            self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
            self.norm = nn.LayerNorm(shape.width)
            gated = tables.orders and tables.injection != "input"
            self.gate = nn.Linear(shape.width, shape.heads, bias=False) if gated else None
            self.D, self.C = (
                nn.ModuleDict(
                    {str(layer): MatrixMemory(shape.width, shape.heads, matrices) for layer in layers}
                )
                for layers in matrix_layers(settings)
            )
        for name, weight in self.named_parameters():
            if weight.dim() == 2:  # seeded by name, so a control starts from the very same backbone
                generator = torch.Generator().manual_seed(zlib.crc32(f"{settings.seed} {name}".encode()))
                std = 0.02 * ((2 * shape.layers) ** -0.5 if name.endswith("_out.weight") else 1)
                if weight is self.tokens.weight:  # at 0.02, a narrow model stalls at the unigram loss
                    std = 0.5 * shape.width**-0.5
                nn.init.normal_(weight, std=std, generator=generator)
        self.memory = NgramMemory(shape.width, tables, seed=settings.seed, counts=counts)

    def backbone(self) -> list[nn.Parameter]:
        """Every parameter but the tables' rows."""
        return [weight for name, weight in self.named_parameters() if not name.startswith("memory.")]

    def pathways(self) -> dict[str, list[nn.Module]]:
        """Each name that an audit can disable, with the modules whose outputs are its reads."""
        named: dict[str, list[nn.Module]] = {}
        for name, table in zip(self.settings.tables.names, self.memory.tables, strict=True):
            for alias in dict.fromkeys([order_name(table.order), name]):
                named.setdefault(alias, []).append(table)
        for kind, memories in ("D", self.D), ("C", self.C):
            for layer, memory in memories.items():
                for alias in kind, f"{kind}.{layer}":
                    named.setdefault(alias, []).append(memory)
        return named

    def forward(self, batch: Batch) -> Output:
        tables, candidates = self.settings.tables, None
        x = self.tokens(batch.inputs) + self.positions.weight[: batch.inputs.shape[1]]
        watched = {"embedding": x}
        for layer, block in enumerate(self.blocks):
            extra = {}
            if tables.orders and layer == (0 if tables.injection == "input" else tables.layer):
                watched |= self._read_tables(batch, x)
                if tables.injection == "input":
                    x = x + watched["total"]
                else:
                    extra = {tables.injection: watched["total"]}
            before, x = x, block(x, **extra)
            state = x
            if str(layer) in self.D:
                x = x + self.D[str(layer)](state, state - before, batch.resets)
            if str(layer) in self.C:
                candidates = self._candidates(state) if candidates is None else candidates
                x = x + self.C[str(layer)](state, candidates, batch.resets)
        flat = {name: batch.pick(each.detach()).flatten() for name, each in watched.items()}
        injected = {name: each.dot(each) / x.shape[-1] for name, each in flat.items()}
        return Output(*head_losses(batch.pick(self.norm(x)), self.tokens.weight, batch.targets), injected)

    def _read_tables(self, batch: Batch, x: Tensor) -> dict[str, Tensor]:
        reads = {order_name(order): read for order, read in self.memory.read(batch.contexts).items()}
        if self.gate is not None:
            gate = 2 * self.gate(F.layer_norm(x, x.shape[-1:])).sigmoid()[..., None]  # one for each head
            reads = {name: (read.view(*gate.shape[:3], -1) * gate).flatten(2) for name, read in reads.items()}
        first, *others = reads.values()
        return reads | {"total": sum(others, first)}

    @torch.no_grad()
    def _candidates(self, state: Tensor) -> Tensor:
        """The embeddings of the tokens that the head would predict from here, weighted by their chances."""
        count = self.settings.matrices.candidates
        embedding, states = self.tokens.weight, self.norm(state).flatten(0, 1)
        weight = embedding.to(compute_dtype(states))
        tops = [top_logits(F.linear(part, weight), count) for part in states.split(chunk_rows(weight))]
        values, ids = (torch.cat(each) for each in zip(*tops, strict=True))
        chances = values.float().softmax(-1)
        return F.embedding_bag(ids, embedding, mode="sum", per_sample_weights=chances).view_as(state)


def padded_vocabulary(vocab_size: int) -> int:
    """Room for the start token, rounded up to a size that matrix units are fast at."""
    return (vocab_size + 16) // 16 * 16


def matrix_layers(settings: Settings) -> tuple[range, range]:
    """D follows every layer. C follows each from the middle one on, whose state names the candidates."""
    layers, matrices = settings.model.layers, settings.matrices
    return range(layers * matrices.d), range((layers - 1) // 2, layers * matrices.c)
