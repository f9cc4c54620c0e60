"""The frequency study as a flow. Its tasks are the steps of the Python API's `Study`."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from ...models.settings import Settings
from .. import api
from ..api.study import Study
from .jobs import submitting
from .planning import planned_study
from .tasks import flow, publish, report, task


@flow(name="frequency-study", flow_run_name="{name}")
def frequency_study(
    settings: Settings, name: str, warehouse: str, memory: str, submit: bool, keep_leaked: bool
) -> tuple[pl.DataFrame, Path]:
    train_study(name, partial(planned_study, settings, name, warehouse), memory, submit)
    table = api.headline(name, keep_leaked=keep_leaked, warehouse=warehouse)
    publish(table, "The gap by bin of r, at the last probe")
    return table, report(name, warehouse, keep_leaked)


def train_study(name: str, plan: Callable[[], Study], memory: str = "4GB", submit: bool = False) -> None:
    """Prefect looks inside a study, but not a callable. With `submit`, a cluster counts and matches."""
    planned = cache(plan)
    as_task(f"plan {name}", planned)
    planned().train(as_task, memory, submitting() if submit else map)


def as_task(name: str, work: Callable[[], Any]) -> None:
    """The first word of `name` names the task. Its result is in the warehouse, so it returns none."""

    @task(name=name.split()[0], task_run_name=name)
    def step() -> None:
        work()

    step()
