"""The curriculum's optimisers. Each turns a weight's gradient into a direction of about Adam's size.

SOAP is Adam, run in the eigenbases of each weight matrix's gradient covariances. These networks are small
enough for it to cost little, and it learns in a few thousand steps the tables and carries on which Adam
stalls.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..muon import MOMENTUM, orthogonalised
from .settings import OptimizerName

_BETA1, _BETA2 = 0.9, 0.98
_STEPS_PER_BASIS = 20
_LONGEST_ROTATED_SIDE = 320
_USUAL_ADAM_STRIDE = 0.2  # root mean square


class Optimizer(nn.Module):
    """A module, so that `state_dict` gives its whole state as flat tensors."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        name: OptimizerName,
        weight_decay: float,
        undecayed: Iterable[Tensor] = (),
    ) -> None:
        super().__init__()
        self.weights = list(weights)
        self.decays = dict.fromkeys(self.weights, weight_decay) | dict.fromkeys(undecayed, 0.0)
        self.moments = nn.ModuleList(
            _Momentum(weight) if name == "muon" and weight.ndim == 2 else _Moments(weight, name == "soap")
            for weight in self.weights
        )

    @torch.no_grad()
    def update(self, step: int, learning_rate: float) -> None:
        for weight, moments in zip(self.weights, self.moments, strict=True):
            if weight.grad is not None:
                weight.mul_(1 - learning_rate * self.decays[weight])
                weight.sub_(moments(weight.grad, step), alpha=learning_rate)


class _Momentum(nn.Module):
    """Muon's, for one matrix."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros_like(weight))

    def forward(self, gradient: Tensor, step: int) -> Tensor:
        ahead = gradient.lerp(self.mean.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        return orthogonalised(ahead[None])[0] * _USUAL_ADAM_STRIDE * max(gradient.shape) ** 0.5


class _Basis(nn.Module):
    """The eigenvectors for one side of a matrix."""

    def __init__(self, axis: int, size: int) -> None:
        super().__init__()
        self.axis = axis
        self.covariance = nn.Buffer(torch.zeros(size, size))
        self.vectors = nn.Buffer(torch.eye(size))

    def along(self, matrix: Tensor, change: Tensor) -> Tensor:
        return change.T @ matrix if self.axis == 0 else matrix @ change

    def observe(self, gradient: Tensor) -> None:
        rows = gradient.movedim(self.axis, 0)
        self.covariance.addmm_(rows, rows.T, beta=_BETA2, alpha=1 - _BETA2)

    def refresh(self) -> Tensor:
        """Returns the change from the old basis to the new."""
        covariance = self.covariance.double()
        ridge = 1e-7 * torch.eye(len(covariance))
        vectors = torch.linalg.eigh(covariance / (covariance.trace() + 1e-30) + ridge).eigenvectors.float()
        change = self.vectors.T @ vectors
        self.vectors.copy_(vectors)
        return change


class _Moments(nn.Module):
    """Adam's two moments for one weight, kept in the rotated space. With no bases it is plain Adam."""

    def __init__(self, weight: Tensor, rotates: bool) -> None:
        super().__init__()
        sides = enumerate(weight.shape) if rotates and weight.ndim == 2 else ()
        self.bases = [_Basis(axis, size) for axis, size in sides if 1 < size <= _LONGEST_ROTATED_SIDE]
        self.sides = nn.ModuleList(self.bases)
        self.mean = nn.Buffer(torch.zeros_like(weight))
        self.square = nn.Buffer(torch.zeros_like(weight))

    def forward(self, gradient: Tensor, step: int) -> Tensor:
        rotated = gradient
        for basis in self.bases:
            basis.observe(gradient)
            rotated = basis.along(rotated, basis.vectors)
        self.mean.lerp_(rotated, 1 - _BETA1)
        self.square.lerp_(rotated.square(), 1 - _BETA2)

        direction = self.mean / (1 - _BETA1**step) / ((self.square / (1 - _BETA2**step)).sqrt() + 1e-8)
        for basis in self.bases:
            direction = basis.along(direction, basis.vectors.T)
        if step % _STEPS_PER_BASIS == 0:
            for basis in self.bases:
                change = basis.refresh()
                self.mean.copy_(basis.along(self.mean, change))
                self.square.copy_(basis.along(self.square, change.square()))
        return direction
