"""A study as a flow run, with a task for each step."""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any, Literal, TypeVar

import polars as pl

from ..studies.graph import Outcome, Runner, Step, retried
from .cluster import on_cluster
from .tasks import flow, publish, task

T = TypeVar("T")
Spread = Literal["steps", "jobs"] | None  # what a cluster is given


def _call(work: Callable[[], Any]) -> Any:
    """Work travels as a callable, which neither Prefect nor Dask looks inside."""
    return work()


class TaskRunner(Runner):
    """Make it inside a flow. It submits from there, or each job would carry its parent task along."""

    def __init__(self, spread: Spread) -> None:
        self.spread, self.in_flow = spread, copy_context()
        if spread == "jobs":
            self.map = self._submit_jobs

    def start(self, step: Step) -> Outcome:
        as_task, work = task(name=step.kind, task_run_name=step.name)(_call), partial(retried, step.work)
        if self.spread == "steps" and step.kind not in ("ingest", "report"):
            return as_task.submit(work).result
        result = as_task(work)
        return lambda: result

    def gpus(self) -> list[str]:
        return [] if self.spread == "steps" else super().gpus()

    def _submit_jobs(self, work: Callable[[Any], Any], jobs: list[Any]) -> Iterator[Any]:
        as_task = task(name="job", task_run_name=work.__name__)(_call)
        futures = [self.in_flow.run(as_task.submit, partial(retried, partial(work, job))) for job in jobs]
        while futures:  # a result that has been taken is not kept
            yield futures.pop(0).result()


def run_as_flow(
    kind: str,
    name: str,
    study: Callable[..., T],
    headline: Callable[[T], pl.DataFrame | None],
    warehouse: str,
    scheduler: str | None = None,
    spread: Spread = "jobs",
) -> tuple[T, pl.DataFrame | None]:
    """`study` takes a `runner`. Gives its result, and its headline table, which is published too."""

    @flow(name=kind, flow_run_name=name)
    def watched(warehouse: str) -> tuple[T, pl.DataFrame | None]:
        result = study(runner=TaskRunner(spread if scheduler else None), warehouse=warehouse)
        if (table := headline(result)) is not None:
            publish(table, f"The headline of {name}")
        return result, table

    with on_cluster(watched, scheduler, warehouse, gpu=spread == "steps") as bound:
        return bound(warehouse)
