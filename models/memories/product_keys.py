"""Product keys: the state picks its nearest among keys x keys rows, by scoring only two sets of half-keys."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ..interface import Batch, Layers, Memory, Shape
from ..rows import Rows, RowSettings
from ..sections import within


@dataclass(frozen=True, kw_only=True)
class ProductKeysSettings(RowSettings):
    keys: int = within(1, 1 << 15, 128)
    """Keys in each half. There are keys × keys rows."""
    heads: int = within(1, 64, 4)
    """Heads, each with its own queries and keys."""
    top: int = within(2, 256, 8)
    """How many rows each head reads. The source takes about 32."""
    key_width: int = within(1, 1 << 12, 16)
    """The width of a half-key."""
    layers: Layers | None = within(0, 255, None)
    """As `tables.layer`. With `none`, the middle layer."""
    lr: float = within(0, 10**6, 0.03)
    """As for all rows, but with another default."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.top <= self.keys, "product_keys.top cannot exceed product_keys.keys.")


class ProductKeys(Memory):
    """All layers share the rows. Each has its own queries and keys."""

    stateless = True
    order = 1

    def __init__(self, shape: Shape, settings: ProductKeysSettings) -> None:
        super().__init__()
        layers = shape.choose(
            shape.layers // 2 if settings.layers is None else settings.layers, "product_keys.layers"
        )
        self.sites = [f"{layer}.after_attention" for layer in layers]
        self.rows = Rows(settings.keys**2, shape.width, settings)
        self.searches = nn.ModuleList(KeySearch(shape.width, settings) for _ in layers)
        per_head = 4 * settings.top * shape.width + 2 * settings.keys + settings.top**2
        self.activations = len(layers) * settings.heads * per_head

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        scores, index = self.searches[self.sites.index(site)](F.rms_norm(hidden, hidden.shape[-1:]))
        shares, rows = scores.softmax(-1).flatten(2), self.rows(index.flatten(2))  # [B, T, heads * top]
        return (shares[..., None] * rows).sum(2)


class KeySearch(nn.Module):
    def __init__(self, width: int, settings: ProductKeysSettings) -> None:
        super().__init__()
        self.top, half = settings.top, settings.key_width
        self.query = nn.Linear(width, settings.heads * 2 * half, bias=False)
        self.keys = nn.Parameter(torch.randn(settings.heads, 2, settings.keys, half) * half**-0.5)

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The best scores and their rows, each [B, T, heads, top]."""
        heads, _, keys, half = self.keys.shape
        query = F.rms_norm(self.query(state).float().unflatten(-1, (heads, 2, half)), (half,))
        halves, picked = torch.einsum("bthsd,hskd->bthsk", query, self.keys).float().topk(self.top)
        # The best pairs are among the pairs of each half's best.
        scores, pair = (halves[..., 0, :, None] + halves[..., 1, None, :]).flatten(-2).topk(self.top)
        first, second = picked.unbind(-2)
        return scores, first.gather(-1, pair // self.top) * keys + second.gather(-1, pair % self.top)
