"""Make a backbone or a memory from its settings, and refuse one that breaks the interface."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..kernels.errors import GramgapError
from ..kernels.limits import MAX_ORDER
from .designs import Part, sources_of
from .interface import Backbone, Memory, Shape
from .rows import Rows, holding_at_most
from .seeding import named_seed, seeded
from .side_effects import attributes
from .sources import blaming


def build_backbone(part: Part, shape: Shape) -> Backbone:
    backbone = _built(part, "backbone", shape)
    weight = getattr(getattr(backbone, "head", None), "weight", None)
    if not isinstance(weight, Tensor) or weight.shape[1:] != (shape.width,) or len(weight) < shape.vocab_size:
        raise _fault(part, f"needs a head, such as nn.Linear({shape.width}, shape.vocab_size, bias=False).")
    if getattr(backbone.head, "bias", None) is not None:
        raise _fault(part, "has a head with a bias, which would be left out. Give it bias=False.")
    if type(backbone.head).forward not in (nn.Linear.forward, nn.Embedding.forward):
        raise _fault(part, "has a head with a forward of its own, which is never called. Do that in `norm`.")
    return backbone


def build_memory(name: str, part: Part, shape: Shape) -> Memory:
    """Its seed depends on no other memory, so a control starts from the very same weights."""
    own_shape = shape if name == part.use else replace(shape, seed=named_seed(shape.seed, name))
    memory = _built(part, name, own_shape)
    sites = memory.sites
    if isinstance(sites, str) or not sites or len(set(sites)) < len(sites) or not {*sites} <= {*shape.sites}:
        raise _fault(
            part,
            f"has the sites {sites!r}. Set self.sites to a tuple of distinct ones: input, and N.values, "
            f"N.after_attention or N.output for a layer N from 0 to {shape.layers - 1}.",
        )
    if not isinstance(memory.order, int) or not 1 <= memory.order <= MAX_ORDER:
        raise _fault(part, f"has the order {memory.order!r}. Contexts can hold 1 to {MAX_ORDER} tokens.")
    return memory


def _built(part: Part, name: str, shape: Shape) -> Any:
    with seeded(shape.seed, name), blaming(sources_of([part])):
        module = part.build(shape)
    if not hasattr(module, "_modules"):
        raise _fault(part, "must call super().__init__().")
    for key, weight in module.named_parameters():
        if weight.dtype != torch.float32:
            raise _fault(part, f"has {key} in {weight.dtype}. Keep float32; train.precision does the casts.")
    for key, buffer in module.named_buffers():
        if buffer.dtype == torch.bfloat16:
            raise _fault(part, f"has {key} in bfloat16, which a checkpoint cannot hold. Keep float32.")
    registered = {*module.modules(), *module.parameters()}
    for key, value in attributes(module):
        if _could_learn(value) and value not in registered:
            raise _fault(
                part,
                f"holds {key} where torch cannot see it, so it would never learn. Use nn.ModuleList, "
                "nn.ModuleDict or nn.Parameter.",
            )
    for rows in rows_in(module):
        if rows.weight.shape != (rows.held + 1, rows.width):
            raise _fault(
                part, "replaces the weight of some Rows. Fill it in place: rows.weight.data[:-1] = ..."
            )
        rows.clear_spare()  # its owner may have filled it anew
    return module


def _could_learn(value: object) -> bool:
    if isinstance(value, nn.Module):
        return any(each.requires_grad for each in value.parameters())
    return isinstance(value, Tensor) and value.requires_grad and value.is_leaf


def _fault(part: Part, cause: str) -> Exception:
    return part.fault(part.design.module.__init__, f"{part.design.module.__name__} {cause}")


def rows_in(module: nn.Module) -> list[Rows]:
    return [each for each in module.modules() if isinstance(each, Rows)]


def reduced[T](build: Callable[[], T], has_own_code: bool, rows: int = 1, weightless: bool = True) -> T:
    """A model that has its sizes, but holds few rows. A `weightless` one cannot be run.

    A user's constructor that computes with its weights needs them whole, and gets them.
    """
    try:
        with holding_at_most(rows), _Weightless() if weightless else nullcontext():
            return build()
    except GramgapError:
        if not has_own_code:
            raise
    with holding_at_most(1 << 62):
        return build()


class _Weightless(TorchFunctionMode):
    """Only torch's layers start from `empty`. Small constants stay real, as a constructor may read them."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return func(*args, **(kwargs or {}) | ({"device": "meta"} if func is torch.empty else {}))
