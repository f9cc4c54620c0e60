"""Batches for the trainer: as they come on a CPU, and elsewhere all of one shape and made ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..kernels.arithmetic import divide_up
from . import devices
from .batch import Examples, Needs, make_examples
from .schedule import Schedule
from .sequences import Sequences, Trainable
from .step import Lesson

AHEAD = 4


@dataclass(frozen=True)
class Feeder:
    """Each batch comes with the idx of its cells."""

    needs: Needs
    device: torch.device
    rows_at_once: int
    has_fixed_shapes: bool

    def examples(self, sequences: Sequences, rows: np.ndarray) -> tuple[np.ndarray, Examples]:
        if not self.has_fixed_shapes:
            return make_examples(sequences, rows, self.needs)
        idx, examples = make_examples(sequences, rows, self.needs, fill_to=self.rows_at_once)
        return idx, examples.map(partial(devices.pinned, device=self.device))

    def lesson(self, training: Trainable, schedule: Schedule, step: int) -> tuple[np.ndarray, Lesson]:
        batch, at_once = np.sort(schedule.rows(step)), self.rows_at_once
        parts = [
            self.examples(training, batch[first : first + at_once]) for first in range(0, len(batch), at_once)
        ]
        if self.has_fixed_shapes:  # an epoch's last batch may lack whole parts too
            idx, examples = parts[0]
            missing = divide_up(schedule.settings.train.batch, at_once) - len(parts)
            parts += [(np.full_like(idx, -1), examples.uncounted()) for _ in range(missing)]
        idx = np.concatenate([idx for idx, _ in parts])
        numbers = torch.tensor(
            [step, schedule.lr_factor(step), 1 / np.count_nonzero(idx >= 0)], dtype=torch.float64
        )
        return idx, Lesson([examples for _, examples in parts], devices.pinned(numbers, self.device))

    def map[T](self, make: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """On another thread, unless the CPU is what trains and so has no core to spare."""
        if not self.has_fixed_shapes:
            yield from map(make, items)
            return
        with ThreadPoolExecutor(1) as thread:
            made: deque[Future[T]] = deque()
            for item in items:
                made.append(thread.submit(make, item))
                if len(made) > AHEAD:
                    yield made.popleft().result()
            while made:
                yield made.popleft().result()
