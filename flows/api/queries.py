"""Ask the warehouse. Nothing here writes, or loads torch."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...queries.database import Database
from ...warehouse.outdated import has_old_probe, old_probe_notice
from ...warehouse.relations import with_controls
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

    `runs` hides all others, though a paired view still reads their controls and retrains. `order` groups
    by another context order, `bins` are lower edges of r, and `seed` is the bootstrap's.
    """
    database = Database(Warehouse(warehouse), runs, order=order, bins=bins, seed=seed)
    frame = database.frame(query, parameters)
    in_view = database.catalog.runs if database.has_read_probes else {}
    if old := [name for name, run in in_view.items() if has_old_probe(run)]:
        others = f" (So were {len(old) - 1:,} more: see old_probe in the view runs.)" if old[1:] else ""
        warnings.warn(old_probe_notice(old[0], in_view[old[0]]) + others, stacklevel=2)
    return frame


def runs(*, warehouse: WarehouseLike = None) -> "pl.DataFrame":
    return sql(
        "select run, study, corpus, control, state, steps, error, old_probe from runs", warehouse=warehouse
    )


def headline(
    run: str, *, order: int | None = None, bins: Sequence[int] | None = None, warehouse: WarehouseLike = None
) -> "pl.DataFrame":
    """The gap by bin of r at the run's last probe, beside its control's."""
    warehouse = Warehouse(warehouse)
    database = Database(warehouse, with_controls(warehouse, [run]), order=order, bins=bins)
    (step,) = database.frame("select max(step) from stored_scores where run = ?", [run]).row(0)
    return database.frame("from headline($run, $step)", {"run": run, "step": step})
