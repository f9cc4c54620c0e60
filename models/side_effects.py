"""What a forward pass does beside giving its result. Threads and replayed graphs must both know."""

import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn


class HostState:
    """A module's attributes and the host's generators, as they are now."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.attributes = dict(attributes(module))
        self.generators = _generators()

    def changed(self) -> list[str]:
        before = self.attributes
        return [
            name for name, value in attributes(self.module) if name not in before or before[name] is not value
        ]

    def has_drawn(self) -> bool:
        return self.generators != _generators()


class Buffers:
    """The values of a module's buffers, as they are now."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.saved = {name: (each, each.detach().clone()) for name, each in module.named_buffers()}

    def changed(self) -> list[str]:
        return [name for name, (buffer, saved) in self.saved.items() if not buffer.equal(saved)]

    def put_back(self) -> None:
        for name, (buffer, saved) in self.saved.items():
            owner, _, attribute = name.rpartition(".")
            buffer.data.copy_(saved)
            setattr(self.module.get_submodule(owner), attribute, buffer)


def attributes(module: nn.Module) -> Iterator[tuple[str, object]]:
    """What it and its submodules hold, less their weights, and what each of those things holds in turn."""
    for name, each in module.named_modules():
        own = {key: value for key, value in vars(each).items() if key not in _TORCH_S_OWN} | each._buffers
        for key, value in own.items():
            yield (path := f"{name}.{key}".removeprefix(".")), value
            yield from ((f"{path}.{inner}", held) for inner, held in _held(value).items())


def _held(value: object) -> dict[object, object]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Tensor | nn.Module):
        return {}
    return value if isinstance(value, dict) else dict(getattr(value, "__dict__", {}))


def _generators() -> object:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), position, torch.get_rng_state().numpy().tobytes()


_TORCH_S_OWN = set(vars(nn.Module()))
