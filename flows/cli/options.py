"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...kernels.errors import GramgapError
from .output import OutputFormat

WarehouseOption = Annotated[
    Path | None,
    Option(
        "--warehouse",
        help="Where results are kept.",
        metavar="DIR",
        show_default="GRAMGAP_WAREHOUSE, else ./gramgap-data",
    ),
]
NameOption = Annotated[str | None, Option(help="What to call the run.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one setting, as in --set train.epochs=2."),
]
ConfigArgument = Annotated[Path | None, Argument(metavar="[CONFIG.toml]", help="Settings over the preset's.")]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers share the warehouse's disk.")
]
MemoryOption = Annotated[
    str, Option(metavar="SIZE", help="The cap on counting and matching; what outgrows it spills to disk.")
]
KeepLeakedOption = Annotated[
    bool, Option("--keep-leaked", help="Keep documents that are copied from train. There is then no verdict.")
]
FormatOption = Annotated[OutputFormat, Option(help="How to print the result.")]
OrderOption = Annotated[
    int | None, Option(min=1, max=9, help="Group by contexts of this order.", show_default="the run's own")
]
BinsOption = Annotated[
    str | None, Option(metavar="EDGES", help="Lower edges of the bins of r, as in 0,1,2,10,100.")
]


def whole_numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(each) for each in text.split(",")]
    except ValueError:
        raise GramgapError(f"Expected whole numbers with commas between them, not {text!r}.") from None
