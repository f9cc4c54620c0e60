"""Start a run from another's checkpoint, where the two would have been the same until then."""

from dataclasses import replace

from ....kernels.errors import require
from ....models import identity
from ....warehouse.configs import differing, dotted
from ....warehouse.differences import with_code
from ....warehouse.outdated import has_old_probe, old_probe_notice
from ....warehouse.runs import CHECKPOINT, checkpoints
from ....warehouse.store import Artefact
from ...config import as_config
from .plan import Plan, deciding
from .stored import stored_plan

AT_THE_END = "occupancy", "guesses"


def shared_past(plan: Plan) -> tuple[Artefact, list[str]]:
    """The stored parent, and those of its files that the fork would have written itself."""
    assert plan.settings.fork is not None
    name, step = plan.settings.fork.run, plan.settings.fork.step
    parent = stored_plan(plan.warehouse, name)
    run = plan.warehouse.named("runs", name)
    require(not has_old_probe(run), old_probe_notice(name, run))
    check_fork(plan, parent, step in checkpoints(run), run["code"])
    files = [(file, entry) for file, entry in run["files"].items() if entry["table"] not in AT_THE_END]
    return run, [
        file
        for file, entry in files
        if (entry["step"] == step if entry["table"] == CHECKPOINT else entry["step"] <= step)
    ]


def check_fork(
    plan: Plan, parent: Plan, has_reached_it: bool = True, code: str = identity.LANGUAGE_MODEL.key
) -> None:
    assert plan.settings.fork is not None
    name, step = plan.settings.fork.run, plan.settings.fork.step
    require(
        step in parent.settings.train.checkpoints and has_reached_it,
        f"{name} kept no checkpoint at step {step}. List that step in its train.checkpoints.",
    )
    require(
        step < plan.schedule.steps,
        f"fork.step must come before the end of this run, step {plan.schedule.steps}.",
    )
    keys = differing(_until(plan, step, identity.LANGUAGE_MODEL.key), _until(parent, step, code))
    require(
        not keys,
        f"A fork shares its past with {name}, but before step {step} they differ in {', '.join(keys)}. "
        "Only the length and later interventions may change.",
    )


def _until(plan: Plan, step: int, code: str) -> dict[str, object]:
    settings = deciding(plan.resolved)
    open_ended = replace(settings.train, epochs=1, steps=None, checkpoints=())
    past = replace(settings, train=open_ended, probe=replace(settings.probe, steps=(), per_epoch=1))
    return dict(dotted(with_code(as_config(past), plan.sources))) | {
        "the length, which train.cooldown counts back from": settings.train.cooldown and plan.schedule.steps,
        "corpus": plan.corpus.id,
        "code": code,
        "interventions": [(each.action, each.r, border) for border, each in plan.schedule.timeline(step)],
        "probe.steps": sorted(each for each in plan.schedule.probe_steps if each <= step),
    }
