"""Commands that draw from stored rows: `report`, `bundle` and `reanalyze`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...kernels.errors import GramgapError
from .. import api, progress
from .options import (
    BinsOption,
    KeepLeakedOption,
    MemoryOption,
    OrderOption,
    SchedulerOption,
    WarehouseOption,
    whole_numbers,
)
lazy from ...warehouse.store import Warehouse
lazy from ..orchestration import reanalysis
lazy from ..orchestration.cluster import on_cluster
lazy from ..orchestration.server import prefect_server

LabelOption = Annotated[
    list[str] | None, Option(metavar="RUN=TEXT", help="What to call a run in the charts; may be repeated.")
]


def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Several runs, or a sweep's, are compared.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", show_default="in the warehouse's reports folder")
    ] = None,
    beside: Annotated[str | None, Option(metavar="RUN", help="Show this run's norms as background.")] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save every chart as PDF, SVG and PNG, a column wide.")
    ] = None,
    label: LabelOption = None,
    step: Annotated[int | None, Option(help="The probe to draw.", show_default="the last")] = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Write one HTML file that opens offline."""
    with progress.shown():
        path = api.report(
            *runs,
            out=out,
            beside=beside,
            labels=_labels(label, warehouse),
            step=step,
            order=order,
            bins=whole_numbers(bins),
            figures=figures,
            keep_leaked=keep_leaked,
            warehouse=warehouse,
        )
    print(progress.printable(path))


def bundle(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Their seeds and rivals come along.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    label: LabelOption = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Write the report, the settings and plain Parquet, for a reader without gramgap."""
    with progress.shown():
        folder = api.bundle(
            *runs,
            out=out,
            labels=_labels(label, warehouse),
            order=order,
            bins=whole_numbers(bins),
            keep_leaked=keep_leaked,
            warehouse=warehouse,
        )
    print(progress.printable(folder))


def _labels(pairs: list[str] | None, warehouse: Path | None) -> dict[str, str]:
    """A sweep's runs have = in their names, and a label may have one too."""
    labels = {}
    names = Warehouse(warehouse).name_list("runs") if pairs else []
    for pair in pairs or ():
        run = max((name for name in names if pair.startswith(f"{name}=")), key=len, default=None)
        if run is None:
            raise GramgapError(f"--label takes RUN=TEXT, and {pair!r} begins with no run's name and an =.")
        labels[run] = pair.removeprefix(f"{run}=")
    return labels


def reanalyze(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN...]", help="By default, every finished run.")
    ] = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    sql: Annotated[Path | None, Option(metavar="DIR", help="Also run each .sql file in this folder.")] = None,
    cron: Annotated[
        str | None, Option(metavar="EXPR", help="Keep doing so on this schedule, in UTC.")
    ] = None,
    keep_leaked: KeepLeakedOption = False,
    memory: MemoryOption = "4GB",
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Rebuild tables and reports from stored rows, and add any missing matches and baselines."""
    if cron and scheduler:
        raise GramgapError("A schedule runs on this machine. Give --cron or --scheduler, not both.")
    store = Warehouse(warehouse)
    store.require()
    for run in runs or ():
        store.record("runs", run)
    parameters: dict[str, Any] = {
        "runs": runs or [],
        "order": order,
        "bins": whole_numbers(bins),
        "sql": sql and str(sql.resolve()),
        "warehouse": str(store.root),
        "keep_leaked": keep_leaked,
        "memory": memory,
        "submit": False,
    }
    with prefect_server(scheduler=bool(cron)) as server:
        if cron:
            reanalysis.check_cron(cron)
        # Also before serving, so that a mistake shows now.
        with progress.shown(), on_cluster(reanalysis.reanalyze, scheduler, str(store.root)) as flow:
            rebuilt = flow(**parameters | {"submit": bool(scheduler)})
        for each in rebuilt:
            print(
                progress.printable(f"{each.name}: {'rebuilt' if each.changed else 'unchanged'}, {each.path}")
            )
        if cron:
            password = f" with the password {server.password}" if server.password else ""
            print(f"Serving {cron!r} until Ctrl-C. The Prefect UI is at {server.ui}{password}", flush=True)
            reanalysis.serve(cron, parameters)
