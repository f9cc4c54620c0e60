"""One training step, on any device: tensors in, tensors out.

Given whole batches and numbers as tensors, no shape depends on the data and the host reads nothing.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .batch import Examples, Output
from .compiling import Scorer
from .optimizers import Optimizers
from .probe import Packed
from .rows import Rows
from .runtime import Runtime, Spread


class Lesson(NamedTuple):
    parts: list[Examples]  # of one batch
    numbers: Tensor  # float64: the step, the schedule's factor, and each target's share of the loss


class Gradients(NamedTuple):
    dense: list[Tensor]
    visits: list[tuple[Rows, Tensor, Tensor]]  # rows, indices into them, and the read's gradient


@dataclass(frozen=True)
class Learner:
    """Only `dense` and `rows` learn. Parts run side by side, and their gradients add up in a fixed order."""

    scorer: Scorer
    optimizers: Optimizers
    dense: list[Tensor]
    rows: list[Rows]
    runtime: Runtime
    lanes: int
    spread: Spread

    def gradients(self, lesson: Lesson) -> tuple[Packed, Gradients]:
        of_part = partial(self._of_part, lesson.numbers[0].long(), lesson.numbers[2].float())
        outputs, dense, visits = [], [], []
        for first in range(0, len(lesson.parts), self.lanes):
            for output, gradients in self.spread(of_part, lesson.parts[first : first + self.lanes]):
                outputs.append(output)
                dense = list(torch._foreach_add(dense, gradients.dense)) if dense else gradients.dense
                visits += gradients.visits
        return Packed.of(outputs), Gradients(dense, visits)

    def _of_part(self, step: Tensor, share: Tensor, examples: Examples) -> tuple[Output, Gradients]:
        with self.scorer.model.blaming():
            with self.runtime.autocast():
                output, tape = self.scorer(examples, step)
            visited = [at for at, rows in enumerate(tape.rows) if rows in self.rows]
            wanted = self.dense + [tape.handles[at] for at in visited]
            found = torch.autograd.grad(output.loss, wanted, share, materialize_grads=True) if wanted else ()
        dense = list(found[: len(self.dense)])
        of_reads = found[len(self.dense) :]
        visits = [(tape.rows[at], tape.indices[at], each) for at, each in zip(visited, of_reads, strict=True)]
        return output._replace(loss=output.loss.detach()), Gradients(dense, visits)

    def update(self, lesson: Lesson, gradients: Gradients) -> None:
        factor = lesson.numbers[1]
        compile = bool(self.scorer.compiled)
        visits = defaultdict(list)
        for rows, indices, gradient in gradients.visits:
            visits[rows].append((indices, gradient))
        updates = [
            partial(self.optimizers.update_rows, rows, each, factor, compile) for rows, each in visits.items()
        ]
        if self.dense:
            updates.insert(0, partial(self.optimizers.update_dense, gradients.dense, factor))
        self.spread(lambda update: update(), updates)
