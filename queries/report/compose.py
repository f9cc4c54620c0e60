"""Which sections a report of some runs has."""

from collections.abc import Sequence

from altair.utils.schemapi import debug_mode

from ...warehouse.catalog import Catalog
from ...warehouse.outdated import has_old_probe
from ...warehouse.relations import with_controls, with_retrains
from ...warehouse.store import Warehouse
from ..database import Database
from .audit import add_benefit, add_reliance
from .comparison import add_comparison
from .curriculum import add_curriculum
from .facts import leak_notices, old_probe_notices, state_notices
from .page import Page
from .study import add_ledger, add_study


def compose(
    warehouse: Warehouse,
    runs: Sequence[str],
    title: str,
    beside: str | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    details: bool = True,
    keep_leaked: bool = False,
) -> Page:
    """Several runs are compared. With `details`, the first one's whole study follows."""
    page = Page(title)

    def looking_at(names: Sequence[str], order: int | None = order) -> Database:
        return Database(
            warehouse, list(dict.fromkeys(names)), order=order, bins=bins, keep_leaked=keep_leaked
        )

    database = looking_at(with_controls(warehouse, runs))
    catalog = database.catalog
    controls = {run: catalog.records[run].get("control") for run in runs}
    curricula = [run for run in runs if catalog.runs[run]["study"] == "curriculum"]
    models = [run for run in runs if run not in curricula and run not in controls.values()] or [
        run for run in runs if run not in curricula
    ]
    page.notices += [
        *old_probe_notices(database, runs),
        *leak_notices(database, runs),
        *state_notices(database),
    ]
    page.stamp = _stamp(catalog)
    with debug_mode(False):  # checking each part of each chart against the schema takes seconds
        if len(models) > 1:
            add_comparison(
                page, database, models, [run for run in catalog.runs if run not in models + curricula]
            )
        if models and (details or len(models) == 1):
            run, beside = models[0], beside or next(iter(models[1:]), None)
            control = controls[run] if controls[run] in catalog.runs else None
            alone = looking_at([run, *filter(None, [control])])
            alone.keep("gap_by_frequency", "gap_intervals", "control_pairs", "versus_control_over_seeds")
            add_study(page, alone, run, control, looking_at([beside]) if beside else None)
            audited = any(name == run for name, _, _ in catalog.audits)
            add_reliance(page, alone, run)
            if audited or len(with_retrains(warehouse, [run])) > 2:
                add_benefit(page, looking_at([run], None), run, audited)
            add_ledger(page, alone, run)
        if curricula:
            add_curriculum(page, database, curricula)
    return page


def _stamp(catalog: Catalog) -> str:
    old = ["probed the old way"] if any(map(has_old_probe, catalog.runs.values())) else []
    leaks = set(map(catalog.leaks, catalog.runs.values()))
    return "; ".join([*old, *(f"leaks {fate}" for fate in ("kept", "unchecked") if fate in leaks)])
