"""The frequency study as a flow. Its tasks are the steps of the Python API's `Study`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from ...models.settings import Settings
from .. import api
from ..api.study import Study
from .jobs import submitted
from .tasks import flow, publish, report, task


@flow(name="frequency-study", flow_run_name="{name}")
def frequency_study(
    settings: Settings,
    name: str,
    warehouse: str,
    planned: Callable[[], Study],
    memory: str,
    submit: bool,
    keep_leaked: bool,
) -> tuple[pl.DataFrame, Path]:
    """`settings` are for the flow run's page. Prefect looks inside a study, but not a callable."""
    train_study(name, planned, memory, submit)
    table = api.headline(name, keep_leaked=keep_leaked, warehouse=warehouse)
    publish(table, "The gap by bin of r, at the last probe")
    return table, report(name, warehouse, keep_leaked)


def train_study(name: str, planned: Callable[[], Study], memory: str = "4GB", submit: bool = False) -> None:
    """With `submit`, the jobs that count and match are tasks of their own."""
    studies: list[Study] = []
    as_task(f"plan {name}", lambda: studies.append(planned()))
    studies[0].train(as_task, memory, submitted if submit else map)


def as_task(name: str, work: Callable[[], Any]) -> None:
    """The first word of `name` names the task. Its result is in the warehouse, so it returns none."""

    @task(name=name.split()[0], task_run_name=name)
    def step() -> None:
        work()

    step()
