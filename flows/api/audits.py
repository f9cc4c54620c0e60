"""Reliance and benefit: the frozen-weight audit, and retraining without a pathway."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...models.audit import MODES, Auditor
from ...models.gpt import GPT
from ...models.probe import Scores
from ...models.runtime import Runtime
from ...models.settings import require
from ...models.trainer import readdress, under
from ...warehouse.audits import NORMAL, store_audit
from ...warehouse.runs import checkpoints
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from .. import progress
from ..training.checkpoints import load
from ..training.plan import Plan
from .training import train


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
            plan.sample("val", data.val_probe),
            auditor,
            pathways or _every_pathway(model),
            modes,
        )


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
    settings, names = Plan.stored(warehouse, run).settings, []
    require(1 <= seeds <= 100, f"--seeds must be from 1 to 100, not {seeds}.")
    removable = {*settings.memories, *(name.partition(".")[0] for name in settings.memories)}
    for name in (name for pathway in without for name in pathway.split("+")):
        require(
            name in removable, f"{run} can be retrained without {', '.join(sorted(removable))}, not {name!r}."
        )
    for seed in range(settings.seed, settings.seed + seeds):
        seeded, stem = (
            (settings, run)
            if seed == settings.seed
            else (replace(settings, seed=seed, fork=None), f"{run}-seed{seed}")
        )
        names.append(train(seeded, stem, warehouse=warehouse))
        for pathway in without:
            less = seeded.without(*pathway.split("+"))
            names.append(
                train(
                    less, f"{stem}-no-{pathway}" if less.memories else f"{stem}-control", warehouse=warehouse
                )
            )
    return names
