"""An optimiser for embedding tables whose step costs the same however many rows they have."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.rows import adam_rows
from .settings import Tables, require
from .sparse_gradients import ask_for_sparse_gradient

EPS = 1e-8


class TableOptimizer(torch.optim.Optimizer):
    """Updates only the rows that have a gradient, after summing each row's share. Moments are float32.

    RMSProp equals dense `Adam(betas=(0, beta2))` and SGD equals dense SGD. AdamW differs from the dense
    form: momentum moves a row only when it is touched, and its weight decay waits until then too.
    """

    def __init__(self, parameters: Iterable[Tensor], settings: Tables | None = None) -> None:
        settings = settings or Tables()
        adamw = settings.optimizer == "adamw"
        defaults = {
            "lr": settings.lr,
            "betas": None if settings.optimizer == "sgd" else (settings.beta1 * adamw, settings.beta2),
            "weight_decay": settings.weight_decay * adamw,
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
                    self.update(weight, [gradient if gradient.is_sparse else _nonzero_rows(gradient)], group)
        return loss

    @torch.no_grad()
    def update(self, weight: Tensor, gradients: list[Tensor], group: dict[str, Any]) -> None:
        """One step of one table, on the sum of `gradients`. Tables can be updated side by side."""
        rows = torch.cat([gradient._indices()[0] for gradient in gradients])
        values = torch.cat([gradient._values() for gradient in gradients])
        if group["betas"] is None:
            weight.index_add_(0, rows, values, alpha=-group["lr"])
            return
        state = self.state[weight]
        if not state:
            state["step"] = torch.tensor(0)
            state["touched"] = _zeros((len(weight),), np.int32, weight.device)
            state["first"] = _zeros(
                (len(weight) if group["betas"][0] else 0, weight.shape[1]), np.float32, weight.device
            )
            state["second"] = _zeros(weight.shape, np.float32, weight.device)
        state["step"] += 1
        rates = tuple(map(float, (group["lr"], *group["betas"], EPS, group["weight_decay"])))
        update = update_compiled if weight.is_cpu and weight.dtype == torch.float32 else update_portable
        update(weight.detach(), state, rows, values.float(), rates)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        weights = [weight for group in self.param_groups for weight in group["params"]]
        for index, saved in state_dict["state"].items():
            weight = weights[index]
            for key in "touched", "first", "second":  # torch has cast them to the weight's dtype
                self.state[weight][key] = saved[key].to(weight.device, copy=True)


def _nonzero_rows(gradient: Tensor) -> Tensor:
    """A dense gradient as a sparse one. Unlike `to_sparse`, this makes no index of every number."""
    rows = gradient.any(dim=1).nonzero().T
    return torch.sparse_coo_tensor(rows, gradient[rows[0]], gradient.shape, check_invariants=False)


def _zeros(shape: tuple[int, ...], dtype: type, device: torch.device) -> Tensor:
    """On a CPU, numpy's zeros take no memory until they are touched."""
    return torch.from_numpy(np.zeros(shape, dtype)).to(device)


def update_compiled(
    weight: Tensor, state: dict[str, Tensor], rows: Tensor, values: Tensor, rates: Any
) -> None:
    moments = state["first"].numpy(), state["second"].numpy()
    touched, step = state["touched"].numpy(), int(state["step"])
    adam_rows(weight.numpy(), moments, touched, rows.numpy(), values.numpy(), step, rates)


def update_portable(
    weight: Tensor, state: dict[str, Tensor], rows: Tensor, values: Tensor, rates: Any
) -> None:
    """The same for any device and dtype. No shape depends on the data, so the host never waits.

    Every visit to a row computes the row's whole update, and all of them write the same value.
    """
    lr, beta1, beta2, eps, decay = rates
    step = int(state["step"])
    leader = torch.searchsorted(rows.sort().values, rows)  # one slot for all visits to a row
    total = torch.zeros_like(values).index_add_(0, leader, values)[leader]
    missed = (step - state["touched"][rows]).double()[:, None]
    state["touched"].index_fill_(0, rows, step)
    state["second"][rows] = second = (beta2**missed).float() * state["second"][rows] + (
        1 - beta2
    ) * total.square()
    if beta1:
        state["first"][rows] = total = (beta1**missed).float() * state["first"][rows] + (1 - beta1) * total
    stride = lr / (1 - beta1**step) * total / (second.sqrt() * (1 - beta2**step) ** -0.5 + eps)
    weight[rows] = (((1 - lr * decay) ** missed).float() * weight[rows] - stride).to(weight.dtype)
