"""Where and how a model runs: device, precision and threads. They decide the rounding of every result."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from ..kernels.arithmetic import divide_up
from ..kernels.errors import GramgapError
from ..kernels.threads import cores
from .settings import Train

MOST_LANES = 8  # more would queue for the GIL


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: str
    threads: int

    @classmethod
    def choose(cls, train: Train) -> "Runtime":
        device = train.device
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        usable = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
        usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if device not in usable:
            raise GramgapError(f"train.device is {device!r}, but this machine has only {', '.join(usable)}.")
        precision = train.precision
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(device) else "float32"
        return cls(device, precision, train.threads or cores())

    def lanes(self, stateless: bool) -> int:
        """How many parts of a batch run side by side.

        A small model's operations are too short to share among cores, so each core takes whole sequences.
        """
        return min(self.threads, MOST_LANES) if stateless and self.device == "cpu" else 1

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            torch.device(self.device).type,
            torch.bfloat16,
            enabled=self.precision == "bfloat16",
            cache_enabled=False,
        )

    @contextmanager
    def spread(self, lanes: int) -> Iterator["Spread"]:
        """Yield a `map` that runs on the lanes and returns a list."""
        each = self.threads // lanes
        pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(each,))
        with torch_threads(each), pool:
            yield (lambda work, items: list(pool.map(work, items))) if lanes > 1 else in_turn


def rows_at_once(train: Train, lanes: int) -> int:
    """The sequences that one lane takes at a time."""
    return divide_up(train.batch, train.accumulation * lanes)


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


Spread = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


def in_turn[T](work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return list(map(work, items))


def _has_bfloat16(device: str) -> bool:
    if device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
