"""The linear probe, on states whose contents are known."""

import polars as pl
import torch

from gramgap.models.curriculum.checks import find_cursor, read_row
from gramgap.models.curriculum.glyphs import CHARACTERS
from gramgap.models.curriculum.network import Network
from gramgap.models.curriculum.problems import Calculation
from gramgap.models.curriculum.readouts import read_out
from gramgap.models.curriculum.screen import INPUT, unpack


class Holder(Network):
    """Keeps the character of one slot of the input row beside some noise, or else only noise."""

    def __init__(self, slot):
        super().__init__()
        self.slot = slot

    def initial_state(self, trials):
        noise = torch.randn(
            trials, 300 if self.slot is None else 10, generator=torch.Generator().manual_seed(0)
        )
        return torch.zeros(trials, len(CHARACTERS)), noise

    def forward(self, frame, state):
        held = state[0].clone()
        if self.slot is not None and find_cursor(unpack(frame.packed[0]), INPUT) == self.slot:
            for trial, pixels in enumerate(unpack(frame.packed)):
                held[trial, CHARACTERS.index(read_row(pixels, INPUT)[self.slot])] = 1
        return torch.zeros(len(held), len(CHARACTERS)), (held, state[1])


def test_it_reads_what_is_held_from_when_it_is_seen_and_nothing_else():
    rows = pl.DataFrame(read_out(Holder(slot=5), Holder(slot=None), fitted=300))
    is_held = (pl.col("quantity") == "right tens") & (pl.col("tick") >= 5)
    assert rows.filter(is_held)["n_right"].to_list() == [150] * 9
    digits = ~pl.col("quantity").str.starts_with("carry")
    assert rows.filter(digits, ~is_held)["n_right"].max() < 0.25 * 150
    # The noise has as many features as there are trials to fit, and could be fitted perfectly.
    assert rows.filter(digits)["n_right_untrained"].max() < 0.25 * 150


def test_carries_are_those_of_the_columns():
    assert Calculation(587, 916, "+").column_carries[:4] == [True, True, True, False]
    assert Calculation(128, 345, "-").column_carries[:3] == [True, False, False]
