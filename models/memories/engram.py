"""Engram: hashed n-gram rows of merged tokens, gated by the state, and widened by a short convolution."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import isqrt
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ...kernels.limits import MAX_ORDER
from ..convolution import ShortConvolution
from ..interface import Batch, Layers, Memory, Shape
from ..rows import Rows, RowSettings
from ..sections import within
from ..settings import Intervention


@dataclass(frozen=True, kw_only=True)
class EngramSettings(RowSettings):
    orders: tuple[int, ...] = within(1, MAX_ORDER, (2, 3))
    """The lengths of the n-grams."""
    heads: int = within(1, 64, 8)
    """Hashes of each order."""
    width: int | None = within(1, 1 << 15, None)
    """The width of one head's row. With `none`, all heads together are as wide as the model."""
    rows_per_token: int = within(1, 1 << 14, 5)
    """Each head's prime number of rows is at least this many times the vocabulary."""
    layers: Layers | None = within(0, 255, None)
    """As `tables.layer`. With `none`, layer 1 and the middle one."""
    kernel: int = within(1, 64, 4)
    """The length of the convolution."""
    merge: bool = True
    """Whether ids of like text share rows. A corpus with no tokenizer has nothing to merge."""
    optimizer: Literal["rmsprop", "adamw", "sgd"] = "adamw"
    """As for all rows, but with another default."""
    lr: float = within(0, 10**6, 0.015)
    """As for all rows. It is five times the usual `train.lr`."""


class Engram(Memory):
    stateless = True
    actions = ("reseed_hash",)
    merged: Tensor

    def __init__(self, shape: Shape, settings: EngramSettings) -> None:
        super().__init__()
        early_and_middle = min(1, shape.layers - 1), shape.layers // 2
        layers = shape.choose(
            early_and_middle if settings.layers is None else settings.layers, "engram.layers"
        )
        require(bool(settings.orders), "engram.orders is empty. To leave it out, set engram to none.")
        self.sites = [*map(shape.site_before, layers)]
        self.order = max(settings.orders)
        self.seed = shape.seed
        primes = _primes_from(settings.rows_per_token * shape.vocab_size)
        self.layers = nn.ModuleList(EngramLayer(shape, settings, primes) for _ in layers)
        spellings = shape.text.spellings() if settings.merge and shape.text else None
        self.register_buffer("merged", merged_ids(spellings or [], shape.vocab_size))
        self.intervene([])

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        return self.layers[self.sites.index(site)](hidden, self.merged[batch.contexts], batch.resets)

    def intervene(self, past: Sequence[Intervention]) -> None:
        rng = np.random.default_rng([self.seed, sum(each.action == "reseed_hash" for each in past)])
        for multipliers in (layer.get_buffer("multipliers") for layer in self.layers):
            # Below 2^32, so that a product with any id fits a signed word.
            multipliers.copy_(torch.from_numpy(2 * rng.integers(1 << 31, size=self.order) + 1))


class EngramLayer(nn.Module):
    multipliers: Tensor
    primes: Tensor
    offsets: Tensor

    def __init__(self, shape: Shape, settings: EngramSettings, primes: Iterator[int]) -> None:
        super().__init__()
        self.orders = settings.orders
        tables = len(settings.orders) * settings.heads
        sizes = [*islice(primes, tables)]
        width = settings.width or max(1, shape.width // tables)
        self.register_buffer("multipliers", torch.ones(max(self.orders), dtype=torch.int64))
        self.register_buffer("primes", torch.tensor(sizes).view(len(self.orders), -1))
        self.register_buffer("offsets", torch.tensor([0, *sizes[:-1]]).cumsum(0))
        self.rows = Rows(sum(sizes), width, settings, bound=(3 / (tables * width)) ** 0.5)
        self.key, self.value = (nn.Linear(tables * width, shape.width, bias=False) for _ in range(2))
        self.state_norm, self.key_norm, self.value_norm = (nn.RMSNorm(shape.width, 1e-6) for _ in range(3))
        self.convolution = ShortConvolution(shape.width, settings.kernel, dilation=max(self.orders))
        nn.init.zeros_(self.convolution.weight)

    def forward(self, hidden: Tensor, contexts: Tensor, resets: Tensor) -> Tensor:
        rows = self.rows(self.index(contexts)).flatten(2)
        agreement = (self.state_norm(hidden) * self.key_norm(self.key(rows).float())).sum(-1, keepdim=True)
        agreement = agreement * hidden.shape[-1] ** -0.5
        gate = torch.sigmoid(agreement.sign() * agreement.abs().clamp(min=1e-6).sqrt())
        value = gate * self.value(rows)
        return value + F.silu(self.convolution(self.value_norm(value), resets))

    def index(self, contexts: Tensor) -> Tensor:
        """[B, T, n] -> [B, T, orders * heads]"""
        newest, *older = (contexts.flip(-1) * self.multipliers).unbind(-1)
        by_order = [newest]
        for product in older:
            by_order.append(by_order[-1] ^ product)
        mixed = torch.stack([by_order[order - 1] for order in self.orders], -1)
        return (mixed[..., None] % self.primes).flatten(2) + self.offsets


def merged_ids(spellings: Sequence[bytes], vocab_size: int) -> Tensor:
    """By id: the first id that is spelled alike, but for compatibility forms, accents, case and spacing."""
    first: dict[str | bytes, int] = {}
    merged = [first.setdefault(_plain(each), id) for id, each in enumerate(spellings)]
    return torch.tensor([*merged, *range(len(merged), vocab_size)])


def _plain(spelling: bytes) -> str | bytes:
    try:
        text = unicodedata.normalize("NFKD", spelling.decode())
    except UnicodeDecodeError:
        return spelling  # part of a character
    spaced = re.sub(r"\s+", " ", "".join(each for each in text if not unicodedata.combining(each)).lower())
    return spaced.strip() or spaced or spelling


def _primes_from(least: int) -> Iterator[int]:
    return (n for n in count(max(least, 2)) if all(n % each for each in range(2, isqrt(n) + 1)))
