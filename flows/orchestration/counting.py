"""Counting as a flow, whose jobs a cluster shares."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import api
from .tasks import flow, task


@task()
def count_partition(job: Callable[[], Any]) -> Any:
    """The job is a callable, which neither Prefect nor Dask looks inside."""
    return job()


@flow(name="count", flow_run_name="{corpus}")
def count(corpus: str, order: int, with_target: bool, memory: str, warehouse: str) -> None:
    def submitted(work: Callable[[Any], Any], jobs: list[Any]) -> list[Any]:
        futures = [count_partition.submit(partial(work, job)) for job in jobs]
        return [future.result() for future in futures]

    api.count(corpus, order, with_target=with_target, memory=memory, map=submitted, warehouse=warehouse)
