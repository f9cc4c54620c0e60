"""N-gram memory: tables whose rows are chosen by the last few tokens."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels.rows import gather_contexts, hash_rows
from .addressing import NO_SEPARATOR, Addressing, checksum
from .batch import send
from .settings import Tables, require
from .sparse_gradients import takes_sparse_gradient

if TYPE_CHECKING:
    from ..kernels.lookup import Counts


class Table(nn.Module):
    """One order's rows. Each hash has its own rows and fills its own share of the width."""

    saved_addressing: Tensor

    def __init__(
        self,
        order: int,
        width: int,
        settings: Tables,
        seed: Sequence[int],
        counts: "Counts | None",
        separator: int | None,
    ) -> None:
        super().__init__()
        self.order, self.settings, self.seed, self.counts = order, settings, seed, counts
        self.masks: list[tuple[int, int]] = []  # inclusive ranges of r that read no row
        exact = settings.addressing == "exact"
        require(counts is not None or not (exact or settings.min_r), "Exact rows and min_r need counts.")
        self.addressing = Addressing(
            hash_seed=self._hash_seed_after(0),
            order=order,
            separator=NO_SEPARATOR if separator is None else int(separator),
            exact=exact,
            hashes=settings.hashes,
            rows=0 if exact else settings.rows,
            min_r=settings.min_r,
            counts=checksum(counts) if counts is not None and (exact or settings.min_r) else 0,
        )
        # The buffer goes wherever the weights go. Reads use the copy above, so as not to wait for a GPU.
        self.register_buffer("saved_addressing", self.addressing.to_buffer())
        if exact and counts is not None:
            kept = counts.r >= settings.min_r
            self.row_of_context = np.cumsum(kept) - 1
            shape = int(kept.sum()), width
        else:
            shape = settings.hashes * settings.rows, width // settings.hashes
        # One more row, always zero, for positions that have none. numpy asks for huge pages; torch does not.
        self.weight = nn.Parameter(torch.from_numpy(np.zeros((shape[0] + 1, shape[1]), np.float32)))
        self.bound = (3 / width) ** 0.5
        if settings.init == "uniform":
            self.reset()

    def reset(self) -> None:
        """Back to the initial rows."""
        self.weight.detach()[-1] = 0  # `to_empty` leaves anything there
        weight = self.weight.detach()[:-1]
        if self.settings.init == "zero":
            weight.zero_()
            return
        in_place = weight.is_cpu and weight.dtype == torch.float32
        values = weight.numpy() if in_place else np.empty(weight.shape, np.float32)
        np.random.default_rng(self.seed).random(dtype=np.float32, out=values)
        weight.copy_(torch.from_numpy(values)).mul_(2 * self.bound).sub_(self.bound)

    @property
    def hash_seed(self) -> int:
        return self.addressing.hash_seed

    def reseed(self, times: int) -> None:
        if (hash_seed := self._hash_seed_after(times)) != self.hash_seed:
            self.addressing = self.addressing._replace(hash_seed=hash_seed)
            self.saved_addressing.copy_(self.addressing.to_tensor())

    def _hash_seed_after(self, reseedings: int) -> int:
        return int(np.random.SeedSequence([*self.seed, reseedings]).generate_state(1)[0])

    def adopt(self, saved_addressing: Tensor) -> None:
        """Read the rows that the table which saved this would read, or refuse."""
        saved = Addressing.from_tensor(saved_addressing)
        if saved != self.addressing:
            self.addressing.require_same_but_for_seed(saved)
            self.addressing = saved

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # Weights that come alone, as in the trainer's checkpoints, leave the addressing as it is.
        self.adopt(state_dict.setdefault(f"{prefix}saved_addressing", self._addressing_cells()))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Table":
        # Moves and casts come through here, and so does `to_empty`, which would leave the buffer unwritten.
        cells = self._addressing_cells()
        super()._apply(fn, recurse)
        if self.saved_addressing is not cells:
            self.saved_addressing.copy_(cells)
        return self

    def _addressing_cells(self) -> Tensor:
        """The buffer, unless it is on `meta` and so has no values."""
        return self.addressing.to_tensor() if self.saved_addressing.is_meta else self.saved_addressing

    def rows(self, contexts: np.ndarray) -> np.ndarray:
        """[positions, n >= order] -> [positions, hashes], with -1 for no row."""
        settings = self.settings
        hashed = hash_rows(contexts, self.order, settings.hashes, settings.rows, self.hash_seed)
        if self.counts is None:
            return hashed
        index = self.counts.find(contexts.ravel(), np.arange(1, len(contexts) + 1) * contexts.shape[1])
        r = np.where(index >= 0, self.counts.r[index], 0)
        allowed = r >= settings.min_r
        for low, high in self.masks:
            allowed &= (r < low) | (r > high)
        if settings.addressing == "exact":
            return np.where(allowed & (r > 0), self.row_of_context[index], -1)[:, None]
        return np.where(allowed[:, None], hashed, -1)

    def forward(self, contexts: np.ndarray, sparse: bool = True) -> Tensor:
        """[B, T, n] -> [B, T, width]"""
        rows, device = self.rows(contexts.reshape(-1, contexts.shape[-1])), self.weight.device
        if self.counts is None:
            read = F.embedding(send(rows, device), self.weight, sparse=sparse)
        else:
            read = F.embedding(send(rows % len(self.weight), device), self.weight, sparse=sparse)
            read = read * send(rows >= 0, device)[..., None]
        return read.view(*contexts.shape[:2], -1)


class NgramMemory(nn.Module):
    """Add `memory(inputs)` to any model's token embeddings.

    Its gradients are dense, as most optimisers need. `sparse=True` makes them sparse, as it does an
    `nn.Embedding`'s, for `torch.optim.SparseAdam`. `TableOptimizer` trains it either way, and asks for
    sparse ones itself, so that a step costs the same for any number of rows.
    With a `separator`, no n-gram reaches back past one.
    """

    def __init__(
        self,
        width: int,
        settings: Tables | None = None,
        *,
        separator: int | None = None,
        seed: int = 0,
        counts: "Mapping[int, Counts] | None" = None,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        self.settings = settings = settings or Tables()
        require(width % settings.hashes == 0, "The width must be a multiple of the number of hashes.")
        self.separator, self.sparse = separator, sparse
        # Seeds ignore the tables of other orders, so retraining without one keeps the rest.
        copies = [settings.orders[:i].count(order) for i, order in enumerate(settings.orders)]
        for name, order, copy in zip(settings.names, settings.orders, copies, strict=True):
            table = Table(order, width, settings, (seed, order, copy), (counts or {}).get(order), separator)
            self.add_module(name.replace(".", "_"), table)

    @property
    def tables(self) -> list[Table]:
        return [table for table in self.children() if isinstance(table, Table)]

    def read(self, contexts: np.ndarray) -> dict[int, Tensor]:
        """The summed rows of each order. Their gradients are sparse."""
        reads: dict[int, Tensor] = {}
        for table in self.tables:
            read = table(contexts)
            reads[table.order] = reads[table.order] + read if table.order in reads else read
        return reads

    @torch.compiler.disable
    def forward(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        """[B, T] token ids -> [B, T, width]. Position t reads the n-grams that end at input t."""
        tokens, column = inputs.cpu().numpy(), np.arange(inputs.shape[1])
        reach = column - np.maximum.accumulate(np.where(tokens == self.separator, column, -1), axis=1)
        places, order = np.arange(1, tokens.size + 1), max(self.settings.orders)
        contexts = gather_contexts(tokens.ravel(), places, reach.ravel(), order, -1)
        contexts, reads = contexts.reshape(*tokens.shape, order), []
        for table in self.tables:
            table.adopt(table.saved_addressing)  # DistributedDataParallel writes rank 0's into the buffer
            reads.append(table(contexts, self.sparse or takes_sparse_gradient(table.weight)))
        return sum(reads[1:], reads[0])
