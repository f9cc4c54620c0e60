"""Rows: an embedding whose training step costs the same however many rows it has."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels.errors import require
from ..kernels.threads import on_all_cores
from .hashing import mix
from .sections import MemorySettings, within
from .sparse_gradients import takes_sparse_gradient

NO_ROW = -1
FILLED_AT_ONCE = 1 << 22  # even, as the generator makes two numbers of each word


@dataclass(frozen=True, kw_only=True)
class RowSettings(MemorySettings):
    """How rows start and learn. The settings of every memory with rows include these."""

    init: Literal["uniform", "zero"] = "uniform"
    """`uniform` draws each number from ±√(3/width). `zero` starts with a memory that adds nothing."""
    optimizer: Literal["rmsprop", "adamw", "sgd"] = "rmsprop"
    """`rmsprop`, `adamw` or `sgd`."""
    lr: float = within(0, 10**6, 0.05)
    """The rows' learning rate. It follows the run's schedule."""
    beta1: float = within(0, 0.999999, 0.9)
    """The decay of the first moment, for `adamw`."""
    beta2: float = within(0, 0.999999, 0.99)
    """The decay of the second moment, for `rmsprop` and `adamw`."""
    weight_decay: float = within(0, 10, 0.0)
    """Weight decay, for `adamw`."""
    second_moment: Literal["each", "row"] = "each"
    """`each` keeps one for each number. `row` keeps one for each row, of its mean squared gradient, which
    halves the memory that `rmsprop` takes."""
    idle_decay: float = within(0, 1, 0.0)
    """α: before a row is updated, it shrinks by the share min(1, α × the steps since its last update)."""
    dropout: float = within(0, 0.99, 0.0)
    """In training, the chance that a read gives zeros and teaches its row nothing. The other reads are scaled
    up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.lr * self.weight_decay < 1, "The rows' lr x weight_decay must be below 1.")

    def inert(self) -> dict[str, str]:
        inert = {}
        if self.optimizer != "adamw":
            inert |= dict.fromkeys(["beta1", "weight_decay"], '{}.optimizer is not "adamw"')
        if self.optimizer == "sgd":
            inert |= dict.fromkeys(["beta2", "second_moment"], '{}.optimizer is "sgd"')
        return inert


@dataclass
class Tape:
    """Each call of some rows in one forward pass of training. The gradient stops at what they read.

    A handle is zeros that were added to a read, so its gradient is the read's.
    """

    step: int | Tensor
    handles: list[Tensor]
    rows: list["Rows"] = field(default_factory=list)
    indices: list[Tensor] = field(default_factory=list)


_local = threading.local()  # unlike a ContextVar, the compiler can read it
_most_held: ContextVar[int | None] = ContextVar("most_held", default=None)


@contextmanager
def taping(step: int | Tensor, handles: list[Tensor] | None = None) -> Iterator[Tape]:
    """The `handles` of a pass with the same shapes can serve again."""
    _local.tape = Tape(step, list(handles or ()))
    try:
        yield _local.tape
    finally:
        _local.tape = None


@contextmanager
def holding_at_most(rows: int) -> Iterator[None]:
    """Rows made in here hold so few, and share them out among their indices: for sizing and checking."""
    token = _most_held.set(rows)
    try:
        yield
    finally:
        _most_held.reset(token)


class Rows(nn.Module):
    """[...] indices -> [..., width]. The index -1 reads zeros. Keywords are those of `RowSettings`."""

    sparse = False  # outside gramgap's trainer: whether its gradient is always sparse

    def __init__(
        self,
        rows: int,
        width: int,
        settings: RowSettings | None = None,
        *,
        seed: Sequence[int] | None = None,
        bound: float | None = None,
        **changes: Any,
    ) -> None:
        super().__init__()
        require(rows >= 0 and width > 0, f"Rows needs a number of rows and a width, not {rows} and {width}.")
        self.settings = replace(settings or RowSettings(), **changes)
        self.size, self.width = int(rows), int(width)
        self.seed = [int(torch.randint(1 << 62, (), device="cpu"))] if seed is None else seed
        self.bound = (3 / width) ** 0.5 if bound is None else bound
        self.is_stand_in = _most_held.get() is not None
        self.held = min(self.size, _most_held.get() or self.size)
        # One more row, always zero, for the index -1. numpy asks for huge pages; torch does not.
        self.weight = nn.Parameter(torch.from_numpy(np.zeros((self.held + 1, self.width), np.float32)))
        if self.settings.init == "uniform":
            self.reset()

    def __len__(self) -> int:
        return self.size

    def extra_repr(self) -> str:
        return f"{self.size}, {self.width}"

    def reset(self) -> None:
        """Back to the initial rows."""
        self.clear_spare()  # `to_empty` leaves anything there
        weight = self.weight.detach()[:-1]
        if self.settings.init == "zero":
            weight.zero_()
            return
        in_place = weight.is_cpu and weight.dtype == torch.float32
        values = weight.numpy() if in_place else np.empty(weight.shape, np.float32)

        def fill(first: int) -> None:
            part = values.reshape(-1)[first : first + FILLED_AT_ONCE]
            generator = np.random.PCG64(self.seed)
            np.random.Generator(generator.advance(first // 2)).random(dtype=np.float32, out=part)
            part *= np.float32(2 * self.bound)
            part -= np.float32(self.bound)

        on_all_cores(fill, range(0, values.size, FILLED_AT_ONCE))
        if not in_place:
            weight.copy_(torch.from_numpy(values))

    def clear_spare(self) -> None:
        self.weight.detach()[-1].zero_()

    def forward(self, index: Tensor) -> Tensor:
        tape = getattr(_local, "tape", None)
        dropout = self.settings.dropout * self.training
        if self.is_stand_in:
            index = self._among_those_held(index)
        if dropout:
            index = torch.where(self._chances(index, tape) < dropout, NO_ROW, index)
        rows = torch.where(index < 0, self.held, index)
        if tape is None:
            sparse = self.sparse or takes_sparse_gradient(self.weight)
            read = F.embedding(rows, self.weight, sparse=sparse) * (index >= 0)[..., None]
        else:
            read = F.embedding(rows, self.weight.detach())
            if self.training:
                if len(tape.handles) == len(tape.rows):
                    tape.handles.append(read.new_zeros(()).expand(read.shape).detach().requires_grad_())
                read = read + tape.handles[len(tape.rows)]
                tape.rows.append(self)
                tape.indices.append(rows)
        return read / (1 - dropout) if dropout else read

    def _among_those_held(self, index: Tensor) -> Tensor:
        """Only a stand-in can afford to look at its indices."""
        is_known = (index >= NO_ROW) & (index < self.size)
        require(
            bool(is_known.all()),
            f"This Rows has {self.size:,} rows, and was asked for {index[~is_known][:1].tolist()}.",
        )
        return torch.where(index < 0, index, index % max(self.held, 1))

    def _chances(self, index: Tensor, tape: Tape | None) -> Tensor:
        """In training, a hash of the step, the row and the position, so that threads cannot change it."""
        if tape is None:
            return torch.rand(index.shape, device=index.device)
        position = torch.arange(index.shape[1:].numel(), device=index.device).view(index.shape[1:])
        salt = sum(self.seed) % (1 << 40) + (tape.step << 40)
        return (mix(mix(index.long() + salt) + position) & 0xFFFFFF) / (1 << 24)
