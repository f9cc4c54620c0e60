"""Networks that see one frame a tick, and carry nothing from tick to tick but their state."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .glyphs import CHARACTERS
from .problems import MAX_PROMPT
from .retina import Retina
from .screen import MAX_WRITING, cursor_at_start_of_output
from .settings import NetworkName
from .worksheet import Worksheet

State = tuple[Tensor, ...]  # each (trial, ...); all zeros before the first frame

GLIMPSE = 24
_GATE_GAIN = 4.0  # lets a gate saturate within a few hundred steps


class Response(NamedTuple):
    logits: Tensor  # (tick, trial, character)
    state: State
    indecision: Tensor  # how far the gates were from open or shut, which training penalises


class Network(nn.Module, ABC):
    @abstractmethod
    def initial_state(self, trials: int) -> State: ...

    @abstractmethod
    def forward(self, frames: np.ndarray, state: State) -> Response:
        """Watch (tick, trial, 2, 32, SLOTS) frames. Many ticks at once give what one at a time would."""


class StackNetwork(Network):
    """The state is a stack of what was seen and a queue of what is to be written.

    A learned gate decides at each tick whether to push the glimpse. When the cursor enters the output
    row, the worksheet turns the stack into a queue, which then advances by one character a tick.
    """

    def __init__(self) -> None:
        super().__init__()
        self.retina = Retina(GLIMPSE)
        self.gate = nn.Linear(GLIMPSE, 1)
        self.worksheet = Worksheet(GLIMPSE)
        # Starting nearly shut, it opens for what proves useful. Starting open, it stays open in silence too.
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, -1.0)

    def initial_state(self, trials: int) -> State:
        return torch.zeros(trials, MAX_PROMPT, GLIMPSE), torch.zeros(trials, MAX_WRITING, len(CHARACTERS))

    def forward(self, frames: np.ndarray, state: State) -> Response:
        stack, queue = state
        glimpses = self.retina(frames)[:, :, None]  # (tick, trial, 1, GLIMPSE)
        gates = (_GATE_GAIN * self.gate(glimpses)).sigmoid()
        cues = torch.from_numpy(cursor_at_start_of_output(frames))  # at most one for each trial

        stack_at_cue = stack
        for glimpse, gate, cue in zip(glimpses, gates, cues, strict=True):
            if cue.any():
                stack_at_cue = torch.where(cue[:, None, None], stack, stack_at_cue)
            stack = stack.lerp(torch.cat([glimpse, stack[:, :-1]], 1), gate)

        cued = cues.any(0)
        if cued.any():
            queue = queue.index_put((cued,), self.worksheet(stack_at_cue[cued]))
        timeline = _play_out(queue, starts=cues.byte().argmax(0), ticks=len(frames) + MAX_WRITING)
        logits, queue = timeline.split([len(frames), MAX_WRITING], 1)
        return Response(logits.transpose(0, 1), (stack, queue), (gates * (1 - gates)).sum(0).mean())


def _play_out(queue: Tensor, starts: Tensor, ticks: int) -> Tensor:
    """(trial, ticks, character): each trial's queue from its start on, and zeros before and after."""
    place = (torch.arange(ticks) - starts[:, None]).clamp(-1, MAX_WRITING) + 1
    return F.pad(queue, (0, 0, 1, 1)).take_along_dim(place[..., None], 1)


class LstmNetwork(Network):
    """The same retina with a state that has no structure: the measure of what the stack's structure adds."""

    def __init__(self, hidden: int = 192) -> None:
        super().__init__()
        self.retina = Retina(GLIMPSE)
        self.lstm = nn.LSTM(GLIMPSE, hidden)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, len(CHARACTERS)))

    def initial_state(self, trials: int) -> State:
        return torch.zeros(trials, self.lstm.hidden_size), torch.zeros(trials, self.lstm.hidden_size)

    def forward(self, frames: np.ndarray, state: State) -> Response:
        outputs, (hidden, cell) = self.lstm(self.retina(frames), tuple(part[None] for part in state))
        return Response(self.head(outputs), (hidden[0], cell[0]), torch.zeros(()))


def build_network(name: NetworkName, seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return {"stack": StackNetwork, "lstm": LstmNetwork}[name]()
