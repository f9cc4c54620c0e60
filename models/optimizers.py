"""Which optimiser each of a model's parameters has, and at what rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.errors import require
from . import devices
from .building import rows_in
from .interface import Group
from .model import LanguageModel
from .muon import Muon
from .rows import Rows
from .table_optimizer import TableOptimizer


class Optimizers:
    """Rows have their own. `train.optimizer` takes the linear layers, less the head, and AdamW the rest."""

    def __init__(self, model: LanguageModel, dtype: torch.dtype = torch.float32) -> None:
        self.train = train = model.settings.train
        self.rows = [each for each in rows_in(model) if each.weight.requires_grad]
        self.dense = dense_parameters(model)
        for_adamw, for_muon = _grouped(model, self.dense)
        self.row_rates = {each: each.settings.lr for each in self.rows}
        self.row_rates |= {each: each.settings.lr * train.memory_rate for each in rows_in(model.memories)}
        self.of_rows = {each: TableOptimizer([each.weight], each.settings) for each in self.rows}
        self.of_dense: list[torch.optim.Optimizer] = [
            *([torch.optim.AdamW(for_adamw, betas=train.betas, fused=True)] if for_adamw else []),
            *([Muon(for_muon, dtype)] if for_muon else []),
        ]
        self.by_weight = {
            weight: optimizer
            for optimizer in (*self.of_rows.values(), *self.of_dense)
            for group in optimizer.param_groups
            for weight in group["params"]
        }

    def update_dense(self, gradients: list[Tensor], factor: Tensor) -> None:
        for weight, gradient in zip(self.dense, gradients, strict=True):
            weight.grad = gradient.contiguous()  # the fused kernel reads it in the weight's layout
        if self.train.clip:
            nn.utils.clip_grad_norm_(self.dense, self.train.clip)
        for optimizer in self.of_dense:
            for group in optimizer.param_groups:
                group["lr"] = _rate(factor, group["full_lr"])
                group["capturable"] = devices.is_capturing(factor)  # torch warns if it is set otherwise
            optimizer.step()

    def update_rows(
        self, rows: Rows, visits: list[tuple[Tensor, Tensor]], factor: Tensor, compile: bool
    ) -> None:
        """Each visit is an index, and the gradient of what it read."""
        optimizer = self.of_rows[rows]
        (group,) = optimizer.param_groups
        group["lr"] = _rate(factor, self.row_rates[rows])
        index = torch.cat([index.flatten() for index, _ in visits]).long()
        values = torch.cat([gradient.reshape(-1, rows.width) for _, gradient in visits])
        optimizer.update(rows.weight, index, values, group, compile)
        rows.clear_spare()

    def forget(self, rows: Rows) -> None:
        if rows in self.of_rows:
            self.of_rows[rows].state.clear()

    def state_of(self, weight: Tensor) -> dict[str, Tensor]:
        return self.by_weight[weight].state.get(weight, {}) if weight in self.by_weight else {}

    def restore(self, weight: Tensor, state: dict[str, Tensor]) -> None:
        for key, value in state.items():
            self.by_weight[weight].state[weight][key] = value.to(weight.device, copy=True)


def _rate(factor: Tensor, full: float) -> Tensor | float:
    return float(factor) * full if devices.takes_kernels(factor) else (factor * full).float()


def dense_parameters(module: nn.Module) -> list[Tensor]:
    in_rows = {each.weight for each in rows_in(module)}
    return [each for each in module.parameters() if each.requires_grad and each not in in_rows]


def _grouped(model: LanguageModel, dense: list[Tensor]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Torch's groups, for AdamW and for Muon."""
    train, declared = model.settings.train, declared_groups(model)
    linear = {each.weight for each in model.modules() if isinstance(each, nn.Linear)} - {model.head.weight}
    of_memories = set(model.memories.parameters())
    alike: dict[tuple[bool, float, float], list[Tensor]] = defaultdict(list)
    for weight in dense:
        group = declared.get(weight, Group(()))
        muon = train.optimizer == "muon" and group.muon and weight in linear
        usual_decay = train.weight_decay if weight.dim() > 1 else 0.0
        decay = usual_decay if group.weight_decay is None else group.weight_decay
        rate = group.rate * (train.memory_rate if weight in of_memories else 1)
        alike[muon, rate * (train.muon_lr if muon else train.lr), decay].append(weight)
    for_adamw, for_muon = [], []
    for (muon, lr, decay), weights in alike.items():
        groups = for_muon if muon else for_adamw
        groups.append({"params": weights, "full_lr": lr, "weight_decay": decay})
    return for_adamw, for_muon


def declared_groups(model: LanguageModel) -> dict[Tensor, Group]:
    declared = {}
    for module in model.backbone, *model.by_name.values():
        name = type(module).__name__
        in_rows = {each.weight for each in rows_in(module)}
        with model.blaming():
            groups = list(module.parameter_groups())
        for group in groups:
            require(isinstance(group, Group), f"{name}.parameter_groups must give a list of api.Group.")
            require(group.rate >= 0, f"{name} has a group whose rate is below zero.")
            for weight in [group.parameters] if isinstance(group.parameters, Tensor) else group.parameters:
                require(weight not in in_rows, f"{name} has rows in a group. Their rate is api.Rows(lr=...).")
                require(weight not in declared, f"{name} has a parameter in two groups.")
                declared[weight] = group
    return declared
