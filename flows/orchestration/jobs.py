"""Counting and matching as tasks, which a cluster shares."""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

from ...warehouse.jobs import Map
from .. import api
from .tasks import flow, task


@task(task_run_name="{kind}")
def corpus_job(kind: str, job: Callable[[], Any]) -> Any:
    """The job is a callable, which neither Prefect nor Dask looks inside."""
    return job()


def submitting() -> Map:
    """A `map` for this flow's tasks. It submits from the flow, or each job would carry its parent task."""
    in_flow = copy_context()

    def submitted(work: Callable[[Any], Any], jobs: list[Any]) -> Iterator[Any]:
        futures = [in_flow.run(corpus_job.submit, work.__name__, partial(work, job)) for job in jobs]
        while futures:  # a result that has been taken is not kept
            yield futures.pop(0).result()

    return submitted


@flow(name="count", flow_run_name="{corpus}")
def count(corpus: str, order: int, with_target: bool, memory: str, warehouse: str) -> None:
    api.count(corpus, order, with_target=with_target, memory=memory, map=submitting(), warehouse=warehouse)
