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
from ...warehouse.differences import all_differences
from ...warehouse.readers.labels import read_labels
from ...warehouse.relations import BUDGETS, rivals_named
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

    `rival` is another run, or the run's own `control`, `counts`, `params`, `flops` or `time`. The intervals
    are over documents. The column `differs` lists the settings that set the two runs apart.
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
    # A count baseline has just the step 0, which stands for any.
    is_baseline = any(each["study"] == "counts" for each in database.catalog.runs.values())
    named = rivals_named(database.catalog.records[run])
    at_own_ends = is_baseline or (other is not None and other in (named.get("flops"), named.get("time")))
    rows = compared(database, run, other, step, by, labels, at_own_ends)
    theirs = warehouse.named("runs", other or warehouse.record("runs", run)["control"])
    differs = all_differences(database.catalog.runs[run], theirs)
    rows = rows.with_columns(differs=pl.lit(differs, pl.List(pl.String)))
    for caveat in caveats(database.catalog):
        warnings.warn(caveat, stacklevel=2)
    return rows


def _rival_run(catalog: Catalog, run: str, rival: str) -> str | None:
    """None for `counts`, which is no stored run."""
    if rival in BUDGETS and (found := catalog.rival(run, rival)):
        return found[0]
    if rival in BUDGETS and not catalog.warehouse.has_name("runs", rival):
        raise GramgapError(f"{run} has no rival {rival}. `gramgap run --against {rival}` trains one.")
    if rival not in ("control", "counts"):
        return rival
    if not (control := catalog.control(run)):
        raise GramgapError(f"{run} has no control in this warehouse. Name another run to compare it with.")
    if rival == "counts" and not catalog.baseline(run):
        raise GramgapError(f"{run} has no count baseline yet. Run `gramgap reanalyze {run}`.")
    return control[0] if rival == "control" else None
