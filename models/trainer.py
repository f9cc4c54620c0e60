"""The training loop. It yields what happened at each step, and the caller stores it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from typing import NamedTuple

import torch
from torch import Tensor

from ..kernels.errors import DivergedError
from . import devices
from .building import rows_in
from .compiling import Scorer, is_worth_compiling
from .feeding import Feeder
from .measuring import Measurer
from .model import LanguageModel
from .optimizers import Optimizers
from .probe import Arriving, Scores
from .replay import Replayed, Workplace
from .rows import Rows
from .runtime import Runtime, Spread, rows_at_once
from .sampling import Dataset
from .schedule import Schedule
from .seeding import seeded
from .step import Learner


@dataclass(frozen=True)
class TrainingEvent:
    step: int
    epoch: float  # passes completed
    online: Scores  # of the batch that was trained on, before its update
    val_trace: Scores | None = None
    probes: dict[str, Scores] = field(default_factory=dict)  # by split, after the update


class _Launched(NamedTuple):
    step: int
    online: Arriving
    val_trace: list[Arriving]
    probes: dict[str, list[Arriving]]


class Trainer:
    """A GPU works one step ahead of the events, on batches that are all of one shape."""

    def __init__(
        self,
        model: LanguageModel,
        dataset: Dataset,
        runtime: Runtime,
        notify: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.settings = settings = model.settings
        self.model = model.to(runtime.device)
        self.dataset = dataset
        self.runtime = runtime
        self.device, self.notify = torch.device(runtime.device), notify
        self.schedule = Schedule(settings, len(dataset.training))
        self.compiles = is_worth_compiling(model, self.schedule.steps)
        has_fixed_shapes = self.compiles or not devices.takes_kernels(model.head.weight)
        self.lanes = runtime.lanes(model.stateless and not has_fixed_shapes)
        self.feeder = Feeder(
            model.needs, self.device, rows_at_once(settings.train, self.lanes), has_fixed_shapes
        )
        self.optimizers = Optimizers(model, getattr(torch, runtime.precision))
        self.step = 0
        self._launched: deque[_Launched] = deque()

    def events(self) -> Iterator[TrainingEvent]:
        """Train to the end. Once `catch_up` has no more events, `state()` is a whole checkpoint."""
        with self.runtime.spread(self.lanes) as spread:
            while self.step < self.schedule.steps:
                yield from self._until_next_intervention(spread)

    def catch_up(self, leaving: int = 0) -> Iterator[TrainingEvent]:
        while len(self._launched) > leaving:
            step, online, traced, probed = self._launched.popleft()
            probes = {split: Scores.gather(parts) for split, parts in probed.items()}
            event = TrainingEvent(
                step,
                self.schedule.passes(step),
                Scores.gather([online]),
                Scores.gather(traced) if traced else None,
                probes,
            )
            if not all(
                isfinite(each.mean) for each in (event.online, event.val_trace, *probes.values()) if each
            ):
                raise DivergedError(
                    f"The loss is no longer a number at step {step:,}. Lower train.lr or the memory's rate, "
                    "or add train.warmup."
                )
            yield event

    def _until_next_intervention(self, spread: Spread) -> Iterator[TrainingEvent]:
        steps = range(self.step + 1, self.schedule.next_border(self.step) + 1)
        dense, rows = self._intervene(steps[0])
        with devices.current(self.device):
            workplace = Workplace(self.model, self.device, devices.graphs_for(self.device), self.notify)
        for_steps, for_trace = (Scorer(self.model, self.compiles, self.notify) for _ in range(2))
        learner = Learner(for_steps, self.optimizers, dense, rows, self.runtime, self.lanes, spread)
        learn = Replayed(workplace, learner.gradients, learner.update)
        measurer = Measurer(for_trace, workplace, self.feeder, self.dataset, self.runtime, spread)
        lessons = self.feeder.map(partial(self.feeder.lesson, self.dataset.training, self.schedule), steps)
        for step, (idx, lesson) in zip(steps, lessons, strict=True):
            with self._conditions(step):
                online = Arriving(idx, learn(lesson))
                self._launched.append(_Launched(step, online, *measurer.after(self.schedule, step)))
            self.step = step
            may_run_ahead = self.feeder.has_fixed_shapes and step not in (
                steps[-1],
                *self.settings.train.checkpoints,
            )
            yield from self.catch_up(leaving=int(may_run_ahead))

    def _conditions(self, step: int) -> ExitStack:
        stack = ExitStack()
        stack.enter_context(devices.current(self.device))
        stack.enter_context(devices.deterministic(self.settings.train.deterministic))
        if not self.model.stateless:  # by the step alone, so that a resumed run draws the same
            stack.enter_context(seeded(self.settings.seed, f"step {step}", self.device))
        return stack

    def _intervene(self, step: int) -> tuple[list[Tensor], list[Rows]]:
        """Apply what is due, and return the dense parameters and the rows that still learn."""
        past = self.schedule.before(step)
        tables = rows_in(self.model.memories)
        actions = [each.action for each in past]
        if past:
            self.model.intervene(past)
        if "reset_tables" in actions[len(self.schedule.before(step - 1)) :]:
            for rows in tables:
                self.optimizers.forget(rows)
            self.model.reset_rows()

        def is_frozen(rows: Rows) -> bool:
            return ("freeze_tables" if rows in tables else "freeze_backbone") in actions

        dense = [] if "freeze_backbone" in actions else self.optimizers.dense
        return dense, [rows for rows in self.optimizers.rows if not is_frozen(rows)]

    def state(self) -> dict[str, Tensor]:
        """Weights and buffers under `model.`, and what else it takes to go on bit for bit."""
        tensors = {"step": torch.tensor(self.step)}
        tensors |= {f"model.{name}": each for name, each in self.model.state_dict().items()}
        for name, weight in self.model.named_parameters():
            tensors |= {
                f"optimizer.{name}.{key}": each for key, each in self.optimizers.state_of(weight).items()
            }
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors["step"])
        self.model.load_state_dict(under("model.", tensors))
        for name, weight in self.model.named_parameters():
            self.optimizers.restore(weight, under(f"optimizer.{name}.", tensors))


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
