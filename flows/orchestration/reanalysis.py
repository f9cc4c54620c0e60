"""Reanalysis as a flow, run once or served on a schedule."""

import io
from contextlib import redirect_stdout
from typing import Any

import polars as pl

from ...kernels.errors import GramgapError
from ...warehouse.files import fingerprint
from .. import api
from ..api.reanalysis import Rebuilt
from .connection import is_lost, reason
from .runner import TaskRunner
from .tasks import flow, publish


@flow(name="reanalyze")
def reanalyze(
    runs: list[str],
    order: int | None,
    bins: list[int] | None,
    sql: str | None,
    warehouse: str,
    keep_leaked: bool,
    memory: str,
    submit: bool,
) -> list[Rebuilt]:
    runner = TaskRunner("jobs" if submit else None)
    options: dict[str, Any] = {"order": order, "bins": bins, "keep_leaked": keep_leaked, "memory": memory}
    rebuilt = api.reanalyze(*runs, sql=sql, runner=runner, warehouse=warehouse, **options)
    headlines = [
        pl.read_parquet(each.headline, glob=False, hive_partitioning=False)
        for each in rebuilt
        if each.headline
    ]
    if headlines:
        publish(pl.concat(headlines, how="diagonal_relaxed"), "Each run's overall results")
    return rebuilt


def check_cron(expression: str) -> None:
    from prefect.client.schemas.schedules import CronSchedule

    try:
        CronSchedule(cron=expression)
    except ValueError as error:
        raise GramgapError(
            f"{expression!r} is no cron expression. Every night at three is '0 3 * * *'."
        ) from error


def serve(cron: str, parameters: dict[str, Any]) -> None:
    """Until interrupted. The deployment is named after its work, so that two never replace each other."""
    from prefect.types.entrypoint import EntrypointType

    stopped = "The schedule has stopped, since it needs Prefect's server ({}). Repeat the command."
    if is_lost():
        raise GramgapError(stopped.format("it stopped answering"))
    try:
        with redirect_stdout(io.StringIO()):  # Prefect prints a traceback there as it gives up
            reanalyze.serve(
                f"gramgap-{fingerprint(parameters)[:6]}",
                cron=cron,
                parameters=parameters,
                limit=1,
                print_starting_message=False,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
    except Exception as error:
        raise GramgapError(stopped.format(reason(error))) from error
