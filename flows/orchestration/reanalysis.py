"""Reanalysis as a flow, run once or served on a schedule."""

import io
from contextlib import redirect_stdout
from typing import Any

import polars as pl
from prefect.context import FlowRunContext

from ...kernels.errors import GramgapError, first_line
from ...queries.findings.run import Finding
from ...warehouse.files import fingerprint
from .. import api, progress
from ..api.reanalysis import Rebuilt
from .conclusions import Conclusion
from .connection import is_lost
from .page import flow_page
from .runner import TaskRunner
from .server import in_use
from .tasks import flow

MOST_NAMES = 3


def _subject(runs: list[str], order: int | None) -> str:
    named = ", ".join(runs[:MOST_NAMES]) or "every run"
    if len(runs) > MOST_NAMES:
        named += f" and {len(runs) - MOST_NAMES} more ({fingerprint(runs)[:6]})"
    return f"{named} at order {order}" if order else named


def _flow_run_name() -> str:
    context: Any = FlowRunContext.get()
    subject = _subject(context.parameters["runs"], context.parameters["order"])
    flow_run = context.flow_run
    if flow_run.auto_scheduled:
        return f"{subject}, scheduled for {flow_run.expected_start_time:%Y-%m-%d %H:%M:%S} UTC"
    return subject


@flow(name="reanalyze", flow_run_name=_flow_run_name)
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
    options: dict[str, Any] = {"order": order, "bins": bins, "keep_leaked": keep_leaked, "memory": memory}
    with flow_page("reanalyze", _subject(runs, order)) as page:
        runner = TaskRunner("jobs" if submit else None, page)
        rebuilt = api.reanalyze(*runs, sql=sql, runner=runner, warehouse=warehouse, **options)
        findings = _findings(rebuilt, keep_leaked, warehouse)
        page.conclude(Conclusion(findings, _headline(rebuilt), [each.path for each in rebuilt]))
    return rebuilt


def _headline(rebuilt: list[Rebuilt]) -> pl.DataFrame | None:
    tables = [
        pl.read_parquet(each.headline, glob=False, hive_partitioning=False)
        for each in rebuilt
        if each.headline
    ]
    return pl.concat(tables, how="diagonal_relaxed") if tables else None


def _findings(rebuilt: list[Rebuilt], keep_leaked: bool, warehouse: str) -> dict[str, Finding]:
    """They are for the page alone and each takes a bootstrap, so only news that can be seen is worked out."""
    if (server := in_use.get()) and not server.has_pages:
        return {}
    findings = {}
    for name in (each.name for each in rebuilt if each.headline and each.changed):
        try:
            findings[name] = api.finding(name, keep_leaked=keep_leaked, warehouse=warehouse)
        except Exception as error:  # the tables and reports stand without it
            progress.note(f"The page has no finding for {name}: {first_line(error)}")
    return findings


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
        raise GramgapError(stopped.format(first_line(error))) from error
