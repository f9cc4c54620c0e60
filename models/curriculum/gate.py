"""A learned choice, at each tick, of whether what is seen enters the state."""

from torch import Tensor, nn

GAIN = 4.0  # lets a gate saturate within a few hundred steps


class Gate(nn.Linear):
    def __init__(self, width: int) -> None:
        super().__init__(width, 1)
        # Starting nearly shut, it opens for what proves useful. Starting open, it stays open in silence too.
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, -1.0)

    def forward(self, input: Tensor) -> Tensor:
        return (GAIN * super().forward(input)).sigmoid()


def indecision(gates: Tensor) -> Tensor:
    """Of (tick, trial, ...) gates: summed over a trial's ticks."""
    return (gates * (1 - gates)).sum(0).mean()
