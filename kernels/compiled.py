"""How kernels are compiled and spread over cores.

Kernels release the GIL and run on ordinary threads: numba's own pool resets torch's thread count.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Int = int | np.integer  # a kernel is compiled once for each type, so callers inside one widen theirs


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile on first use. The cache sees edits to one file only, so kernels call no other file's."""

    def compile(function: F) -> F:
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # where no cache folder is writable, each process compiles anew
            compiled.enable_caching()
        return cast(F, compiled)

    return compile


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    if not threading.main_thread().is_alive():  # Python is exiting, and pools take no more work
        return list(map(work, items))
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, items))
