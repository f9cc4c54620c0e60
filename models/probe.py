"""Score fixed sequences with frozen weights. Live models, checkpoints and audits all come through here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .batch import INPUTS_ALONE, Examples, Needs, Output, make_examples
from .devices import fetch
from .runtime import Spread, in_turn
from .sequences import Sequences


class Packed(NamedTuple):
    """Some outputs as one tensor, so that one copy brings them to the host."""

    values: Tensor  # each pathway's sum of squares, then the losses, then any guesses
    pathways: tuple[str, ...]

    @classmethod
    def of(cls, outputs: list[Output]) -> "Packed":
        pathways = tuple(outputs[0].injected)
        squares = [[each.injected.get(name, each.loss * 0) for name in pathways] for each in outputs]
        summed = [torch.stack([torch.stack(each) for each in squares]).sum(0)] if pathways else []
        guesses = [each.guessed for each in outputs if each.guessed is not None]
        return cls(torch.cat([*summed, *(each.losses for each in outputs), *guesses]).detach(), pathways)


class Arriving:
    """Packed outputs on their way to the host. `idx` is -1 for the cells that only fill out a batch."""

    def __init__(self, idx: np.ndarray, packed: Packed) -> None:
        self.idx = idx
        self.pathways = packed.pathways
        self.values = fetch(packed.values)


@dataclass(frozen=True)
class Scores:
    """Per-target losses, in order of idx."""

    idx: np.ndarray
    losses: np.ndarray
    rms: dict[str, float]  # of what the memories added at these targets
    guessed: np.ndarray | None = None

    @classmethod
    def gather(cls, parts: list[Arriving]) -> "Scores":
        """The one place where the host waits for the device."""
        squares, columns = dict.fromkeys(parts[0].pathways, 0.0), []
        for part in parts:
            values = part.values().numpy()
            for name, square in zip(part.pathways, values[: len(part.pathways)].tolist(), strict=True):
                squares[name] = squares.get(name, 0.0) + square
            columns.append(values[len(part.pathways) :].reshape(-1, len(part.idx)))
        idx = np.concatenate([part.idx for part in parts])
        losses, *guessed = np.concatenate(columns, axis=1)
        scored = slice(None) if idx.min() >= 0 else idx >= 0
        rms = {name: (total / len(idx[scored])) ** 0.5 for name, total in squares.items()}
        return cls(idx[scored], losses[scored], rms, guessed[0][scored] > 0 if guessed else None)

    @property
    def mean(self) -> float:
        return float(self.losses.mean(dtype=np.float64))


def batches_of(sequences: Sequences, rows_at_once: int) -> list[np.ndarray]:
    return np.split(np.arange(len(sequences)), range(rows_at_once, len(sequences), rows_at_once))


def probe(
    model: Callable[[Examples], Output],
    sequences: Sequences,
    rows_at_once: int,
    device: torch.device | str = "cpu",
    spread: Spread = in_turn,
    needs: Needs = INPUTS_ALONE,
) -> Scores:
    """Every target of `sequences`, eagerly."""

    def score(rows: np.ndarray) -> Arriving:
        idx, examples = make_examples(sequences, rows, needs)
        with torch.no_grad():
            return Arriving(idx, Packed.of([model(examples.to(device))]))

    return Scores.gather(spread(score, batches_of(sequences, rows_at_once)))
