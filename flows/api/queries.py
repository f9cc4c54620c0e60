"""Ask the warehouse. Nothing here writes, or loads torch."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...queries.database import Database
from ...queries.leaks import leak_caveat, leak_finding
from ...warehouse.catalog import Catalog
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
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> "pl.DataFrame":
    """Run DuckDB SQL over the views.

    `runs` hides all others, though a paired view still reads their controls and retrains. `order` groups
    by another context order, `bins` are lower edges of r, and `seed` is the bootstrap's.
    `keep_leaked` leaves leaked documents in every figure.
    """
    database = Database(
        Warehouse(warehouse), runs, order=order, bins=bins, seed=seed, keep_leaked=keep_leaked
    )
    frame = database.frame(query, parameters)
    for caveat in caveats(database.catalog) if database.has_read_probes else ():
        warnings.warn(caveat, stacklevel=2)
    return frame


def caveats(catalog: Catalog) -> Iterator[str]:
    """What is wrong with the figures of the runs in view, unasked. Each is said of the first run alone."""
    # A run's remedy takes its control along.
    runs = sorted(catalog.runs.items(), key=lambda each: each[0] in catalog.rivals)
    old = {name: old_probe_notice(name, run) for name, run in runs if has_old_probe(run)}
    unchecked = {
        name: leak_caveat(name, leaks)
        for name, run in runs
        if (leaks := catalog.leaks(run)) in ("unchecked", "rows too short")
    }
    for column, said in ("old_probe", old), ("leaks", unchecked):
        others = (
            f" ({len(said) - 1:,} more are like it: see {column} in the view runs.)" if len(said) > 1 else ""
        )
        if said:
            yield f"{next(iter(said.values()))}{others}"


def leak_summary(run: str, *, keep_leaked: bool = False, warehouse: WarehouseLike = None) -> list[str]:
    """Sentences on how many of the run's documents are leaked, and on why it can have no verdict."""
    database = Database(Warehouse(warehouse), [run], keep_leaked=keep_leaked)
    caveat = leak_caveat(run, database.catalog.leaks(database.catalog.runs[run]))
    return [sentence for sentence in (leak_finding(database, run), caveat) if sentence]


def runs(*, warehouse: WarehouseLike = None) -> "pl.DataFrame":
    return sql(
        "select run, study, corpus, control, state, steps, error, old_probe from runs", warehouse=warehouse
    )


def headline(
    run: str,
    *,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> "pl.DataFrame":
    """The gap by bin of r at the run's last probe, beside its control's."""
    warehouse = Warehouse(warehouse)
    database = Database(
        warehouse, with_controls(warehouse, [run]), order=order, bins=bins, keep_leaked=keep_leaked
    )
    (step,) = database.frame("select max(step) from stored_scores where run = ?", [run]).row(0)
    return database.frame("from headline($run, $step)", {"run": run, "step": step})
