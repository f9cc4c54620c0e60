"""How steps become Prefect tasks. They pass names, never arrays, and the warehouse decides what is done.

The server only watches. Whenever it fails, each step still runs once, and gives its own result or error.
"""

import copy
import os
import signal
from collections.abc import Callable
from contextvars import ContextVar
from functools import update_wrapper
from pathlib import Path
from typing import Any

import prefect
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, TerminationSignal
from prefect.task_runners import TaskRunner
from prefect.utilities.callables import get_call_parameters

from .connection import impatient_client, is_lost, warn_once

# With no place named, each step would ask the server for one, and a failed flow would write there.
UNSTORED: dict[str, Any] = {"persist_result": False, "result_storage": Path(os.devnull)}

# The task runner of a flow that goes on without a flow run, which is where Prefect would look for it.
_unwatched_runner: ContextVar[TaskRunner[Any] | None] = ContextVar("unwatched_runner", default=None)


class Attempt:
    """One call of a step's function. It keeps the outcome, which Prefect drops if it cannot report it."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self.work = work
        self.started = False
        self.result: Any = None
        self.error: BaseException | None = None

    def through(self, engine: Callable[..., Any], step: Any, *args: Any, **kwargs: Any) -> None:
        """Have Prefect's engine make the call. If the server fails first, the call is not made."""
        watched = copy.copy(step)
        watched.fn = update_wrapper(lambda *args, **kwargs: self._call(*args, **kwargs), self.work)
        try:
            with impatient_client() as client:
                if isinstance(step, prefect.Flow):
                    client.hello()  # a subflow's first request is made by a client that waits longer
                engine(watched, *args, **kwargs)
        except (Exception, Abort) as error:
            if error is not self.error:
                warn_once(error)
                _honour_stop(error)

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        if not self.started:  # a server can ask for a retry
            self.started = True
            try:
                self.result = self.work(*args, **kwargs)
            except BaseException as error:
                self.error = error
        return self.outcome()


def _honour_stop(error: BaseException | None) -> None:
    """Ctrl-C or SIGTERM may lie behind the error, if it came from reporting them."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        if isinstance(error, TerminationSignal):
            signal.raise_signal(error.signal)
        error = error.__context__


class Task[**P, R](prefect.Task[P, R]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:  # pyright: ignore[reportIncompatibleMethodOverride]
        attempt = Attempt(self.fn)
        if not is_lost():
            attempt.through(prefect.Task.__call__, self, *args, **kwargs)
        return attempt.outcome() if attempt.started else self.fn(*args, **kwargs)

    def submit(self, *args: Any, wait_for: Any = None, **kwargs: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        if runner := _unwatched_runner.get():
            return runner.submit(self, get_call_parameters(self.fn, args, kwargs), wait_for)
        return super().submit(*args, wait_for=wait_for, **kwargs)


class Flow[**P, R](prefect.Flow[P, R]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:  # pyright: ignore[reportIncompatibleMethodOverride]
        attempt = Attempt(self.fn)
        if not is_lost():
            attempt.through(prefect.Flow.__call__, self, *args, **kwargs)
        if attempt.started:
            return attempt.outcome()
        with impatient_client(), self.task_runner.duplicate() as runner:
            token = _unwatched_runner.set(runner)
            try:
                return self.fn(*args, **kwargs)
            finally:
                _unwatched_runner.reset(token)


def task[**P, R](**options: Any) -> Callable[[Callable[P, R]], Task[P, R]]:
    return lambda work: Task(work, cache_policy=NO_CACHE, **UNSTORED, **options)


def flow[**P, R](**options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda work: Flow(work, **UNSTORED, validate_parameters=False, **options)


def submitter() -> Any:
    """The task runner of the flow that is going on, with or without a flow run."""
    context = FlowRunContext.get()
    return _unwatched_runner.get() or (context and context.task_runner)
