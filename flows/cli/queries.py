"""Commands that only read: `sql` and `runs`."""

import sys
import warnings
from typing import Annotated

from typer import Argument, Option

from .. import api, progress
from .options import BinsOption, FormatOption, OrderOption, WarehouseOption, whole_numbers
from .output import Format, show


def sql(
    query: Annotated[str, Argument(help="DuckDB SQL over the views. `show tables` lists them.")],
    format: FormatOption = Format.table,
    run: Annotated[list[str] | None, Option(help="Read only this run; may be repeated.")] = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Answer a question in SQL."""
    with warnings.catch_warnings(record=True) as notices:
        frame = api.sql(query, runs=run, order=order, bins=whole_numbers(bins), warehouse=warehouse)
    show(frame, format)
    for notice in notices:
        print(progress.printable(notice.message), file=sys.stderr)


def runs(format: FormatOption = Format.table, warehouse: WarehouseOption = None) -> None:
    """List the runs and their states."""
    show(api.runs(warehouse=warehouse), format)
