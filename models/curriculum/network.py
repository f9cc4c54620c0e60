"""A network sees one frame a tick, and carries nothing from tick to tick but its state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..designs import Part
from .screen import unpack

State = tuple[Tensor, ...]  # each (trial, ...)


@dataclass(frozen=True)
class Frames:
    """One tick's frames, (trial,), or a film of them, (tick, trial)."""

    packed: np.ndarray  # (..., 2, 32, SLOTS)

    @property
    def pixels(self) -> Tensor:
        """(..., 2, 32, 128), each 0.0 or 1.0."""
        return torch.from_numpy(unpack(self.packed)).float()

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: Any) -> "Frames":
        return Frames(self.packed[index])


class Response(NamedTuple):
    logits: Tensor  # (tick, trial, character)
    state: State
    indecision: Tensor | float = 0.0  # how far any gates were from open or shut, which training penalises


class Network(nn.Module):
    """Define `initial_state`, and `forward` or `watch`. Each of those two is otherwise made of the other."""

    skips_empty_frames = False  # if so, training empties each trial's frames after its last target
    weight_decay = 0.01  # unless the run's settings give one

    def undecayed_parameters(self) -> list[Tensor]:
        return []

    def initial_state(self, trials: int) -> State:
        raise NotImplementedError

    def forward(self, frame: Frames, state: State) -> tuple[Tensor, State]:
        """One tick: (trial, character) logits, and the next state."""
        logits, state, *_ = self.watch(frame[None], state)
        return logits[0], state

    def watch(self, film: Frames, state: State) -> Response:
        """Many ticks at once, for training. It must give what one tick at a time does."""
        every_tick = []
        for tick in range(len(film)):
            logits, state = self(film[tick], state)
            every_tick.append(logits)
        return Response(torch.stack(every_tick), state)


def build_network(part: Part, seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return part.build()
