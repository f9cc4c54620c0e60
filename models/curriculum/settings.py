"""What a user may choose about a curriculum run. Pass marks and held-out sets are not among it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from ...kernels.errors import GramgapError
from ..designs import Part

OptimizerName = Literal["soap", "adamw", "muon"]
STAGES = 5
STACK = Part("stack", kind="networks")


@dataclass(frozen=True)
class CurriculumSettings:
    network: Part = STACK
    """`stack`, `general`, `lstm`, or a class of your own as `FILE.py:Class`."""
    seed: int = 0
    """The first seed. `--seeds 3` trains this one and the next two."""
    stage_steps: tuple[int, ...] = (200, 100, 200, 1500, 10_000)
    """Training steps in each of the five stages."""
    batch_size: int = 128
    """Trials in a step."""
    replay: float = 0.125
    """The share of each batch that is drawn from earlier stages."""
    optimizer: OptimizerName = "soap"
    """`soap`, `adamw` or `muon`. SOAP is Adam in the eigenbases of each matrix's gradients."""
    learning_rate: float = 3e-3
    """It falls to zero over the last 40% of the steps."""
    weight_decay: float | None = None
    """Each step shrinks the weights by this times the learning rate. With `none`, it is the network's
    own: 0.3 for `general`, whose gate never decays, and 0.01 for the others."""
    dev_every: int = 250
    """Steps between two scorings of the development trials."""
    dev_trials: int = 500
    """Development trials for each criterion."""
    test_trials: int = 5000
    """Test trials for each criterion."""

    def __post_init__(self) -> None:
        self._require("seed", 0 <= self.seed < 2**63, "a whole number from 0 to 2^63 - 1")
        one_each = len(self.stage_steps) == STAGES and min(self.stage_steps) >= 1
        self._require("stage_steps", one_each, f"{STAGES} positive numbers, one for each stage")
        self._require("replay", 0 <= self.replay < 1, "a share from 0 up to, but not including, 1")
        for name in ("batch_size", "learning_rate", "dev_every", "dev_trials", "test_trials"):
            self._require(name, getattr(self, name) > 0, "a positive number")
        self._require("weight_decay", 0 <= (self.weight_decay or 0) <= 10, "a number from 0 to 10")
        whole_trials = self.replay == 0 or 0 < self.replayed_trials < self.batch_size
        self._require("replay", whole_trials, "0, or a share that splits the batch into two parts")

    def _require(self, name: str, holds: bool, remedy: str) -> None:
        if not holds:
            raise GramgapError(f"{name} cannot be {getattr(self, name)!r}. Set it to {remedy}.")

    @property
    def steps(self) -> int:
        return sum(self.stage_steps)

    @property
    def stage_ends(self) -> list[int]:
        return list(accumulate(self.stage_steps))

    @property
    def replayed_trials(self) -> int:
        return round(self.replay * self.batch_size)

    def stage_at(self, step: int) -> int:
        """Steps and stages both count from 1."""
        return 1 + sum(step > end for end in self.stage_ends)
