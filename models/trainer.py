"""The training loop. It yields what happened at each step, and the caller stores it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from math import isfinite

import numpy as np
import torch
from torch import Tensor

from ..kernels.errors import GramgapError
from .batch import make_batch
from .gpt import GPT, Output
from .probe import Scores, probe
from .runtime import Runtime, Spread
from .sampling import Dataset
from .schedule import Schedule
from .table_optimizer import TableOptimizer


@dataclass(frozen=True)
class Step:
    step: int
    epoch: float  # passes completed
    online: Scores  # of the batch that was trained on, before its update
    val_trace: Scores | None = None
    probes: dict[str, Scores] = field(default_factory=dict)  # by split, after the update


def readdress(model: GPT, schedule: Schedule, step: int) -> None:
    """Give the tables the hashes and masks that hold at `step`."""
    past = schedule.before(step)
    for table in model.memory.tables:
        table.reseed(sum(each.action == "reseed_hash" for each in past))
        table.masks = [each.r for each in past if each.r is not None]


class Trainer:
    def __init__(self, model: GPT, dataset: Dataset, runtime: Runtime) -> None:
        self.settings = settings = model.settings
        self.model, self.dataset, self.runtime = model.to(runtime.device), dataset, runtime
        self.schedule = Schedule(settings, len(dataset.training))
        self.step = 0
        self.backbone = model.backbone()
        self.tables = [table.weight for table in model.memory.tables]
        groups = [
            {"params": [each for each in self.backbone if each.dim() > 1]},
            {"params": [each for each in self.backbone if each.dim() == 1], "weight_decay": 0.0},
        ]
        train = settings.train
        self.adamw = torch.optim.AdamW(
            groups, train.lr, train.betas, weight_decay=train.weight_decay, fused=True
        )
        self.sparse = TableOptimizer([{"params": self.tables}], settings.tables)  # type: ignore[list-item]
        self.rows_at_once = runtime.rows_at_once(train)

    def events(self) -> Iterator[Step]:
        """Train to the end. Between events, `state()` is a whole checkpoint."""
        dataset = self.dataset
        with self.runtime.spread() as spread:
            score = partial(
                probe,
                self.model,
                rows_at_once=self.rows_at_once,
                device=self.runtime.device,
                spread=spread,
                order=self.model.order,
            )
            while self.step < self.schedule.steps:
                step = self.step + 1
                online, traced, probes = self.learn(step, spread), None, {}
                if dataset.val_trace is not None:
                    traced = score(dataset.val_trace, precision=self.runtime.autocast)
                if step in self.schedule.probe_steps:
                    probes = {"train": score(dataset.train_probe), "val": score(dataset.val_probe)}
                if not all(isfinite(each.mean) for each in (online, traced or online, *probes.values())):
                    raise GramgapError(
                        f"The loss is no longer a number at step {step:,}. Lower train.lr or tables.lr, "
                        "or add train.warmup."
                    )
                self.step = step
                yield Step(step, self.schedule.passes(step), online, traced, probes)

    def learn(self, step: int, spread: Spread) -> Scores:
        """One update. Parts of the batch run side by side, and their gradients add up in a fixed order."""
        backbone, tables = self._intervene(step)
        rows = np.sort(self.schedule.rows(step))
        parts = [rows[first : first + self.rows_at_once] for first in range(0, len(rows), self.rows_at_once)]
        share = 1 / self.dataset.training.count(rows)

        def differentiate(rows: np.ndarray) -> tuple[np.ndarray, Output, tuple[Tensor, ...]]:
            batch = make_batch(
                self.dataset.training, rows, self.model.order, torch.device(self.runtime.device)
            )
            with self.runtime.autocast():
                output = self.model(batch)
            gradients = (
                torch.autograd.grad(output.loss * share, backbone + tables) if backbone or tables else ()
            )
            return batch.idx, output._replace(loss=output.loss.detach()), gradients

        outputs, dense, sparse = [], [], []
        for first in range(0, len(parts), self.runtime.lanes):
            for idx, output, gradients in spread(differentiate, parts[first : first + self.runtime.lanes]):
                outputs.append((idx, output))
                sparse.append(gradients[len(backbone) :])
                if dense:
                    torch._foreach_add_(dense, gradients[: len(backbone)])
                else:
                    dense = list(gradients[: len(backbone)])

        factor, table_group = self.schedule.lr_factor(step), self.sparse.param_groups[0]
        table_group["lr"] = factor * self.settings.tables.lr
        updates = [
            partial(self.sparse.update, table, list(gradients), table_group)
            for table, gradients in zip(tables, zip(*sparse, strict=True), strict=True)
        ]
        if backbone:
            updates.insert(0, partial(self._update_backbone, dense, factor))
        spread(lambda update: update(), updates)
        return Scores.gather(outputs)

    def _update_backbone(self, gradients: list[Tensor], factor: float) -> None:
        for weight, gradient in zip(self.backbone, gradients, strict=True):
            weight.grad = gradient.contiguous()  # the fused kernel reads it in the weight's layout
        if self.settings.train.clip:
            torch.nn.utils.clip_grad_norm_(self.backbone, self.settings.train.clip)
        for group in self.adamw.param_groups:
            group["lr"] = factor * self.settings.train.lr
        self.adamw.step()

    def _intervene(self, step: int) -> tuple[list[torch.nn.Parameter], list[torch.nn.Parameter]]:
        """Apply what is due, and return the backbone's and the tables' parameters that still learn."""
        actions = [each.action for each in self.schedule.before(step)]
        if actions:
            readdress(self.model, self.schedule, step)
        if "reset_tables" in actions[len(self.schedule.before(step - 1)) :]:
            self.sparse.state.clear()
            for table in self.model.memory.tables:
                table.reset()
        return (
            [] if "freeze_backbone" in actions else self.backbone,
            [] if "freeze_tables" in actions else self.tables,
        )

    def state(self) -> dict[str, Tensor]:
        """Weights under `model.`, and what else it takes to go on bit for bit."""
        tensors = {"step": torch.tensor(self.step)}
        for name, weight in self.model.named_parameters():
            tensors[f"model.{name}"] = weight.detach()
            for key, value in self._optimizer(name).state.get(weight, {}).items():
                tensors[f"optimizer.{name}.{key}"] = value
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors["step"])
        self.model.load_state_dict(under("model.", tensors))
        for name, weight in self.model.named_parameters():
            optimizer = self._optimizer(name)
            for key, value in under(f"optimizer.{name}.", tensors).items():
                on_host = key == "step" and optimizer is self.sparse
                optimizer.state[weight][key] = value.to("cpu" if on_host else weight.device, copy=True)

    def _optimizer(self, name: str) -> torch.optim.Optimizer:
        return self.sparse if name.startswith("memory.") else self.adamw


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
