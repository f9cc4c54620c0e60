"""Talk to a server that may die or freeze. It is waited for once, and then given up."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

from ...kernels.errors import first_line
from .. import progress

PATIENCE_SECONDS = 15
DELIVERY_SECONDS = 5

_lost, _warned = threading.Event(), threading.Event()


class ServerLostError(Exception):
    """Prefect retries httpx's errors, and not this."""


def start_afresh() -> None:
    _lost.clear()
    _warned.clear()


def is_lost() -> bool:
    return _lost.is_set()


def warn_once(error: BaseException) -> None:
    if not _warned.is_set():
        _warned.set()
        progress.note(
            f"Warning: cannot report to Prefect's server ({first_line(error)}). "
            "The work goes on, and its results are not affected."
        )


def in_time[T](request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """The request's answer. It is made on another thread, since no timeout bounds Prefect's retries."""
    if is_lost():
        raise ServerLostError("it stopped answering")
    return answer_of(in_background(partial(request, *args, **kwargs)))


def in_background[T](request: Callable[[], T]) -> Future[T]:
    answer: Future[T] = Future()

    def ask() -> None:
        try:
            answer.set_result(request())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=copy_context().run, args=[ask], daemon=True).start()
    return answer


def answer_of[T](request: Future[T]) -> T:
    """Or else the server is given up."""
    import httpx

    if wait([request], 0 if is_lost() else PATIENCE_SECONDS).not_done:
        _lost.set()
        raise ServerLostError(f"no answer in {PATIENCE_SECONDS} seconds")
    try:
        return request.result()
    except httpx.TransportError as error:
        _lost.set()
        raise ServerLostError(first_line(error)) from error


def short_waits() -> AbstractContextManager[Any]:
    """Bound the clients that Prefect makes for itself, here and on Dask workers."""
    from prefect import settings

    return settings.temporary_settings(
        {
            settings.PREFECT_API_REQUEST_TIMEOUT: PATIENCE_SECONDS,
            settings.PREFECT_CLIENT_MAX_RETRIES: 1,
            settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        }
    )


@contextmanager
def impatient_client() -> Iterator[Any]:
    """Yield the client that Prefect's engines will use, with every request made `in_time`."""
    from prefect.context import SyncClientContext

    with short_waits(), SyncClientContext.get_or_create() as context:
        http: Any = context.client._client
        http.send = partial(in_time, type(http).send, http)
        yield context.client


def deliver_reports() -> None:
    """Task states and logs are sent in the background. Give them a moment, and drop what is left.

    Left alone, their senders would retry each one in turn, and keep Python from exiting.
    """
    from prefect.events.worker import EventsWorker

    # One registry holds every kind of sender, and `drain_all` stops them all.
    senders = [each._task for each in list(EventsWorker._instances.values()) if each._task]
    EventsWorker.drain_all(timeout=0 if is_lost() else DELIVERY_SECONDS)
    deadline = time.monotonic() + DELIVERY_SECONDS
    for sender in senders:
        while not sender.done() and time.monotonic() < deadline:
            sender.get_loop().call_soon_threadsafe(sender.cancel)  # again, as its tidying also waits
            time.sleep(0.02)
