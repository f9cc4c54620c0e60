"""How kernels are compiled and spread over cores.

Kernels release the GIL and run on ordinary threads: numba's own pool resets torch's thread count.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numba
import numpy as np

Int = int | np.integer  # a kernel is compiled once for each type, so callers inside one widen theirs


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile on first use. The cache sees edits to one file only, so kernels call no other file's."""

    def compile(function: F) -> F:
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # where no cache folder is writable, each process compiles anew
            compiled.enable_caching()
        return cast(F, compiled)

    return compile


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[T](work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    pool = ThreadPoolExecutor(cores())
    try:
        results = [_started(pool, partial(work, item)) for item in items]
        return [result() for result in results]
    finally:
        pool.shutdown(cancel_futures=True)


def _started[T](pool: ThreadPoolExecutor, job: Callable[[], T]) -> Callable[[], T]:
    """Calling it gives the job's result. While Python exits, pools refuse work, so the caller does it."""
    try:
        return pool.submit(job).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return job
