"""Spread work over the cores, on ordinary threads: numba's own pool resets torch's thread count."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[T](work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    pool = ThreadPoolExecutor(cores())
    try:
        results = [_started(pool, partial(work, item)) for item in items]
        return [result() for result in results]
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Another thread makes each item while the caller works on the one before. None of them is None."""
    make = partial(next, iter(items), None)
    with ThreadPoolExecutor(1) as thread:
        coming = _started(thread, make)
        while (item := coming()) is not None:
            coming = _started(thread, make)
            yield item


def _started[T](pool: ThreadPoolExecutor, job: Callable[[], T]) -> Callable[[], T]:
    """Calling it gives the job's result. While Python exits, pools refuse work, so the caller does it."""
    try:
        return pool.submit(job).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return job
