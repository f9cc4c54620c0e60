"""Steps on Dask workers are watched from the command, like its own. Dask's events carry their progress."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from distributed import Client, get_worker

from ..progress.relay import Mirror, relayed
from ..studies.graph import Outcome
from .page import task_run

TOPIC = "gramgap"  # one for all commands, since a scheduler keeps each topic's last events for ever


class WorkerProgress:
    """`client` must be the one that submits, so that a step's last news comes before its result."""

    def __init__(self, client: Client) -> None:
        self.mirrors: dict[str, tuple[str, Mirror]] = {}  # by step: its latest attempt, and that one's stages
        self.watched = copy_context()
        client.subscribe_topic(TOPIC, lambda event: self.watched.copy().run(self._receive, *event[1]))

    def submit(self, as_task: Any, work: Callable[[], Any]) -> Outcome:
        step = str(uuid4())
        self.mirrors[step] = "", Mirror()
        future = as_task.submit(partial(_relaying, step, work))

        def outcome() -> Any:
            try:
                return future.result()
            except Exception:
                self.mirrors[step][1].close()  # it may have killed each worker that took it
                raise

        return outcome

    def _receive(self, step: str, attempt: str, of: str | None, message: str) -> None:
        if step not in self.mirrors:  # another command's
            return
        task_run.set(UUID(of) if of else None)
        if self.mirrors[step][0] != attempt:  # the first, or a worker has died
            self.mirrors[step][1].close()
            self.mirrors[step] = attempt, Mirror()
        self.mirrors[step][1].receive(message)


def _relaying(step: str, work: Callable[[], Any]) -> Any:
    worker, attempt, of = get_worker(), str(uuid4()), task_run.get()
    with relayed(lambda message: worker.log_event(TOPIC, [step, attempt, of and str(of), message])):
        return work()
