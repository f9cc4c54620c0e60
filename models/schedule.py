"""What happens at which step. Everything here is a pure function of the settings and the step."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..kernels.arithmetic import divide_up
from ..kernels.errors import require
from .settings import ORDER_ACTIONS, Intervention, Settings


@dataclass(frozen=True)
class Schedule:
    """Steps count from 1, and step s is probed after its update."""

    settings: Settings
    sequences: int  # in one epoch

    def __post_init__(self) -> None:
        settings = self.settings
        for key, steps in (
            ("probe.steps", settings.probe.steps),
            ("train.checkpoints", settings.train.checkpoints),
        ):
            require(
                max(steps, default=0) <= self.steps,
                f"{key} names step {max(steps, default=0):,}, but the run ends at step {self.steps:,}.",
            )
        for intervention in settings.interventions:
            borders, action = self._borders(intervention), intervention.action
            require(
                len(borders) > 0 and borders[0] < self.steps,
                f"The intervention {action} would come after the run's last step, {self.steps:,}.",
            )
            require(
                action not in ORDER_ACTIONS or borders[0] % self.steps_per_epoch == 0,
                f"{action} can only start at an epoch border, every {self.steps_per_epoch:,} steps.",
            )

    @property
    def steps_per_epoch(self) -> int:
        return divide_up(self.sequences, self.settings.train.batch)

    @property
    def steps(self) -> int:
        train = self.settings.train
        return train.steps or train.epochs * self.steps_per_epoch

    def passes(self, step: int) -> float:
        epochs, into_next = divmod(step, self.steps_per_epoch)
        return epochs + into_next * self.settings.train.batch / self.sequences

    @cached_property
    def probe_steps(self) -> frozenset[int]:
        probe, period = self.settings.probe, self.steps_per_epoch
        marks = range(1, self.steps * probe.per_epoch // period + 1)
        steps = probe.steps or [divide_up(mark * period, probe.per_epoch) for mark in marks]
        return frozenset([*steps, self.steps])

    def lr_factor(self, step: int) -> float:
        train = self.settings.train
        factor = min(1.0, step / train.warmup) if train.warmup else 1.0
        if train.decay:
            first, last = train.decay
            factor *= float(np.interp(step, [first, last], [1.0, 0.1]))
        if train.cooldown:
            factor *= min(1.0, (self.steps - step + 1) / (train.cooldown * self.steps))
        return factor

    def rows(self, step: int) -> np.ndarray:
        """The sequences of a step's batch. An epoch's last batch holds whatever is left."""
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        while epoch and not self._shuffles(epoch):
            epoch -= 1
        batch = self.settings.train.batch
        return _permutation(self.settings.seed, epoch, self.sequences)[index * batch : (index + 1) * batch]

    def _shuffles(self, epoch: int) -> bool:
        changes = [
            each for each in self.before(epoch * self.steps_per_epoch + 1) if each.action in ORDER_ACTIONS
        ]
        return changes[-1].action == "reshuffle" if changes else self.settings.train.shuffle

    def _borders(self, intervention: Intervention) -> range:
        """The numbers of finished steps at which it happens."""
        period = self.steps_per_epoch
        if intervention.every_epoch:
            return range(period, self.steps, period)
        border = intervention.step if intervention.epoch is None else intervention.epoch * period
        return range(border or 0, (border or 0) + 1)

    def next_border(self, step: int) -> int:
        """The first step past `step` after which an intervention happens, or else the last."""
        borders = (border for each in self.settings.interventions for border in self._borders(each))
        return min([self.steps, *(border for border in borders if border > step)])

    def timeline(self, step: int) -> list[tuple[int, Intervention]]:
        """Every (border, intervention) that has happened when `step` starts, in order."""
        timed = [(border, each) for each in self.settings.interventions for border in self._borders(each)]
        return sorted((pair for pair in timed if pair[0] < step), key=lambda pair: pair[0])

    def before(self, step: int) -> list[Intervention]:
        return [each for _, each in self.timeline(step)]


@lru_cache(maxsize=2)
def _permutation(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
