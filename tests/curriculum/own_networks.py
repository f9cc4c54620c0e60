"""A user's file with a network in it, and ways to spoil it."""

from gramgap.flows import api

BRIEF = {"stage_steps": [2] * 5, "batch_size": 8, "dev_trials": 2, "test_trials": 4}
TEMPLATE = """\
import torch
from torch import nn

from gramgap.flows import api

SEEN = []


class Own(api.Network):
    def __init__(self, hidden: int = 16):
        super().__init__()
        self.retina, self.cell, self.head = api.Retina(8), nn.GRUCell(8, hidden), nn.Linear(hidden, 15)
        {setup}

    def initial_state(self, trials):
        {reset}
        return {initial}

    def forward(self, frame, state):
        glimpse = self.retina(frame)
        {tick}
        hidden = self.cell(glimpse, state[0])
        return {result}

    {more}
"""
HONEST = {
    **dict.fromkeys(["setup", "reset", "tick", "more"], "pass"),
    "initial": "(torch.zeros(trials, self.cell.hidden_size),)",
    "result": "self.head(hidden), (hidden,)",
}


def own(folder, changes=None, **lines):
    """Brief settings for the honest network, with some of its lines replaced."""
    path = folder / "own_network.py"
    path.write_text(TEMPLATE.format(**HONEST | lines))
    return api.configure_curriculum("tiny", BRIEF | {"network": f"{path}:Own"} | (changes or {}))
