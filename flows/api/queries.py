"""Ask the warehouse. Nothing here writes, or loads torch."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...queries.database import Database
from ...warehouse.catalog import with_controls, with_retrains
from ...warehouse.store import Warehouse, WarehouseLike

if TYPE_CHECKING:
    import polars as pl


def sql(
    query: str,
    parameters: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    runs: Sequence[str] | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    seed: int = 0,
    warehouse: WarehouseLike = None,
) -> "pl.DataFrame":
    """Run DuckDB SQL over the views.

    `runs` hides all others but those that a paired view needs. `order` groups by another context
    order, `bins` are lower edges of r, and `seed` is the bootstrap's.
    """
    warehouse = Warehouse(warehouse)
    if runs and re.search(r"\b(versus_control|memorised|outcomes|benefits)", query, re.IGNORECASE):
        related = (
            [each for run in runs for each in with_retrains(warehouse, run)]
            if "benefits" in query.lower()
            else []
        )
        runs = with_controls(warehouse, [*runs, *related])
    return Database(warehouse, runs, order=order, bins=bins, seed=seed).frame(query, parameters)


def runs(*, warehouse: WarehouseLike = None) -> "pl.DataFrame":
    return sql("from runs", warehouse=warehouse).select(
        "run", "study", "corpus", "control", "state", "steps", "error"
    )


def headline(
    run: str, *, order: int | None = None, bins: Sequence[int] | None = None, warehouse: WarehouseLike = None
) -> "pl.DataFrame":
    """The gap by bin of r at the run's last probe, beside its control's."""
    warehouse = Warehouse(warehouse)
    database = Database(warehouse, with_controls(warehouse, [run]), order=order, bins=bins)
    (step,) = database.frame("select max(step) from stored_scores where run = ?", [run]).row(0)
    return database.frame("from headline($run, $step)", {"run": run, "step": step})
