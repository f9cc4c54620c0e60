"""A sweep's runs, one failure stopping no other, and their comparison."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ...warehouse.store import Warehouse, WarehouseLike
from ..studies.curriculum.study import carry_out
from ..studies.frequency import Study
from ..studies.graph import IN_PROCESS, Runner
from ..studies.jobs import MEMORY, jobs_within
from ..studies.reports import Report, report
from ..sweep import CurriculumSweep, Sweep
from .queries import sql

if TYPE_CHECKING:
    import polars as pl

OF_MODELS = (
    "select run, val_loss, gap, gap_low, gap_high, val_delta, val_delta_low, val_delta_high, leaks from "
    "outcomes where is_last and run in $names order by list_position($names, run)"
)
OF_NETWORKS = (
    "select run, seeds, parameters, seconds, dev_accuracy, count_if(passed)::int as criteria_passed from "
    "networks where run in $names group by run, seeds, parameters, seconds, dev_accuracy "
    "order by list_position($names, run)"
)


@dataclass(frozen=True)
class SweepResult:
    table: "pl.DataFrame | None"  # None, like the report, if every run failed
    report: Report | None
    failures: dict[str, str]


def sweep(
    plan: Sweep | CurriculumSweep,
    *,
    keep_leaked: bool = False,
    memory: str | int = MEMORY,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> SweepResult:
    """What `gramgap sweep` does."""
    if isinstance(plan, CurriculumSweep):
        failures = carry_out(plan.members, runner, Warehouse(warehouse), keep_going=True)
        query = OF_NETWORKS
    else:
        study = Study(plan.name, plan.members, Warehouse(warehouse), keep_going=True)
        failures = study.carry_out(runner, jobs_within(memory, runner.map))
        query = OF_MODELS
    if not (names := [member.name for member in plan.members if member.name not in failures]):
        return SweepResult(None, None, failures)
    table = sql(query, {"names": names}, runs=names, keep_leaked=keep_leaked, warehouse=warehouse)
    notices = [f"{name} failed, and is left out: {why}" for name, why in failures.items()]
    draw = partial(
        report, *names, sweep=plan.name, notices=notices, keep_leaked=keep_leaked, warehouse=warehouse
    )
    return SweepResult(table, runner.do("report", plan.name, draw), failures)
