"""Random numbers that depend on a run's seed and on a name, and on nothing else that the model holds."""

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

_generators = threading.RLock()  # the global ones are shared by every run in the process


def named_seed(seed: int, name: str) -> int:
    return zlib.crc32(f"{seed} {name}".encode())


def fill_normal(weight: Tensor, std: float, seed: int, name: str) -> None:
    nn.init.normal_(weight, std=std, generator=torch.Generator().manual_seed(named_seed(seed, name)))


def seeded(seed: int, name: str, device: torch.device | str = "cpu") -> AbstractContextManager[None]:
    return drawing_from(named_seed(seed, name), device)


@contextmanager
def drawing_from(number: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed the global generators of torch, numpy and Python, and afterwards put them back."""
    device = torch.device(device)
    accelerators = [] if device.type == "cpu" else [device]
    with _generators, torch.random.fork_rng(accelerators, device_type=device.type):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        torch.default_generator.manual_seed(number)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
