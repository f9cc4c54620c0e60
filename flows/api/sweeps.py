"""A sweep's runs, one failure stopping no other, and their comparison."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...kernels.errors import GramgapError
from ...warehouse.store import Warehouse, WarehouseLike
from .. import progress
from ..sweep import Member, Sweep
from .queries import sql
from .reports import report

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class SweepResult:
    table: "pl.DataFrame | None"  # None, like the report, if every run failed
    report: Path | None
    failures: dict[str, str]


def sweep(plan: Sweep, *, keep_leaked: bool = False, warehouse: WarehouseLike = None) -> SweepResult:
    """What `gramgap sweep` does, without Prefect."""
    from .study import train_with_control

    train = partial(train_with_control, warehouse=warehouse)
    attempts = (partial(train, each.settings, each.name, each.control, each.axes) for each in plan.members)
    return conclude(plan, attempts, Warehouse(warehouse), keep_leaked)


def conclude(
    plan: Sweep, attempts: Iterable[Callable[[], object]], warehouse: Warehouse, keep_leaked: bool
) -> SweepResult:
    """Wait for each member's attempt in turn, then compare those that finished."""
    failures: dict[str, str] = {}
    finished: list[Member] = []
    for member, attempt in zip(plan.members, attempts, strict=True):
        try:
            attempt()
            finished.append(member)
        except Exception as error:
            failures[member.name] = str(error) if isinstance(error, GramgapError) else repr(error)
            progress.note(f"{member.name} failed: {failures[member.name]}")
    if not finished:
        return SweepResult(None, None, failures)
    names = [member.name for member in finished]
    table = sql(
        "select run, val_loss, gap, gap_low, gap_high, val_delta, val_delta_low, val_delta_high, leaks from "
        "outcomes where is_last and run in $names order by list_position($names, run)",
        {"names": names},
        runs=names,
        keep_leaked=keep_leaked,
        warehouse=warehouse,
    )
    notices = [f"{name} failed, and is left out: {why}" for name, why in failures.items()]
    path = report(*names, sweep=plan.name, notices=notices, keep_leaked=keep_leaked, warehouse=warehouse)
    return SweepResult(table, path, failures)
