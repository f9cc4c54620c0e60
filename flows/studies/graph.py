"""Steps, and the runner that does them in this process. They pass names and ids, never arrays."""

import errno
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from ...kernels.errors import GramgapError
from ...warehouse.jobs import Map
from .. import progress
from .gpus import Gpus, visible_gpus

Kind = Literal["ingest", "plan", "count", "train", "probe", "report"]
Outcome = Callable[[], Any]  # waits for a step, then gives its result or raises its error

RETRY_SECONDS = 1, 5
LASTING = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EPERM, errno.EROFS}  # no retry helps


@dataclass(frozen=True, eq=False)
class Step:
    kind: Kind
    subject: str
    work: Callable[[], Any]
    needs: Sequence["Step"] = ()
    takes_any_gpu: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind} {self.subject}"


class Runner:
    """One step after another, on this thread, where Ctrl-C reaches the trainer."""

    map: Map = map  # for the jobs of a step that counts or matches

    def start(self, step: Step) -> Outcome:
        result = performed(step.name, step.work)
        return lambda: result

    def gpus(self) -> list[str]:
        return visible_gpus()

    def do[T](self, kind: Kind, subject: str, work: Callable[[], T]) -> T:
        return self.start(Step(kind, subject, work))()

    def run(self, steps: Iterable[Step], keep_going: bool = False) -> dict[Step, Outcome]:
        """Each step comes after its needs. With `keep_going`, a failure stops only the steps that need it."""
        steps, outcomes = list(steps), {}
        with self._starter(sum(step.takes_any_gpu for step in steps)) as start:
            for step in steps:
                try:
                    for need in step.needs:
                        outcomes[need]()
                    outcomes[step] = start(step)
                except Exception as error:
                    if not keep_going:
                        raise
                    progress.note(f"{step.name} failed: {reason(error)}")
                    outcomes[step] = partial(_fail, error)
        return outcomes

    @contextmanager
    def _starter(self, wanting_gpus: int) -> Iterator[Callable[[Step], Outcome]]:
        """Where there are several GPUs and several steps for them, those go side by side."""
        ids = self.gpus() if wanting_gpus > 1 else []
        if len(ids) < 2:
            yield self.start
            return
        gpus, started = Gpus(ids), []

        def on_a_gpu(step: Step) -> Any:
            return self.start(replace(step, work=partial(gpus.do, step.work)))()

        def start(step: Step) -> Outcome:
            if not step.takes_any_gpu:
                return self.start(step)
            started.append(pool.submit(copy_context().run, on_a_gpu, step))
            return partial(_awaited, started[-1])

        with ThreadPoolExecutor(len(ids)) as pool:
            try:
                yield start
                _wait_for(started)
            finally:
                gpus.stop()


IN_PROCESS = Runner()


def performed[T](name: str, work: Callable[[], T]) -> T:
    """A step's work, wherever it is done."""
    with progress.outer_stage(name):
        return retried(work)


def retried[T](work: Callable[[], T]) -> T:
    """Shared disks fail for a moment. Finished work is reused, and training goes on from its checkpoint."""
    for seconds in RETRY_SECONDS:
        try:
            return work()
        except OSError as error:
            if error.errno in LASTING:
                raise
            progress.note(f"{error}. Trying again in {seconds} s.")
        time.sleep(seconds)
    return work()


def _wait_for(futures: list[Future[Any]]) -> None:
    """In slices: once Polars is loaded, Ctrl-C does not end a wait that has no limit."""
    while wait(futures, 0.2).not_done:
        pass


def _awaited[T](future: Future[T]) -> T:
    _wait_for([future])
    return future.result()


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, GramgapError) else repr(error)


def _fail(error: Exception) -> None:
    raise error
