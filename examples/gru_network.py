"""A network of one's own for the curriculum.

gramgap curriculum --preset tiny --set network=examples/gru_network.py:Gru --set network.hidden=96
"""

import torch
from torch import nn

from gramgap.flows import api


class Gru(api.Network):
    def __init__(self, hidden: int = 128):
        super().__init__()
        self.retina = api.Retina(24)
        self.cell = nn.GRUCell(24, hidden)
        self.head = nn.Linear(hidden, 15)

    def initial_state(self, trials):
        return (torch.zeros(trials, self.cell.hidden_size),)

    def forward(self, frame, state):
        hidden = self.cell(self.retina(frame), state[0])
        return self.head(hidden), (hidden,)
