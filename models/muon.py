"""Muon: each matrix steps along its Nesterov momentum, with all singular values brought near 1."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, ITERATIONS = 0.95, 5
QUINTIC = 3.4445, -4.7750, 2.0315  # Keller Jordan's coefficients, steepest at zero


def orthogonalised(matrices: Tensor) -> Tensor:
    """[count, rows, columns], by the Newton-Schulz iteration."""
    is_tall, (a, b, c) = matrices.shape[1] > matrices.shape[2], QUINTIC
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


class Muon(torch.optim.Optimizer):
    """As torch's, but matrices of one shape go together, in any `dtype`, and `lr` may be a tensor."""

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype = torch.float32) -> None:
        super().__init__(groups, {"lr": 0.02, "weight_decay": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Any]] = defaultdict(list)
            for weight in group["params"]:
                by_shape[weight.shape].append(weight)
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            for (rows, columns), weights in by_shape.items():
                gradients = [each.grad for each in weights]
                momenta = [self.state[each]["momentum"] for each in weights]
                torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
                ahead = torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM))
                strides = orthogonalised(ahead.to(self.dtype)).to(ahead.dtype)
                strides = (strides * (group["lr"] * max(1, rows / columns) ** 0.5)).contiguous()
                if group["weight_decay"]:
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(weights, strides.unbind())
