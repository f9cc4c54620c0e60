"""The training loop. It yields what happened at each step, and the caller stores it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.errors import GramgapError
from .batch import Examples, Output, make_examples
from .building import rows_in
from .model import LanguageModel
from .optimizers import Optimizers
from .probe import Scores, probe
from .rows import Rows, taping
from .runtime import Runtime, Spread, rows_at_once
from .sampling import Dataset
from .schedule import Schedule
from .seeding import seeded


@dataclass(frozen=True)
class Step:
    step: int
    epoch: float  # passes completed
    online: Scores  # of the batch that was trained on, before its update
    val_trace: Scores | None = None
    probes: dict[str, Scores] = field(default_factory=dict)  # by split, after the update


class Gradients(NamedTuple):
    dense: list[Tensor]
    visits: list[tuple[Rows, Tensor, Tensor]]  # some rows, an index into them, and the gradient of its read


def differentiate(
    model: LanguageModel,
    examples: Examples,
    dense: list[Tensor],
    rows: list[Rows],
    step: int,
    share: float,
    precision: AbstractContextManager[object],
) -> tuple[Output, Gradients]:
    """The gradient of `share` times the summed loss: for these parameters, and for what these rows gave."""
    with precision, taping(step) as tape:
        output = model.score(examples)
    visits = [visit for visit in tape.visits if visit.rows in rows]
    wanted = dense + [visit.handle for visit in visits]
    with model.blaming():
        found = torch.autograd.grad(output.loss * share, wanted, materialize_grads=True) if wanted else ()
    of_visits = [
        (visit.rows, visit.indices, each) for visit, each in zip(visits, found[len(dense) :], strict=True)
    ]
    return output._replace(loss=output.loss.detach()), Gradients(list(found[: len(dense)]), of_visits)


class Trainer:
    def __init__(self, model: LanguageModel, dataset: Dataset, runtime: Runtime) -> None:
        self.settings = settings = model.settings
        self.model, self.dataset, self.runtime = model.to(runtime.device), dataset, runtime
        self.schedule = Schedule(settings, len(dataset.training))
        self.step = 0
        self.optimizers = Optimizers(model, getattr(torch, runtime.precision))
        self.lanes = runtime.lanes(model.stateless)
        self.rows_at_once = rows_at_once(settings.train, self.lanes)

    def events(self) -> Iterator[Step]:
        """Train to the end. Between events, `state()` is a whole checkpoint."""
        with self.runtime.spread(self.lanes) as spread:
            while self.step < self.schedule.steps:
                step = self.step + 1
                with self._random_numbers(step):
                    online = self.learn(step, spread)
                    traced, probes = self._measure(step, spread)
                if not all(isfinite(each.mean) for each in (online, traced or online, *probes.values())):
                    raise GramgapError(
                        f"The loss is no longer a number at step {step:,}. Lower train.lr or the memory's "
                        "rate, or add train.warmup."
                    )
                self.step = step
                yield Step(step, self.schedule.passes(step), online, traced, probes)

    def _random_numbers(self, step: int) -> AbstractContextManager[None]:
        """They depend on the step alone, so that a resumed run draws the same."""
        if self.model.stateless:
            return nullcontext()
        return seeded(self.settings.seed, f"step {step}", self.runtime.device)

    def _measure(self, step: int, spread: Spread) -> tuple[Scores | None, dict[str, Scores]]:
        model, dataset, traced, probes = self.model, self.dataset, None, {}
        if dataset.val_trace is None and step not in self.schedule.probe_steps:
            return traced, probes
        score = partial(
            probe,
            rows_at_once=self.rows_at_once,
            device=self.runtime.device,
            spread=spread,
            needs=model.needs,
        )
        model.eval()
        if dataset.val_trace is not None:
            traced = score(model.score, dataset.val_trace, precision=self.runtime.autocast)
        if step in self.schedule.probe_steps:
            scorer = partial(model.score, guess=step == self.schedule.steps)
            probes = {"train": score(scorer, dataset.train_probe), "val": score(scorer, dataset.val_probe)}
        model.train()
        return traced, probes

    def learn(self, step: int, spread: Spread) -> Scores:
        """One update. Parts of the batch run side by side, and their gradients add up in a fixed order."""
        dense, rows = self._intervene(step)
        batch, device = np.sort(self.schedule.rows(step)), torch.device(self.runtime.device)
        parts = [
            batch[first : first + self.rows_at_once] for first in range(0, len(batch), self.rows_at_once)
        ]
        share = 1 / self.dataset.training.count(batch)

        def learn_from(part: np.ndarray) -> tuple[np.ndarray, Output, Gradients]:
            examples = make_examples(self.dataset.training, part, device, self.model.needs)
            precision = self.runtime.autocast()
            return examples.idx, *differentiate(self.model, examples, dense, rows, step, share, precision)

        outputs, summed, visits = [], [], defaultdict(list)
        for first in range(0, len(parts), self.lanes):
            for idx, output, gradients in spread(learn_from, parts[first : first + self.lanes]):
                outputs.append((idx, output))
                summed = list(torch._foreach_add(summed, gradients.dense)) if summed else gradients.dense
                for visited, index, gradient in gradients.visits:
                    visits[visited].append((index, gradient))

        factor, optimizers = self.schedule.lr_factor(step), self.optimizers
        updates = [partial(optimizers.update_rows, each, visits[each], factor) for each in visits]
        if dense:
            updates.insert(0, partial(optimizers.update_dense, summed, factor))
        spread(lambda update: update(), updates)
        return Scores.gather(outputs)

    def _intervene(self, step: int) -> tuple[list[Tensor], list[Rows]]:
        """Apply what is due, and return the dense parameters and the rows that still learn."""
        past, tables = self.schedule.before(step), rows_in(self.model.memories)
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
