"""The baseline: the same retina, and a state that has no structure."""

from dataclasses import dataclass

import torch
from torch import nn

from ..curriculum.glyphs import CHARACTERS
from ..curriculum.network import Frames, Network, Response, State
from ..curriculum.retina import GLIMPSE, Retina
from ..sections import Section, within


@dataclass(frozen=True)
class Lstm(Section):
    hidden: int = within(1, 4096, 192)
    """The size of each layer's state."""
    layers: int = within(1, 16, 1)
    """Stacked LSTM layers."""
    forget_bias: float = within(-10, 10, 0.0)
    """Added at the start to the forget gates' bias. A higher one keeps the state longer."""


class LstmNetwork(Network):
    def __init__(self, settings: Lstm) -> None:
        super().__init__()
        hidden = settings.hidden
        self.retina = Retina(GLIMPSE)
        self.lstm = nn.LSTM(GLIMPSE, hidden, settings.layers)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, len(CHARACTERS)))
        for layer in range(settings.layers):
            self.lstm.get_parameter(f"bias_ih_l{layer}").data[hidden : 2 * hidden] += settings.forget_bias

    def initial_state(self, trials: int) -> State:
        shape = trials, self.lstm.num_layers, self.lstm.hidden_size
        return torch.zeros(shape), torch.zeros(shape)

    def watch(self, film: Frames, state: State) -> Response:
        outputs, by_layer = self.lstm(self.retina(film), tuple(part.transpose(0, 1) for part in state))
        return Response(self.head(outputs), tuple(part.transpose(0, 1) for part in by_layer))
