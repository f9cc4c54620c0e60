"""Reliance and benefit: the frozen-weight audit, and retraining without a pathway."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...kernels.errors import require
from ...models.audit import MODES, Auditor
from ...models.probe import Scores
from ...models.runtime import Runtime, rows_at_once
from ...warehouse.audits import NORMAL, store_audit
from ...warehouse.outdated import has_old_probe, old_probe_notice
from ...warehouse.relations import note_retrain
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from .. import progress
from ..studies.analysis import match_run
from ..studies.graph import IN_PROCESS
from ..studies.jobs import jobs_within
from ..studies.seeds import check_seeds, seed_name
from ..studies.training.planning import Named, Planner
from ..studies.training.steps import training_steps
from ..studies.training.stored import stored_plan, trained_model


def audit(
    run: str,
    pathways: Sequence[str] | None = None,
    modes: Sequence[str] = ("zero",),
    *,
    step: int | None = None,
    seeds: int = 1,
    warehouse: WarehouseLike = None,
) -> None:
    """Score the val probe with each pathway's read disabled; the view `audits` then has the result.

    By default: every memory, each of its parts or sites, and all memories together, at the last checkpoint.
    With more `seeds`, those after the run's are trained and audited too, for the view `audits_over_seeds`.
    """
    warehouse = Warehouse(warehouse)
    check_seeds(seeds)
    _audit_one(warehouse, run, pathways, modes, step)
    for other in retrain(run, [], seeds, warehouse=warehouse)[1:] if seeds > 1 else ():
        _audit_one(warehouse, other, pathways, modes, step)


def _audit_one(
    warehouse: Warehouse, run: str, pathways: Sequence[str] | None, modes: Sequence[str], step: int | None
) -> None:
    stored = warehouse.named("runs", run)
    require(stored["state"] == "finished", f"{run} is not finished. Repeat the command that trains it.")
    if stored["study"] == "curriculum":
        from ..studies.curriculum.auditing import audit_state

        only_state = list(pathways or ["state"]) == ["state"] and list(modes) == ["zero"] and step is None
        require(only_state, "A curriculum has one audit: the pathway state, in mode zero, at the last step.")
        return audit_state(run, warehouse=warehouse)

    plan = stored_plan(warehouse, run)
    require(bool(plan.settings.active), f"{run} has no memory, so there is no pathway to audit.")
    if has_old_probe(stored):
        progress.note(old_probe_notice(run, stored))
    train, data = plan.settings.train, plan.data.dataset
    runtime = Runtime.choose(replace(train, device="auto"))
    model, step = trained_model(plan, run, step, runtime.device)
    lanes = runtime.lanes(model.stateless)
    sample = plan.data.sample("val", data.val_probe)
    with runtime.spread(lanes) as spread:
        auditor = Auditor(
            model.score,
            model.pathways(),
            data.val_probe,
            data.train_probe,
            rows_at_once(train, lanes),
            runtime.device,
            spread,
            model.needs,
        )
        run_audit(warehouse, stored, step, sample, auditor, pathways or model.usual_pathways(), modes)
    match_run(warehouse, run)


def run_audit(
    warehouse: Warehouse,
    run: Artefact,
    step: int,
    sample: Artefact,
    auditor: Auditor,
    pathways: Sequence[str],
    modes: Sequence[Any],
) -> None:
    require(set(modes) <= set(MODES), f"The modes are {', '.join(MODES)}, not {', '.join(modes)}.")
    for pathway in pathways:
        auditor.modules(pathway)
    conditions: dict[tuple[str, str], Callable[[], Scores]] = {NORMAL: auditor.normal}
    conditions |= {(each, mode): partial(auditor.without, each, mode) for mode in modes for each in pathways}
    with progress.bar("audit", len(conditions)) as update:
        for done, (condition, score) in enumerate(conditions.items()):
            update(done, " ".join(condition))
            store_audit(warehouse, run, step, sample, condition, partial(_rows, score))


def _rows(score: Callable[[], Scores]) -> dict[str, Any]:
    scores = score()
    return {"scores": {"idx": scores.idx, "loss": scores.losses}}


def retrain(
    run: str, without: Sequence[str], seeds: int = 1, *, warehouse: WarehouseLike = None
) -> list[str]:
    """Train the run again without each pathway, from its seed and the `seeds - 1` after it.

    The view `benefits` then compares them. Returns the names of the runs.
    """
    warehouse = Warehouse(warehouse)
    plan, planner = stored_plan(warehouse, run), Planner(warehouse)
    settings = plan.settings
    check_seeds(seeds)
    removable = {
        *settings.active,
        *settings.pathways,
        *(name.partition(".")[0] for name in settings.pathways),
    }
    for name in (name for pathway in without for name in pathway.split("+")):
        require(
            name in removable, f"{run} can be retrained without {', '.join(sorted(removable))}, not {name!r}."
        )
    runs, retrains = {}, []
    for more in range(seeds):
        whole = plan.seeded(settings.seed + more) if more else plan
        stem = seed_name(run, settings.seed, more)
        runs[stem] = whole
        for pathway in without:
            less = whole.without(*pathway.split("+"))
            runs[f"{stem}-no-{pathway}" if less.settings.active else f"{stem}-control"] = less
            retrains.append((stem, pathway, less.variant))
    steps, trains = training_steps(
        [Named(name, planner.vet(each, name), {}) for name, each in runs.items()], jobs_within()
    )
    outcomes = IN_PROCESS.run(steps)
    for step in trains.values():
        outcomes[step]()
    for retrained in retrains:
        note_retrain(warehouse, *retrained)
    return list(runs)
