"""Commands that draw from stored rows: `report` and `reanalyze`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .. import api, progress
from .options import BinsOption, OrderOption, WarehouseOption, whole_numbers


def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Several runs are compared.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", show_default="in the warehouse's reports folder")
    ] = None,
    beside: Annotated[str | None, Option(metavar="RUN", help="Show this run's norms as background.")] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save every chart as SVG and PNG.")
    ] = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Write one HTML file that opens offline."""
    with progress.shown():
        path = api.report(
            *runs,
            out=out,
            beside=beside,
            order=order,
            bins=whole_numbers(bins),
            figures=figures,
            warehouse=warehouse,
        )
    print(progress.printable(path))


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
    warehouse: WarehouseOption = None,
) -> None:
    """Rebuild tables and reports from stored rows."""
    from ...warehouse.store import Warehouse
    from ..orchestration.server import prefect_server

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
    }
    with prefect_server(scheduler=bool(cron)) as server:
        from ..orchestration import reanalysis

        if cron:
            reanalysis.check_cron(cron)
        with progress.shown():
            rebuilt: Any = reanalysis.reanalyze(
                **parameters
            )  # also before serving, so that a mistake shows now
        for each in rebuilt:
            print(
                progress.printable(f"{each.name}: {'rebuilt' if each.changed else 'unchanged'}, {each.path}")
            )
        if cron:
            password = f" with the password {server.password}" if server.password else ""
            print(f"Serving {cron!r} until Ctrl-C. The Prefect UI is at {server.ui}{password}", flush=True)
            reanalysis.serve(cron, parameters)
