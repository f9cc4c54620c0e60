"""Reliance and benefit: the frozen-weight audit, and retraining without a pathway."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...models import identity
from ...models.audit import MODES, Auditor
from ...models.gpt import GPT
from ...models.probe import Scores
from ...models.runtime import Runtime
from ...models.settings import require
from ...models.trainer import readdress, under
from ...warehouse.audits import NORMAL, store_audit
from ...warehouse.outdated import has_old_probe, old_probe_notice
from ...warehouse.relations import note_retrain
from ...warehouse.runs import checkpoints
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from .. import progress
from ..analysis import match_run
from ..training.checkpoints import load
from ..training.plan import Plan
from .training import check_run, train_planned


def audit(
    run: str,
    pathways: Sequence[str] | None = None,
    modes: Sequence[str] = ("zero",),
    *,
    step: int | None = None,
    warehouse: WarehouseLike = None,
) -> None:
    """Score the val probe with each pathway's read disabled; the view `audits` then has the result.

    By default: every memory, each layer's share, and all memories together, at the last checkpoint.
    """
    warehouse = Warehouse(warehouse)
    stored = warehouse.named("runs", run)
    require(stored["state"] == "finished", f"{run} is not finished. Repeat the command that trains it.")
    if stored["study"] == "curriculum":
        from .curricula import audit_state

        only_state = list(pathways or ["state"]) == ["state"] and list(modes) == ["zero"] and step is None
        require(only_state, "A curriculum has one audit: the pathway state, in mode zero, at the last step.")
        return audit_state(run, warehouse=warehouse)

    plan, kept = Plan.stored(warehouse, run), sorted(checkpoints(stored))
    step, settings = kept[-1] if step is None else step, plan.settings
    require(step in kept, f"{run} has checkpoints only at steps {kept}. train.checkpoints keeps others.")
    require(bool(settings.memories), f"{run} has no memory, so there is no pathway to audit.")
    if has_old_probe(stored):
        progress.note(old_probe_notice(run, stored))
    else:
        require(
            stored["code"] == identity.LANGUAGE_MODEL.key,
            f"The model's code has changed since {run} was trained, so its weights would mean something "
            f"else. To train it again: gramgap run --again {shlex.quote(run)}",
        )
    model, runtime = (
        GPT(settings, plan.corpus.vocab_size, plan.table_counts()),
        Runtime.choose(replace(settings.train, device="auto")),
    )
    model.load_state_dict(under("model.", load(stored, step)))
    readdress(model.to(runtime.device), plan.schedule, step)
    data, rows_at_once = plan.dataset, runtime.rows_at_once(settings.train)
    with runtime.spread() as spread:
        auditor = Auditor(
            model, model.pathways(), data.val_probe, data.train_probe, rows_at_once, runtime.device, spread
        )
        run_audit(
            warehouse,
            stored,
            step,
            plan.data.sample("val", data.val_probe),
            auditor,
            pathways or _every_pathway(model),
            modes,
        )
    match_run(warehouse, run)


def _every_pathway(model: GPT) -> list[str]:
    """One name for each distinct set of modules."""
    named = model.pathways()
    distinct = {tuple(modules): name for name, modules in reversed(named.items())}
    families = [name for name in named if "." not in name]
    return list(dict.fromkeys([*(name for name in named if name in distinct.values()), "+".join(families)]))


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
    plan, names = Plan.stored(warehouse, run), []
    settings = plan.settings
    require(1 <= seeds <= 100, f"--seeds must be from 1 to 100, not {seeds}.")
    removable = {*settings.memories, *(name.partition(".")[0] for name in settings.memories)}
    for name in (name for pathway in without for name in pathway.split("+")):
        require(
            name in removable, f"{run} can be retrained without {', '.join(sorted(removable))}, not {name!r}."
        )
    for seed in range(settings.seed, settings.seed + seeds):
        whole, stem = (plan, run) if seed == settings.seed else (plan.seeded(seed), f"{run}-seed{seed}")
        names.append(train_planned(check_run(whole, stem), stem))
        for pathway in without:
            less = whole.without(*pathway.split("+"))
            name = f"{stem}-no-{pathway}" if less.settings.memories else f"{stem}-control"
            names.append(train_planned(check_run(less, name), name))
            note_retrain(warehouse, stem, pathway, less.variant)
    return names
