"""Sequences as tensors, and what a model makes of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..kernels.rows import gather_contexts
from .devices import pinned
from .sequences import Sequences

LookedUp = dict[str, dict[str, Tensor]]  # by memory


class Needs(NamedTuple):
    """What a model wants beside its inputs."""

    order: int = 1  # tokens of context
    look_up: Callable[[np.ndarray], LookedUp] = lambda contexts: {}


INPUTS_ALONE = Needs()


class Examples(NamedTuple):
    """A batch with its targets, which no memory and no backbone is shown.

    Cells with no target are left out by `scored`, which saves work, or by `counted`, which keeps shapes.
    """

    contexts: Tensor  # [B, T, n]: the tokens before each cell
    resets: Tensor  # [B, T]
    targets: Tensor  # [scored]
    looked_up: LookedUp
    scored: Tensor | None = None  # indices among the B * T cells
    counted: Tensor | None = None  # [B * T] of ones and zeros

    @property
    def inputs(self) -> Tensor:
        return self.contexts[..., -1].contiguous()

    def pick(self, states: Tensor) -> Tensor:
        """[B, T, ...] -> [scored, ...]"""
        states = states.flatten(0, 1)
        return states if self.scored is None else states.index_select(0, self.scored)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Examples":
        return tree_map_only(Tensor, change, self)

    def to(self, device: torch.device | str) -> "Examples":
        return self.map(lambda each: send(each, torch.device(device)))

    def uncounted(self) -> "Examples":
        return self._replace(counted=torch.zeros(len(self.targets)))


class Output(NamedTuple):
    loss: Tensor  # summed over the scored targets
    losses: Tensor  # [scored]
    injected: dict[str, Tensor]  # by pathway: the sum over cells of the mean square
    guessed: Tensor | None = None  # [scored]: whether the target is the likeliest token, if that was asked


def make_examples(
    sequences: Sequences, rows: np.ndarray, needs: Needs = INPUTS_ALONE, fill_to: int | None = None
) -> tuple[np.ndarray, Examples]:
    """On the host, with the idx of each target.

    With `fill_to`, there are so many rows, and every cell is a target. Those of idx -1 are not counted.
    The rows that fill it out repeat the others, so they read no table row that the batch would not.
    """
    cells = sequences.cells(rows if fill_to is None else np.resize(rows, fill_to))
    stream = sequences.stream
    contexts = gather_contexts(
        stream.tokens, cells.place.ravel(), cells.reach.ravel(), needs.order, stream.start
    )
    contexts = contexts.reshape(*cells.place.shape, needs.order)
    idx = cells.idx.ravel()
    targets = cells.target.ravel()
    scored = None
    counted = None
    if fill_to is not None:
        idx[len(rows) * contexts.shape[1] :] = -1
        counted = torch.from_numpy((idx >= 0).astype(np.float32))
    elif idx.min() < 0:
        kept = np.flatnonzero(idx >= 0)
        idx = idx[kept]
        targets = targets[kept]
        scored = torch.from_numpy(kept)
    tensors = map(torch.from_numpy, (contexts.astype(np.int64), cells.resets, targets.astype(np.int64)))
    return idx, Examples(*tensors, looked_up=needs.look_up(contexts), scored=scored, counted=counted)


def contexts_of(inputs: Tensor, order: int, separator: int | None, filler: int) -> Tensor:
    """[B, T] -> [B, T, order]: the inputs up to each, with `filler` from the last separator back."""
    contexts = torch.nn.functional.pad(inputs, (order - 1, 0), value=filler).unfold(1, order, 1)
    if separator is None:
        return contexts
    is_cut_off = (contexts == separator).flip(-1).cumsum(-1).flip(-1) > 0
    return contexts.masked_fill(is_cut_off, filler)


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the host, without waiting for the device."""
    return pinned(tensor, device).to(device, non_blocking=True)
