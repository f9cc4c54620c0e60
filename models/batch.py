"""Sequences as tensors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..kernels.rows import gather_contexts
from .sequences import Sequences


@dataclass(frozen=True)
class Batch:
    contexts: np.ndarray  # [B, T, n]: the tokens before each cell, for the tables
    inputs: Tensor  # [B, T]
    resets: Tensor  # [B, T]
    scored: Tensor | None  # which of the B * T cells have a target; None when all do
    targets: Tensor  # [scored]
    idx: np.ndarray  # [scored]

    def pick(self, states: Tensor) -> Tensor:
        """[B, T, ...] -> [scored, ...]"""
        states = states.flatten(0, 1)
        return states if self.scored is None else states.index_select(0, self.scored)


def make_batch(sequences: Sequences, rows: np.ndarray, order: int, device: torch.device) -> Batch:
    cells, stream = sequences.cells(rows), sequences.stream
    contexts = gather_contexts(stream.tokens, cells.place.ravel(), cells.reach.ravel(), order, stream.start)
    contexts = contexts.reshape(*cells.place.shape, order)
    scored = np.flatnonzero(cells.idx >= 0)
    return Batch(
        contexts,
        send(contexts[..., -1].astype(np.int64), device),
        send(cells.resets, device),
        None if len(scored) == cells.idx.size else send(scored, device),
        send(cells.target.ravel()[scored].astype(np.int64), device),
        cells.idx.ravel()[scored],
    )


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
