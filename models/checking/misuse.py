"""Watch a few passes of training for what a module must not do. They also fill whatever it stores."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from ..model import LanguageModel
from ..rows import taping
from ..side_effects import Buffers, HostState

PASSES = 3
REPEATS = 5


@torch.no_grad()
def first_misuse(model: LanguageModel, one_pass: Callable[[], object]) -> str | None:
    model.train()
    faults: list[str] = []
    with taping(1):
        one_pass()  # it may set something up
    shapes = {name: each.shape for name, each in model.named_buffers()}
    generators = HostState(model)
    with ExitStack() as hooks:
        for name, module in {"the backbone": model.backbone, **model.by_name}.items():
            _Watch(name, faults, is_memory=module is not model.backbone).attach(module, hooks)
        _take_passes(one_pass)
    grown = [name for name, each in model.named_buffers() if each.shape != shapes.get(name)]
    faults += [f"the buffer {name} changes its shape, so no checkpoint could be loaded." for name in grown]
    if model.stateless and generators.has_drawn() and _draws_every_time(model, one_pass):
        faults.append("every part says that it is stateless, but one draws random numbers.")
    return next(iter(faults), None)


def _take_passes(one_pass: Callable[[], object]) -> None:
    for step in range(1, PASSES + 1):
        with taping(step):
            one_pass()


def _draws_every_time(model: LanguageModel, one_pass: Callable[[], object]) -> bool:
    """The generators are the whole process's, so a single draw may have been another thread's."""
    for _ in range(REPEATS):
        generators = HostState(model)
        _take_passes(one_pass)
        if not generators.has_drawn():
            return False
    return True


class _Watch:
    def __init__(self, name: str, faults: list[str], is_memory: bool) -> None:
        self.name, self.faults, self.is_memory = name, faults, is_memory

    def attach(self, module: nn.Module, hooks: ExitStack) -> None:
        hooks.enter_context(module.register_forward_pre_hook(self._before))
        hooks.enter_context(module.register_forward_hook(self._after))

    def _before(self, module: nn.Module, arguments: Any) -> None:
        self.host, self.buffers, self.versions = HostState(module), Buffers(module), self._versions(arguments)

    def _after(self, module: nn.Module, arguments: Any, _: Any) -> None:
        if self._versions(arguments) != self.versions:
            self.faults.append(f"{self.name} writes into what it is given. Return the read instead.")
        if module.stateless and (changed := self.host.changed() + self.buffers.changed()):
            self.faults.append(f"{self.name} says that it is stateless, but changes {changed[0]}.")

    def _versions(self, arguments: Any) -> list[int]:
        if not self.is_memory:
            return []
        _, hidden, batch = arguments
        return [each._version for each in (hidden, batch.inputs, batch.resets, batch.contexts)]
