"""The checks that suit any model. Each gives what is wrong, or None."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ...kernels.errors import require, some_of
from .causality import MOST_HALF_ROUNDING, NEGLIGIBLE, first_leak

Outputs = Callable[[Tensor], Tensor]  # [B, T] ids -> [B, T, ...]
Faults = dict[str, str | None]  # by check

OWN_TARGET = "no loss depends on its own target"
LATER_TOKEN = "no loss depends on a later token"
OTHER_ROW = "no loss depends on another row of the batch"
EARLIER_CALL = "no loss depends on what was scored before"
DOCUMENT_BEFORE = "nothing outlasts a reset"
SUM = "probabilities sum to 1"
INTERFACE = "each memory keeps to the interface"
GRADIENT = "every parameter gets a gradient"


def passed(faults: Faults, what: str) -> list[str]:
    """The checks, if none found a fault."""
    failed = [f'\n- "{check}": {fault}' for check, fault in faults.items() if fault]
    require(not failed, f"{what} fails {len(failed)} of {len(faults)} checks.{''.join(failed)}")
    return list(faults)


def moves(before: Tensor, after: Tensor, half: bool = False) -> bool:
    """By more than rounding would."""
    sizes = before[before.isfinite() & (before != 0)].float().abs()
    typical = float(sizes.median()) if len(sizes) else 1.0
    moved = float((after.float() - before.float()).abs().nan_to_num(0).max())
    return moved > typical * (MOST_HALF_ROUNDING if half else NEGLIGIBLE)


def sees_ahead(outputs: Outputs, ids: Tensor, budget: int, half: bool = False) -> Faults:
    """`ids` is one row. A position's own target is the next input."""
    faults: Faults = {OWN_TARGET: None, LATER_TOKEN: None}
    if leak := first_leak(outputs, ids, budget, half):
        if leak.last == leak.cut - 1:
            faults[OWN_TARGET] = f"position {leak.last} changes with the tokens from its target on."
        if leak.first < leak.cut - 1:
            faults[LATER_TOKEN] = f"position {leak.first} changes with the tokens from input {leak.cut} on."
    return faults


@torch.no_grad()
def sees_other_rows(outputs: Outputs, ids: Tensor, half: bool = False) -> str | None:
    """`ids` is [at least 6, T]. Each of three rows in turn stays, while its neighbours change."""
    before = outputs(ids[:3])
    for row in range(3):
        changed = ids[3:6].clone()
        changed[row] = ids[row]
        if moves(before[row], outputs(changed)[row], half):
            return f"row {row} changes with the others. Is there a mean over the batch, or BatchNorm?"
    return None


@torch.no_grad()
def sees_earlier_calls(outputs: Outputs, ids: Tensor, half: bool = False) -> str | None:
    before = outputs(ids[:2])
    outputs(ids[2:4])
    if moves(before, outputs(ids[:2]), half):
        return "the same rows score otherwise the second time. In eval mode, store nothing and draw nothing."
    return None


def lacks_gradient(
    weights: Mapping[str, Tensor], losses: Iterable[Tensor], may_be_zero: Callable[[], bool]
) -> str | None:
    """Batch after batch, until every weight has had a gradient that is not all zeros."""
    waiting, reached = dict(weights), set()
    for loss in losses if waiting else ():
        found = (
            torch.autograd.grad(loss, [*waiting.values()], allow_unused=True) if loss.requires_grad else ()
        )
        for name, gradient in zip(list(waiting), found, strict=False):
            if gradient is not None:
                reached.add(name)
                values = gradient.coalesce().values() if gradient.is_sparse else gradient
                if not values.isfinite().all():
                    return f"the gradient of {name} is not a number."
                if values.any():
                    del waiting[name]
        if not waiting:
            break
    learning = {_kind(name) for name in weights if name not in waiting}  # an expert may go unchosen for now
    names = [
        name for name in waiting if _kind(name) not in learning and (name not in reached or not may_be_zero())
    ]
    if not names:
        return None
    return f"none reaches {some_of(names)}. Use it, remove it, or set requires_grad to False."


def _kind(name: str) -> str:
    """What the weights of one list's modules have in common."""
    return re.sub(r"\.\d+(?=\.|$)", ".", name)


@contextmanager
def zeros_stirred(model: nn.Module) -> Iterator[None]:
    """A weight that starts at zero would hide all that lies behind it, until training moved it."""
    generator = torch.Generator().manual_seed(0)
    zeros = [each.detach() for each in model.parameters() if each.is_floating_point() and not each.any()]
    try:
        for weight in zeros:
            std = 0.5 * weight.shape[-1] ** -0.5 if weight.dim() > 1 else 0.1
            weight.copy_(std * torch.randn(weight.shape, generator=generator))
        yield
    finally:
        for weight in zeros:
            weight.zero_()


def first_of(*found: Faults) -> Faults:
    checks = dict.fromkeys(check for each in found for check in each)
    return {check: next(filter(None, (each.get(check) for each in found)), None) for check in checks}
