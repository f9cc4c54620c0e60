"""Compare two runs on the very same targets. Nothing here writes, or loads torch."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...kernels.errors import GramgapError
from ...queries.comparing import compared
from ...queries.database import Database
from ...warehouse.catalog import Catalog
from ...warehouse.readers.labels import read_labels
from ...warehouse.store import Warehouse, WarehouseLike
from .queries import caveats


def compare(
    run: str,
    rival: str = "control",
    *,
    by: str | None = None,
    labels: str | os.PathLike[str] | pl.DataFrame | None = None,
    step: int | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> pl.DataFrame:
    """The run's loss less the rival's, with intervals, for each `level` of the column `by`.

    `rival` is another run, or `control`, or `counts`: the control mixed with the count baseline.
    `labels` is a table that holds a column of your own, and some of split, doc, pos, target and source.
    """
    warehouse = Warehouse(warehouse)
    warehouse.require()
    if labels is not None:
        if not by:
            raise GramgapError("Name the column of the labels to group by, with --by.")
        labels = read_labels(labels if isinstance(labels, pl.DataFrame) else Path(labels), by)
    other = _rival_run(Catalog(warehouse, [run]), run, rival)
    database = Database(warehouse, [run, other or run], order=order, bins=bins, keep_leaked=keep_leaked)
    rows = compared(database, run, other, step, by, labels)
    for caveat in caveats(database.catalog):
        warnings.warn(caveat, stacklevel=2)
    return rows


def _rival_run(catalog: Catalog, run: str, rival: str) -> str | None:
    """None for `counts`, which is no stored run."""
    if rival not in ("control", "counts"):
        return rival
    if not (control := catalog.control(run)):
        raise GramgapError(f"{run} has no control in this warehouse. Name another run to compare it with.")
    if rival == "counts" and not catalog.baseline(run):
        raise GramgapError(f"{run} has no count baseline yet. Run `gramgap reanalyze {run}`.")
    return control[0] if rival == "control" else None
