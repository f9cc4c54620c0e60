"""Which tables get a sparse gradient, and what lets torch clip one.

A table's gradient is dense, as an embedding's is, unless its optimiser has asked for a sparse one.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

# By the id of the weight, which its optimiser keeps alive. A copy of a table is not in here.
_ASKED_BY: WeakValueDictionary[int, torch.optim.Optimizer] = WeakValueDictionary()


def ask_for_sparse_gradient(weight: Tensor, optimizer: torch.optim.Optimizer) -> None:
    """Holds for as long as `optimizer` lives."""
    if weight.requires_grad:
        _ASKED_BY[id(weight)] = optimizer
        weight.register_post_accumulate_grad_hook(_make_clippable)


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def takes_sparse_gradient(weight: Tensor) -> bool:
    if is_distributed():
        return False  # ranks average their gradients, and NCCL cannot average sparse ones
    if weight.is_cpu and weight.dtype == torch.float16:
        return False  # torch cannot add two such sparse gradients
    return id(weight) in _ASKED_BY


def _make_clippable(weight: Tensor) -> None:
    if weight.grad is not None and weight.grad.is_sparse:
        # Tables whose reads are summed get views of the same values, which would be scaled once for each.
        weight.grad = Tensor._make_subclass(SparseGradient, weight.grad.clone())


class SparseGradient(Tensor):
    """Adds what `clip_grad_norm_` and `clip_grad_value_` call, which torch lacks for sparse tensors."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func in (torch.linalg.vector_norm, Tensor.clamp_):
                args = _summed_rows(args[0]), *args[1:]
            elif func in (torch._foreach_norm, torch._foreach_clamp_min_, torch._foreach_clamp_max_):
                args = [_summed_rows(each) if each.is_sparse else each for each in args[0]], *args[1:]
            return func(*args, **(kwargs or {}))


def _summed_rows(gradient: Tensor) -> Tensor:
    """A view of the values, once all visits to a row have been added up in place."""
    return gradient.copy_(gradient.coalesce())._values()
