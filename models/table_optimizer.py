"""An optimiser for embedding tables whose step costs the same however many rows they have."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.errors import require
from ..kernels.rows import adam_rows
from . import devices
from .rows import RowSettings
from .sparse_gradients import ask_for_sparse_gradient

EPS = 1e-8


class TableOptimizer(torch.optim.Optimizer):
    """Updates only the rows that have a gradient, after summing each row's share. Moments are float32.

    RMSProp equals dense `Adam(betas=(0, beta2))` and SGD equals dense SGD. AdamW differs from the dense
    form: momentum moves a row only when it is touched, and its weight decay waits until then too.
    """

    def __init__(self, parameters: Iterable[Tensor], settings: RowSettings | None = None) -> None:
        settings = settings or RowSettings()
        adamw = settings.optimizer == "adamw"
        defaults = {
            "lr": settings.lr,
            "betas": None if settings.optimizer == "sgd" else (settings.beta1 * adamw, settings.beta2),
            "weight_decay": settings.weight_decay * adamw,
            "second_moment": settings.second_moment,
            "idle_decay": settings.idle_decay,
        }
        super().__init__(parameters, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        for weight in self.param_groups[-1]["params"]:
            ask_for_sparse_gradient(weight, self)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if (gradient := weight.grad) is not None:
                    require(weight.dim() == 2, "TableOptimizer takes the tables' parameters and no others.")
                    self.update(weight, *_rows_and_values(gradient), group)
        return loss

    @torch.no_grad()
    def update(
        self, weight: Tensor, rows: Tensor, values: Tensor, group: dict[str, Any], compile: bool = False
    ) -> None:
        """One step of one table, from a gradient for each visit to a row. Tables can go side by side."""
        state, weight, lr = self.state[weight], weight.detach(), group["lr"]
        if not state:
            state.update(_empty_state(weight, group))
        state["step"] += 1
        if alpha := group["idle_decay"]:
            shrunk = (alpha * (state["step"] - state["touched"][rows])).clamp(max=1)
            weight[rows] = weight[rows] * (1 - shrunk[:, None]).to(weight.dtype)
        if group["betas"] is None:
            weight.index_add_(0, rows, values * -lr)
            state["touched"][rows] = state["step"].int().expand(len(rows))
            return
        rates = (*map(float, group["betas"]), EPS, float(group["weight_decay"]))
        if devices.takes_kernels(weight) and weight.dtype == torch.float32:
            update_compiled(weight, state, rows, values.float(), lr, rates)
        else:
            update_portable(weight, state, rows, values.float(), lr, rates, compile)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"state": {}})  # torch would cast it to the weights' dtype
        for group in self.param_groups:
            group.update(self.defaults | group)  # one that an earlier release saved lacks some
        weights = [weight for group in self.param_groups for weight in group["params"]]
        for index, saved in state_dict["state"].items():
            weight = weights[index]
            self.state[weight] = {key: value.to(weight.device, copy=True) for key, value in saved.items()}


def _rows_and_values(gradient: Tensor) -> tuple[Tensor, Tensor]:
    if gradient.is_sparse:
        return gradient._indices()[0], gradient._values().contiguous()
    rows = gradient.any(dim=1).nonzero()[:, 0]
    return rows, gradient[rows]


def _empty_state(weight: Tensor, group: dict[str, Any]) -> dict[str, Tensor]:
    rows, width = weight.shape
    betas = group["betas"]
    device = weight.device
    return {
        "step": torch.zeros((), dtype=torch.int64, device=device),
        "touched": _zeros((rows,), np.int32, device),
        "first": _zeros((rows if betas and betas[0] else 0, width), np.float32, device),
        "second": _zeros(
            (rows if betas else 0, width if group["second_moment"] == "each" else 1), np.float32, device
        ),
    }


def _zeros(shape: tuple[int, ...], dtype: type, device: torch.device) -> Tensor:
    """On a CPU, numpy's zeros take no memory until they are touched."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, dtype))
    return torch.zeros(shape, dtype=getattr(torch, dtype.__name__), device=device)


def update_compiled(
    weight: Tensor, state: dict[str, Tensor], rows: Tensor, values: Tensor, lr: Any, rates: Any
) -> None:
    moments = state["first"].numpy(), state["second"].numpy()
    touched, step = state["touched"].numpy(), int(state["step"])
    adam_rows(weight.numpy(), moments, touched, rows.numpy(), values.numpy(), step, (float(lr), *rates))


def update_portable(
    weight: Tensor,
    state: dict[str, Tensor],
    rows: Tensor,
    values: Tensor,
    lr: Any,
    rates: Any,
    compile: bool = False,
) -> None:
    """The same for any device and dtype. No shape depends on the data, so the host never waits."""
    ordered = rows.sort().values
    slots = torch.searchsorted(ordered, rows)  # one for all visits to a row
    # Unlike index_add_, this sums in a fixed order.
    sums = torch.ops.aten.embedding_dense_backward(values, slots, len(rows), -1, False)
    move = devices.compiled(_move_rows) if compile else _move_rows
    move(weight, state, ordered, sums, torch.searchsorted(ordered, ordered), lr, rates)


def _move_rows(
    weight: Tensor, state: dict[str, Tensor], rows: Tensor, sums: Tensor, slots: Tensor, lr: Any, rates: Any
) -> None:
    """Every visit to a row computes the row's whole update, and all of them write the same value."""
    beta1, beta2, eps, decay = rates
    step = state["step"].double()
    total = sums[slots]
    missed = (step - state["touched"][rows])[:, None]

    def averaged(moment: str, beta: float, new: Tensor) -> Tensor:
        kept = (beta**missed).float() * state[moment][rows]
        state[moment][rows] = average = kept.add(new, alpha=1 - beta)
        return average

    state["touched"][rows] = state["step"].int().expand(len(rows))
    square = total.square() if state["second"].shape == weight.shape else total.square().mean(1, keepdim=True)
    scale = (averaged("second", beta2, square) / (1 - beta2**step)).sqrt() + eps
    stride = lr / (1 - beta1**step) * averaged("first", beta1, total) if beta1 else lr * total
    kept = weight[rows] * ((1 - lr * decay) ** missed).float() if decay else weight[rows]
    weight[rows] = (kept - stride / scale).to(weight.dtype)
