"""Gated DeltaNet: a fast-weight matrix that decays, and overwrites what it holds under each key.

Per head: S[t] = a[t] S[t-1] + k[t] u[t]^T, with u[t] = b[t] (v[t] - a[t] S[t-1]^T k[t]), read as q[t] S[t].
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ..convolution import ShortConvolution
from ..interface import Batch, Layers, Memory, Shape

CHUNK = 32


class GatedDeltaNet(Memory):
    stateless = True
    order = 1
    resets = True

    def __init__(
        self, shape: Shape, layers: Layers = "all", heads: int | None = None, kernel: int = 4
    ) -> None:
        super().__init__()
        chosen = shape.choose(layers, "deltanet.layers")
        heads = shape.heads if heads is None else heads
        require(heads > 0 and shape.width % heads == 0, "model.width must be a multiple of deltanet.heads.")
        require(1 <= kernel <= 64, f"deltanet.kernel must be from 1 to 64, not {kernel}.")
        self.sites = [f"{layer}.after_attention" for layer in chosen]
        self.layers = nn.ModuleList(DeltaLayer(shape.width, heads, kernel) for _ in chosen)
        self.activations = len(chosen) * (40 * shape.width + 8 * heads * CHUNK)

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        return self.layers[self.sites.index(site)](F.rms_norm(hidden, hidden.shape[-1:]), batch.resets)


class DeltaLayer(nn.Module):
    def __init__(self, width: int, heads: int, kernel: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.convolution = ShortConvolution(3 * width, kernel)
        self.rates = nn.Linear(width, 2 * heads, bias=False)
        self.forgetting = nn.Parameter(torch.linspace(-2.0, -5.0, heads))  # spans of about 8 to 150 tokens
        self.gate = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, state: Tensor, resets: Tensor) -> Tensor:
        mixed = F.silu(self.convolution(self.qkv(state), resets)).float()
        query, key, value = mixed.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        forgetting, writing = self.rates(state).float().mT.chunk(2, dim=1)  # [B, H, T]
        log_decay = -F.softplus(forgetting + self.forgetting[:, None])
        with torch.autocast(state.device.type, enabled=False):
            query, key = F.normalize(query, dim=-1), F.normalize(key, dim=-1)
            reads = delta_reads(query, key, value, log_decay, writing.sigmoid(), resets)
        reads = F.rms_norm(reads, reads.shape[-1:], eps=1e-6).transpose(1, 2).flatten(2)
        return self.out(reads * F.silu(self.gate(state)))


def delta_reads(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    log_decay: Tensor,
    rate: Tensor,
    resets: Tensor,
    chunk: int = CHUNK,
) -> Tensor:
    """In parallel within chunks, and in sequence across them.

    query, key, value: [B, H, T, d]. log_decay, rate: [B, H, T]. resets: [B, T], where S starts from zero.
    """
    length = query.shape[2]

    def chunks(each: Tensor) -> Tensor:
        """[B, H, T, d] -> [B, H, N, C, d]. Empty writes at the end change nothing."""
        return F.pad(each, (0, 0, 0, -length % chunk)).unflatten(2, (-1, chunk))

    query = chunks(query)
    key = chunks(key)
    value = chunks(value)
    rate = chunks(rate[..., None])
    age = chunks(log_decay[..., None]).cumsum(3)
    segment = chunks(resets[:, None, :, None]).cumsum(3)
    fade = ((age - age.mT).clamp(max=0).exp() * (segment == segment.mT)).tril()  # from column to row
    from_start = age.exp() * (segment == 0)

    # Each u depends on those before it in its chunk, and on the S that the chunk starts with.
    earlier = (rate * fade * (key @ key.mT)).tril(-1)
    sides = rate * torch.cat([value, from_start * key], -1)
    solved = torch.linalg.solve_triangular(earlier, sides, upper=False, unitriangular=True)
    fresh, recalled = solved.split([value.shape[-1], key.shape[-1]], -1)

    parts = fresh, recalled, from_start * query, fade * (query @ key.mT), fade[..., -1, :, None] * key
    state = key.new_zeros(*key.shape[:2], key.shape[-1], value.shape[-1])
    reads = []
    for n, (written, recall, carried, within, to_end) in enumerate(
        zip(*(each.unbind(2) for each in parts), strict=True)
    ):
        written = written - recall @ state
        reads.append(carried @ state + within @ written)
        state = from_start[:, :, n, -1:] * state + to_end.mT @ written
    return torch.cat(reads, 2)[:, :, :length]
