"""Sequences as tensors, and what a model makes of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.rows import gather_contexts
from .sequences import Sequences

LookedUp = dict[str, dict[str, Tensor]]  # by memory


class Needs(NamedTuple):
    """What a model wants beside its inputs."""

    order: int = 1  # tokens of context
    look_up: Callable[[np.ndarray, torch.device], LookedUp] = lambda contexts, device: {}


INPUTS_ALONE = Needs()


@dataclass(frozen=True)
class Examples:
    """A batch with its targets, which no memory and no backbone is shown."""

    contexts: Tensor  # [B, T, n]: the tokens before each cell
    resets: Tensor  # [B, T]
    scored: Tensor | None  # which of the B * T cells have a target; None when all do
    targets: Tensor  # [scored]
    idx: np.ndarray  # [scored]
    looked_up: LookedUp = field(default_factory=dict)

    @property
    def inputs(self) -> Tensor:
        return self.contexts[..., -1].contiguous()

    def pick(self, states: Tensor) -> Tensor:
        """[B, T, ...] -> [scored, ...]"""
        states = states.flatten(0, 1)
        return states if self.scored is None else states.index_select(0, self.scored)


class Output(NamedTuple):
    loss: Tensor  # summed over the scored targets
    losses: Tensor  # [scored]
    injected: dict[str, Tensor]  # by pathway: the sum over cells of the mean square
    guessed: Tensor | None = None  # [scored]: whether the target is the likeliest token, if that was asked


def make_examples(
    sequences: Sequences, rows: np.ndarray, device: torch.device, needs: Needs = INPUTS_ALONE
) -> Examples:
    cells, stream = sequences.cells(rows), sequences.stream
    places, reach = cells.place.ravel(), cells.reach.ravel()
    contexts = gather_contexts(stream.tokens, places, reach, needs.order, stream.start)
    contexts = contexts.reshape(*cells.place.shape, needs.order)
    scored = np.flatnonzero(cells.idx >= 0)
    return Examples(
        send(contexts.astype(np.int64), device),
        send(cells.resets, device),
        None if len(scored) == cells.idx.size else send(scored, device),
        send(cells.target.ravel()[scored].astype(np.int64), device),
        cells.idx.ravel()[scored],
        needs.look_up(contexts, device),
    )


def contexts_of(inputs: Tensor, order: int, separator: int | None, filler: int) -> Tensor:
    """[B, T] -> [B, T, order]: the inputs up to each, with `filler` from the last separator back."""
    contexts = torch.nn.functional.pad(inputs, (order - 1, 0), value=filler).unfold(1, order, 1)
    if separator is None:
        return contexts
    is_cut_off = (contexts == separator).flip(-1).cumsum(-1).flip(-1) > 0
    return contexts.masked_fill(is_cut_off, filler)


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
