"""Score fixed sequences with frozen weights. Live models, checkpoints and audits all come through here."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .batch import INPUTS_ALONE, Examples, Needs, Output, make_examples
from .runtime import Spread, in_turn
from .sequences import Sequences


@dataclass(frozen=True)
class Scores:
    """Per-target losses, in order of idx."""

    idx: np.ndarray
    losses: np.ndarray
    rms: dict[str, float]  # of what the memories added at these targets
    guessed: np.ndarray | None = None

    @classmethod
    def gather(cls, parts: list[tuple[np.ndarray, Output]]) -> "Scores":
        """The one place where the host waits for the device."""
        idx = np.concatenate([idx for idx, _ in parts])
        losses = torch.cat([output.losses for _, output in parts]).cpu().numpy()
        squares = {
            name: sum(each.injected.get(name, 0) for _, each in parts) for name in parts[0][1].injected
        }
        rms = {name: (float(total) / len(idx)) ** 0.5 for name, total in squares.items()}
        guessed = [output.guessed for _, output in parts if output.guessed is not None]
        return cls(idx, losses, rms, torch.cat(guessed).cpu().numpy() if guessed else None)

    @property
    def mean(self) -> float:
        return float(self.losses.mean(dtype=np.float64))


def probe(
    model: Callable[[Examples], Output],
    sequences: Sequences,
    rows_at_once: int,
    device: torch.device | str = "cpu",
    spread: Spread = in_turn,
    precision: Callable[[], AbstractContextManager[Any]] = nullcontext,
    needs: Needs = INPUTS_ALONE,
) -> Scores:
    """Every target of `sequences`, in float32 unless `precision` gives an autocast."""

    def score(first: int) -> tuple[np.ndarray, Output]:
        rows = np.arange(first, min(first + rows_at_once, len(sequences)))
        examples = make_examples(sequences, rows, torch.device(device), needs)
        with torch.no_grad(), precision():
            return examples.idx, model(examples)

    return Scores.gather(spread(score, range(0, len(sequences), rows_at_once)))
