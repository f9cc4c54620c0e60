"""Start a run from another's checkpoint, where the two would have been the same until then."""

from dataclasses import asdict, replace

from ...models.settings import Settings, require
from ...warehouse.files import dotted
from ...warehouse.runs import CHECKPOINT, checkpoints
from ...warehouse.store import Artefact
from .plan import Plan, deciding


def shared_past(plan: Plan) -> tuple[Artefact, list[str]]:
    """The parent, and those of its files that the fork would have written itself."""
    assert plan.settings.fork is not None
    name, step = plan.settings.fork.run, plan.settings.fork.step
    parent, run = Plan.stored(plan.warehouse, name), plan.warehouse.named("runs", name)
    require(
        step in parent.settings.train.checkpoints and step in checkpoints(run),
        f"{name} kept no checkpoint at step {step}. List that step in its train.checkpoints.",
    )
    require(
        step < plan.schedule.steps,
        f"fork.step must come before the end of this run, step {plan.schedule.steps}.",
    )
    ours, theirs = _until(plan, step), _until(parent, step)
    differing = [key for key in ours if ours[key] != theirs[key]]
    require(
        not differing,
        f"A fork shares its past with {name}, but before step {step} they differ in {', '.join(differing)}. "
        "Only the length and later interventions may change.",
    )
    files = [(file, entry) for file, entry in run["files"].items() if entry["table"] != "occupancy"]
    return run, [
        file
        for file, entry in files
        if (entry["step"] == step if entry["table"] == CHECKPOINT else entry["step"] <= step)
    ]


def _until(plan: Plan, step: int) -> dict[str, object]:
    settings = deciding(plan.settings)
    open_ended = replace(settings.train, epochs=1, steps=None, checkpoints=())
    past: Settings = replace(settings, train=open_ended, probe=replace(settings.probe, steps=(), per_epoch=1))
    return dict(dotted(asdict(past))) | {
        "corpus": plan.corpus.id,
        "interventions": [(each.action, each.r, border) for border, each in plan.schedule.timeline(step)],
        "probe.steps": sorted(each for each in plan.schedule.probe_steps if each <= step),
    }
