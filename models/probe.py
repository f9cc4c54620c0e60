"""Score fixed sequences with frozen weights. Live models, checkpoints and audits all come through here."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .batch import Batch, make_batch
from .gpt import Output
from .runtime import Spread, in_turn
from .sequences import Sequences


@dataclass(frozen=True)
class Scores:
    """Per-target losses, in order of idx."""

    idx: np.ndarray
    losses: np.ndarray
    rms: dict[str, float]  # of what the tables injected at these targets

    @classmethod
    def gather(cls, parts: list[tuple[np.ndarray, Output]]) -> "Scores":
        """The one place where the host waits for the device."""
        idx = np.concatenate([idx for idx, _ in parts])
        losses = torch.cat([output.losses for _, output in parts]).cpu().numpy()
        squares = {name: sum(output.injected[name] for _, output in parts) for name in parts[0][1].injected}
        return cls(idx, losses, {name: (float(total) / len(idx)) ** 0.5 for name, total in squares.items()})

    @property
    def mean(self) -> float:
        return float(self.losses.mean(dtype=np.float64))


def probe(
    model: Callable[[Batch], Output],
    sequences: Sequences,
    rows_at_once: int,
    device: torch.device | str = "cpu",
    spread: Spread = in_turn,
    precision: Callable[[], AbstractContextManager[Any]] = nullcontext,
    order: int = 1,
) -> Scores:
    """Every target of `sequences`, in float32 unless `precision` gives an autocast.

    `order` is how many tokens before each target the model's tables read.
    """

    def score(first: int) -> tuple[np.ndarray, Output]:
        rows = np.arange(first, min(first + rows_at_once, len(sequences)))
        batch = make_batch(sequences, rows, order, torch.device(device))
        with torch.no_grad(), precision():
            return batch.idx, model(batch)

    return Scores.gather(spread(score, range(0, len(sequences), rows_at_once)))
