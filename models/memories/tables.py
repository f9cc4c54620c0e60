"""N-gram tables: rows that are chosen by the last few tokens, and summed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ...kernels.limits import MAX_ORDER
from .. import devices
from ..hashing import hash_rows, hash_salted, salts
from ..interface import Batch, Layers, Memory, Shape
from ..rows import NO_ROW, Rows, RowSettings
from ..sections import within
from ..seeding import fill_normal
from ..settings import Intervention

if TYPE_CHECKING:
    from ...kernels.lookup import Counts

ORDER_NAMES = {1: "unigram", 2: "bigram", 3: "trigram"}
GATED = ("values", "after_attention")


@dataclass(frozen=True)
class Tables(RowSettings):
    orders: tuple[int, ...] = within(1, MAX_ORDER, (2, 3))
    """There is a table for each entry, keyed by so many tokens. An order may repeat, and `[]` means no
    tables."""
    rows: int = within(1, 1 << 31, 1 << 19)
    """Rows for each hash of each table."""
    hashes: int = within(1, 64, 1)
    """Hashes of each context. Each fills its own share of the width."""
    addressing: Literal["hashed", "exact"] = "hashed"
    """`hashed`, or `exact` for one collision-free row for each train context."""
    min_r: int = within(0, 1 << 50, 0)
    """Only contexts with at least this r, at the table's own order, have a row."""
    injection: Literal["input", "before_attention", "values", "after_attention"] = "input"
    """Where the read is added: `input`, `before_attention`, `values` or `after_attention`."""
    layer: Layers = within(0, 255, 0)
    """At which layers: a number, a list, `all`, or `alternate` for every other layer including the last."""
    per_layer: bool = False
    """Whether each of those layers reads its own part of a wider row."""
    width: int | None = within(1, 1 << 15, None)
    """The width of a row. If it is set, each table learns a projection to the model's width."""
    scale: float | None = within(-1000, 1000, None)
    """If it is set, each layer learns a scale for its read, which starts at this value."""
    rows_per_token: int | None = within(1, 1 << 14, None)
    """Rows for each token of the vocabulary, in place of `tables.rows`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.orders) <= 64, "tables.orders can list at most 64 tables.")

    def inert(self) -> dict[str, str]:
        if not self.orders:
            return dict.fromkeys(self.all_but("orders"), "{}.orders is empty")
        inert = super().inert()
        if self.rows_per_token:
            inert["rows"] = "{}.rows_per_token sizes the tables"
        if self.addressing == "exact":
            inert |= dict.fromkeys(["rows", "rows_per_token", "hashes"], "exact addressing sizes the tables")
        if isinstance(self.layer, int):
            inert["per_layer"] = "{}.layer names one layer"
        if self.injection == "input":
            inert |= dict.fromkeys(["layer", "per_layer"], '{}.injection is "input"')
        return inert

    def parts(self) -> list[str]:
        """`bigram` for the only table of its order; `bigram.0`, `bigram.1` where there are several."""
        return [
            order_name(order) + (f".{copy}" if self.orders.count(order) > 1 else "")
            for order, copy in zip(self.orders, self.copies, strict=True)
        ]

    def without(self, parts: Collection[str]) -> dict[str, Any]:
        named = zip(self.orders, self.parts(), strict=True)
        return {"orders": tuple(n for n, name in named if name not in parts and order_name(n) not in parts)}

    @property
    def copies(self) -> list[int]:
        """Each table's number among those of its order. Retraining without another order keeps it."""
        return [self.orders[:i].count(order) for i, order in enumerate(self.orders)]


class NgramTable(Rows):
    """One order's rows. Each hash has its own rows, and fills its own share of the width."""

    def __init__(
        self, order: int, width: int, settings: Tables, seed: Sequence[int], counts: "Counts | None"
    ) -> None:
        exact = settings.addressing == "exact"
        require(counts is not None or not (exact or settings.min_r), "Exact rows and min_r need counts.")
        kept = counts.r >= settings.min_r if exact and counts is not None else None
        hashes = 1 if exact else settings.hashes
        require(width % hashes == 0, f"A row's width, {width}, must be a multiple of tables.hashes.")
        rows = hashes * settings.rows if kept is None else int(kept.sum())
        super().__init__(rows, width // hashes, settings, seed=seed, bound=(3 / width) ** 0.5)
        self.order, self.tables, self.counts = order, settings, counts
        self.row_of_context = None if kept is None else np.cumsum(kept) - 1
        self.masks: list[tuple[int, int]] = []  # inclusive ranges of r that read no row
        self.hash_seed = self._hash_seed_after(0)

    def reseed(self, times: int) -> None:
        self.hash_seed = self._hash_seed_after(times)

    def _hash_seed_after(self, reseedings: int) -> int:
        return int(np.random.SeedSequence([*self.seed, reseedings]).generate_state(1)[0])

    def allowed(self, contexts: np.ndarray) -> np.ndarray:
        """[..., n] -> [...]: what the counts say. NO_ROW, or else the exact row, or 0 for a hashed one."""
        assert self.counts is not None
        ends = np.arange(contexts.shape[-1], contexts.size + 1, contexts.shape[-1])
        index = self.counts.find(np.ascontiguousarray(contexts, np.int32).ravel(), ends)
        r = np.where(index >= 0, self.counts.r[index], 0)
        allowed = r >= self.tables.min_r
        for low, high in self.masks:
            allowed &= (r < low) | (r > high)
        if self.row_of_context is None:
            return np.where(allowed, 0, NO_ROW).reshape(contexts.shape[:-1])
        return np.where(allowed & (r > 0), self.row_of_context[index], NO_ROW).reshape(contexts.shape[:-1])

    def salts(self) -> Tensor:
        return salts(torch.tensor(self.hash_seed, device="cpu"), self.tables.hashes)

    def index(self, contexts: Tensor, allowed: Tensor | None, salts: Tensor) -> Tensor:
        """[..., n >= order] -> [..., hashes]. A device hashes with `salts` that lie on it."""
        if allowed is not None and self.row_of_context is not None:
            return allowed[..., None]
        contexts, settings = contexts[..., -self.order :], self.tables
        if devices.takes_kernels(contexts):
            hashed = hash_rows(contexts, settings.rows, self.hash_seed, settings.hashes)
        else:
            hashed = hash_salted(contexts, settings.rows, salts)
        return hashed if allowed is None else torch.where(allowed[..., None] < 0, NO_ROW, hashed)


class TableMemory(Memory):
    stateless = True
    salts: Tensor

    def __init__(self, shape: Shape, settings: Tables) -> None:
        super().__init__()
        if settings.rows_per_token:
            settings = replace(settings, rows=settings.rows_per_token * shape.vocab_size)
        self.shape = shape
        self.settings = settings
        self.order = max(settings.orders)
        self.actions = ["mask_rows"] if settings.addressing == "exact" else ["mask_rows", "reseed_hash"]
        self.layers = shape.choose(0 if settings.injection == "input" else settings.layer, "tables.layer")
        self.sites = [
            f"{layer}.{settings.injection}" if settings.injection in GATED else shape.site_before(layer)
            for layer in self.layers
        ]
        self.slices = len(self.layers) if settings.per_layer else 1
        width = settings.width or shape.width
        counted = settings.addressing == "exact" or settings.min_r
        self.tables: dict[str, NgramTable] = {}
        for name, order, copy in zip(settings.parts(), settings.orders, settings.copies, strict=True):
            counts = shape.text.counts(order) if counted and shape.text else None
            self.tables[name] = NgramTable(
                order, self.slices * width, settings, (shape.seed, order, copy), counts
            )
            self.add_module(name.replace(".", "_"), self.tables[name])
        self.register_buffer("salts", self._salts(), persistent=False)

        narrow = self.tables if settings.width else ()
        self.projections = nn.ModuleList(nn.Linear(width, shape.width, bias=False) for _ in narrow)
        self.gate = self.scale = None
        if settings.injection in GATED:
            self.gate = nn.Linear(shape.width, len(self.sites) * shape.heads, bias=False)
            fill_normal(self.gate.weight, 0.02, shape.seed, "gate.weight")
        if settings.scale is not None:
            self.scale = nn.Parameter(torch.full((len(self.sites),), float(settings.scale)))

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        at = self.sites.index(site)
        if at == 0:
            batch.kept["rows"] = [
                table(table.index(batch.contexts, batch.kept.get(name), self.salts[number])).flatten(-2)
                for number, (name, table) in enumerate(self.tables.items())
            ]
        reads: dict[str, Tensor] = {}
        for number, (table, read) in enumerate(zip(self.tables.values(), batch.kept["rows"], strict=True)):
            read = read.chunk(self.slices, -1)[at] if self.slices > 1 else read
            read = self.projections[number](read) if self.projections else read
            name = order_name(table.order)
            reads[name] = reads[name] + read if name in reads else read
        if self.gate is not None:
            entering = batch.hidden[f"{self.layers[at]}.values"]
            heads = self.shape.heads
            gate = F.linear(F.layer_norm(entering, entering.shape[-1:]), self.gate.weight.split(heads)[at])
            gate = 2 * gate.sigmoid()[..., None]  # one for each head
            reads = {
                name: (read.unflatten(-1, (heads, -1)) * gate).flatten(2) for name, read in reads.items()
            }
        if self.scale is not None:
            reads = {name: read * self.scale[at] for name, read in reads.items()}
        for name, read in reads.items():
            batch.watch(name, read)
        first, *others = reads.values()
        return sum(others, first)

    def look_up(self, contexts: np.ndarray) -> dict[str, np.ndarray]:
        return {name: each.allowed(contexts) for name, each in self.tables.items() if each.counts is not None}

    def pathways(self) -> dict[str, list[nn.Module]]:
        named: dict[str, list[nn.Module]] = {}
        for name, table in self.tables.items():
            for alias in dict.fromkeys([order_name(table.order), name]):
                named.setdefault(alias, []).append(table)
        return named

    def intervene(self, past: Sequence[Intervention]) -> None:
        for table in self.tables.values():
            table.reseed(sum(each.action == "reseed_hash" for each in past))
            table.masks = [each.r for each in past if each.r is not None]
            if table.masks and table.counts is None and self.shape.text:
                table.counts = self.shape.text.counts(table.order)
        self.salts.copy_(self._salts())

    def _salts(self) -> Tensor:
        return torch.stack([table.salts() for table in self.tables.values()])

    def occupancy(self) -> dict[str, np.ndarray]:
        """Of each table's first hash."""
        settings, text, found = self.settings, self.shape.text, {}
        for name, table in self.tables.items() if settings.addressing == "hashed" else ():
            found[name] = np.zeros(settings.rows, np.int64)
            for part in text.counts_in_parts(table.order) if text else ():
                contexts = torch.from_numpy(part.packing.to_columns(part.keys[part.r >= settings.min_r])).T
                np.add.at(found[name], hash_rows(contexts, settings.rows, table.hash_seed).numpy().ravel(), 1)
        return found


def order_name(order: int) -> str:
    return ORDER_NAMES.get(order, f"{order}gram")
