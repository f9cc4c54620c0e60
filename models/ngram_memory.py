"""N-gram tables for somebody else's model and loop. They save, cast and distribute as an embedding does."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..kernels.errors import require
from .addressing import NO_SEPARATOR, Addressing, checksum
from .batch import contexts_of, send
from .memories.tables import NgramTable, Tables
from .sparse_gradients import is_distributed

if TYPE_CHECKING:
    from ..kernels.lookup import Counts

FOR_OUR_MODELS = ("per_layer", "width", "scale", "rows_per_token")


class SavedTable(NgramTable):
    """Its state dict also holds what decides which row a context reads."""

    saved_addressing: Tensor
    _adopted: object = None

    def __init__(
        self,
        order: int,
        width: int,
        settings: Tables,
        seed: Sequence[int],
        counts: "Counts | None",
        separator: int | None,
    ) -> None:
        super().__init__(order, width, settings, seed, counts)
        exact = settings.addressing == "exact"
        self._addressing = Addressing(
            hash_seed=self.hash_seed,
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

    @property
    def addressing(self) -> Addressing:
        return self._addressing._replace(hash_seed=self.hash_seed)

    def reseed(self, times: int) -> None:
        super().reseed(times)
        self.saved_addressing.copy_(self.addressing.to_tensor())

    def adopt(self, saved_addressing: Tensor) -> None:
        """Read the rows that the table which saved this would read, or refuse."""
        saved = Addressing.from_tensor(saved_addressing)
        if saved != self.addressing:
            self.addressing.require_same_but_for_seed(saved)
            self.hash_seed = saved.hash_seed

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # Weights that come alone leave the addressing as it is.
        self.adopt(state_dict.setdefault(f"{prefix}saved_addressing", self._addressing_cells()))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "SavedTable":
        # Moves and casts come through here, and so does `to_empty`, which would leave the buffer unwritten.
        cells = self._addressing_cells()
        super()._apply(fn, recurse)
        if self.saved_addressing is not cells:
            self.saved_addressing.copy_(cells)
        return self

    def _addressing_cells(self) -> Tensor:
        """The buffer, unless it is on `meta` and so has no values."""
        return self.addressing.to_tensor() if self.saved_addressing.is_meta else self.saved_addressing

    def forward(self, contexts: Tensor) -> Tensor:  # type: ignore[override]
        """[B, T, n] -> [B, T, width]"""
        cells, device = self.saved_addressing, contexts.device
        # An average, or DistributedDataParallel, may write another seed there. Reading a GPU's takes a wait.
        stamp = id(cells), device, None if cells.is_inference() else cells._version
        if cells.is_cpu or is_distributed() or stamp != self._adopted:
            self.adopt(cells)
            self._adopted, self._salts = stamp, send(self.salts(), device)
        allowed = None
        if self.counts is not None:
            allowed = send(torch.from_numpy(self.allowed(contexts.cpu().numpy())), device)
        return super().forward(self.index(contexts, allowed, self._salts)).flatten(-2)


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
        for key in FOR_OUR_MODELS:
            require(getattr(settings, key) == getattr(Tables, key), f"{key} is no setting of an NgramMemory.")
        self.separator = separator
        for name, order, copy in zip(settings.parts(), settings.orders, settings.copies, strict=True):
            table = SavedTable(
                order, width, settings, (seed, order, copy), (counts or {}).get(order), separator
            )
            table.sparse = sparse
            self.add_module(name.replace(".", "_"), table)

    @property
    def tables(self) -> list[SavedTable]:
        return [table for table in self.children() if isinstance(table, SavedTable)]

    @torch.compiler.disable
    def forward(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        """[B, T] token ids -> [B, T, width]. Position t reads the n-grams that end at input t."""
        inputs = inputs.to(self.tables[0].weight.device, torch.int64)
        contexts = contexts_of(inputs, max(self.settings.orders), self.separator, -1)
        reads: list[Tensor] = [table(contexts) for table in self.tables]
        return sum(reads[1:], reads[0])
