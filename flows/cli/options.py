"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

WarehouseOption = Annotated[
    Path | None,
    Option(
        "--warehouse",
        help="Where results are kept.",
        metavar="DIR",
        show_default="GRAMGAP_WAREHOUSE, else ./gramgap-data",
    ),
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one setting, as in --set train.epochs=2."),
]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share the warehouse's disk.")
]
