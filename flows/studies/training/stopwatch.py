"""How long a training step takes."""

from statistics import median
from time import perf_counter

from ....models.trainer import TrainingEvent


class Stopwatch:
    """The median leaves out warming up, compiling and checkpoints, and holds for a resumed or forked run."""

    def __init__(self) -> None:
        self._last = perf_counter()
        self._plain: list[float] = []
        self._probed: list[float] = []

    def lap(self, event: TrainingEvent) -> None:
        before, self._last = self._last, perf_counter()
        (self._probed if event.probes else self._plain).append(self._last - before)

    @property
    def seconds_a_step(self) -> float:
        return median(self._plain or self._probed)
