"""What a model costs to train, counted on the model itself, whoever wrote it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from .batch import Examples, make_examples
from .building import rows_in
from .model import LanguageModel
from .rows import Rows
from .seeding import seeded
from .sequences import Trainable


def count_parameters(model: nn.Module) -> int:
    """Of the whole model, even where this one holds few of its rows."""
    not_held = sum((len(rows) - rows.held) * rows.width for rows in rows_in(model))
    return sum(each.numel() for each in model.parameters()) + not_held


@dataclass(frozen=True)
class Work:
    """FLOPs are those of the products in a forward and a backward pass."""

    active_parameters: int
    flops_a_window: int
    flops_a_step: int  # beside its windows', as for a weight that is itself a product

    @classmethod
    def of(cls, model: LanguageModel, windows: Trainable, device: str) -> "Work":
        """It runs the model, so give it one that will not be trained."""
        one, two = (make_examples(windows, np.array([0]), model.needs, size)[1].to(device) for size in (1, 2))
        with seeded(model.settings.seed, "costs", device), _countable_kernels():
            active = _active_parameters(model.to(device), one)
            of_one, of_two = _flops(model, one), _flops(model, two)
        return cls(active, of_two - of_one, 2 * of_one - of_two)

    def flops(self, steps: int, windows: float) -> float:
        return float(self.flops_a_step * steps + self.flops_a_window * windows)


@contextmanager
def _countable_kernels() -> Iterator[None]:
    """torch counts nothing for fused recurrent layers, nor for fused attention on a CPU."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        for backend in torch.backends.mkldnn, torch.backends.cudnn:
            stack.callback(setattr, backend, "enabled", backend.enabled)
            setattr(backend, "enabled", False)  # noqa: B010 - torch's stubs call it read-only
        yield


def _flops(model: LanguageModel, examples: Examples) -> int:
    with FlopCounterMode(display=False) as counter:
        loss = model.score(examples).loss
        if loss.requires_grad:
            loss.backward()
    return counter.get_total_flops()


def _active_parameters(model: LanguageModel, window: Examples) -> int:
    """Of a table, only the rows that a token reads. A table that is the head too counts whole."""
    read: dict[Any, float] = defaultdict(float)

    def note(table: Any, inputs: Any, output: Tensor) -> None:
        read[table] += output.numel() / model.shape.length

    with ExitStack() as hooks, torch.no_grad():
        for module in model.modules():
            if isinstance(module, Rows | nn.Embedding) and module.weight is not model.head.weight:
                hooks.enter_context(module.register_forward_hook(note))
        model.score(window)
    unread = sum(max(count_parameters(table) - numbers, 0) for table, numbers in read.items())
    return count_parameters(model) - round(unread)
