"""Which sections a report of some runs has."""

from collections import Counter
from collections.abc import Mapping, Sequence

from altair.utils.schemapi import debug_mode

from ...kernels.errors import require
from ...warehouse.catalog import Catalog
from ...warehouse.files import fingerprint
from ...warehouse.outdated import has_old_probe
from ...warehouse.relations import sweep_named, with_controls, with_related, with_retrains
from ...warehouse.store import Warehouse
from ..database import Database
from .audit import add_benefit, add_reliance
from .comparison import add_comparison
from .curriculum import add_curriculum
from .facts import leak_notices, old_probe_notices, state_notices
from .page import Page
from .study import add_finding, add_ledger, add_methods, add_norms, add_study


def compose(
    warehouse: Warehouse,
    runs: Sequence[str],
    *,
    sweep: str | None = None,
    beside: str | None = None,
    labels: Mapping[str, str] | None = None,
    step: int | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    keep_leaked: bool = False,
) -> Page:
    """Several runs are compared. Unless they are a `sweep`, the first one's whole study follows."""
    require(bool(runs), "Name at least one run to report on. `gramgap runs` lists them.")
    runs = list(dict.fromkeys(runs))
    if members := sweep_named(warehouse, runs):
        sweep, runs = runs[0], members

    def looking_at(names: Sequence[str], order: int | None = order) -> Database:
        return Database(
            warehouse, list(dict.fromkeys(names)), order=order, bins=bins, keep_leaked=keep_leaked
        )

    database = looking_at(with_controls(warehouse, runs))
    catalog = database.catalog
    page = _blank_page(runs, sweep, _checked(warehouse, [*runs, *filter(None, [beside])], labels or {}))
    controls = {run: catalog.records[run].get("control") for run in runs}
    curricula = [run for run in runs if catalog.runs[run]["study"] == "curriculum"]
    models = [run for run in runs if run not in curricula and run not in controls.values()] or [
        run for run in runs if run not in curricula
    ]
    has_study = bool(models) and (sweep is None or len(models) == 1)
    require(step is None or has_study, "This report has no probe steps to choose from.")
    page.notices += [
        *old_probe_notices(database, runs),
        *leak_notices(database, runs),
        *state_notices(database),
    ]
    page.stamp = _stamp(catalog)
    with debug_mode(False):  # checking each part of each chart against the schema takes seconds
        if len(models) > 1:
            others = [run for run in catalog.runs if run not in models + curricula]
            add_comparison(page, database, models, others)
        if has_study:
            run, beside = models[0], beside or next(iter(models[1:]), None)
            control = controls[run] if controls[run] in catalog.runs else None
            alone = looking_at([run, *filter(None, [control])])
            alone.keep("gap_by_frequency", "gap_intervals", "control_pairs", "versus_control_over_seeds")
            add_finding(page, alone, run, control, heads=len(models) == 1)
            add_reliance(page, alone, run, heads=len(models) == 1)
            audited = any(name == run for name, _, _ in catalog.audits)
            if audited or len(with_retrains(warehouse, [run])) > 2:
                add_benefit(page, looking_at([run], None), run, audited)
            add_study(page, alone, run, control, step)
            add_norms(page, alone, run, control, looking_at([beside]) if beside else None)
            add_methods(page, alone, run)
            add_ledger(page, alone, run)
        elif models:
            add_methods(page, database, models[0])
        if curricula:
            add_curriculum(page, looking_at(with_retrains(warehouse, curricula)), curricula)
    return page


def _blank_page(runs: Sequence[str], sweep: str | None, labels: Mapping[str, str]) -> Page:
    if sweep:
        return Page(sweep, sweep, labels)
    called = [labels.get(run, run) for run in runs]
    title = " and ".join(called) if len(runs) <= 3 else f"{called[0]} and {len(runs) - 1} more runs"
    several = f"{runs[0][:40]}-and-{len(runs) - 1}-more-{fingerprint(runs)[:6]}"
    return Page(title, several if runs[1:] else runs[0], labels)


def _checked(warehouse: Warehouse, runs: Sequence[str], labels: Mapping[str, str]) -> Mapping[str, str]:
    drawn = with_related(warehouse, runs) if labels else []
    for run, label in labels.items():
        require(run in drawn, f"There is a label for {run}, which is not one of these runs or their rivals.")
        require(bool(label.strip()) and label.isprintable(), f"The label of {run} must be one line of text.")
        is_taken = label in drawn and label not in labels
        require(not is_taken, f"The label of {run} is the name of another run here, {label}.")
    for label, uses in Counter(labels.values()).items():
        require(
            uses == 1, f"{uses} runs have the label {label!r}. One seed's label serves for all its design."
        )
    return labels


def _stamp(catalog: Catalog) -> str:
    old = ["probed the old way"] if any(map(has_old_probe, catalog.runs.values())) else []
    leaks = set(map(catalog.leaks, catalog.runs.values()))
    return "; ".join([*old, *(f"leaks {fate}" for fate in ("kept", "unchecked") if fate in leaks)])
