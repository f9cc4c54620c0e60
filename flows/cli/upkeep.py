"""`gramgap verify` and `gramgap rm`."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ...kernels.errors import GramgapError
from .. import api, progress
from .options import WarehouseOption
lazy from ...warehouse.removal import Removal


def verify(warehouse: WarehouseOption = None) -> None:
    """Check every stored file against its checksum."""
    with progress.shown(), progress.bar("verify"):
        problems = api.verify(warehouse=warehouse)
    for problem in problems:
        print(progress.printable(f"{problem.path} {problem.fault}. {problem.remedy}"))
    if problems:
        noun = "problems" if len(problems) > 1 else "problem"
        raise GramgapError(f"The warehouse has {len(problems):,} {noun}.")
    print("Every file is whole.")


def rm(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Runs and corpora.")],
    only: Annotated[Literal["run", "corpus"] | None, Option(help="Where a name stands for both.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Remove runs or corpora that nothing else depends on."""

    def confirm(removal: Removal) -> bool:
        listed = ", ".join(
            f"the {'run' if kind == 'runs' else 'corpus'} {name}" for kind, name in removal.names
        )
        return yes or typer.confirm(
            f"Remove {listed} for good, freeing {removal.bytes / 1e6:,.1f} MB?", err=True
        )

    if not api.remove(*names, only=only, confirm=confirm, warehouse=warehouse):
        raise GramgapError("Nothing was removed.")
    print(f"Removed {', '.join(names)}.")
