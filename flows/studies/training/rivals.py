"""The models without memory that are given as many parameters, FLOPs or seconds as a run."""

import shlex
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log2
from statistics import fmean

from ....kernels.errors import GramgapError, require
from ....models.costs import count_parameters
from ....models.settings import ORDER_ACTIONS, Intervention
from ....warehouse.configs import differing
from ....warehouse.store import Artefact
from ...sweep import Rates
from .plan import Plan

WIDEST, MOST_HEADS = 1 << 15, 256


def of_equal_parameters(run: Plan) -> Plan:
    """The narrowest widening of its control that has as many. Heads keep about their size.

    Its rates fall with the root of its width. At the control's own, it can lose even to the control.
    """
    control = run.without_memory()
    wanted = count_parameters(run.sketch())
    model = control.settings.model
    head_size, stride = model.width // model.heads, 2 * model.heads  # rotary positions need even heads

    def widened(width: int, heads: int) -> Plan:
        settings = Rates(backbone=(model.width / width) ** 0.5).applied(control.settings)
        return replace(control, settings=replace(settings, model=replace(model, width=width, heads=heads)))

    def parameters(width: int) -> int:
        return count_parameters(widened(width, model.heads).sketch())

    if parameters(model.width) >= wanted:
        return control
    # Doubling first, since a backbone of the user's may allocate what it is asked for.
    enough = stride * (model.width // stride + 1)
    while parameters(enough) < wanted:
        require(
            2 * enough <= WIDEST,
            f"The rival params would need {wanted:,} parameters, and at a width of {enough:,} it has only "
            f"{parameters(enough):,}. Make the memory smaller, or leave params out.",
        )
        enough *= 2
    widths = range(stride * (model.width // stride + 1), WIDEST + 1, stride)
    first = bisect_left(widths, wanted, hi=widths.index(enough), key=parameters)
    for width in widths[first:]:
        sizes = [size for size in range(2, width + 1, 2) if width % size == 0 and width // size <= MOST_HEADS]
        size = min(sizes, key=lambda size: abs(log2(size / head_size)))
        if head_size / 2 <= size <= 2 * max(head_size, width / MOST_HEADS):
            return widened(width, width // size)
    raise GramgapError(f"The rival params would need {wanted:,} parameters, and no width gives that many.")


def of_equal_flops(run: Plan) -> Plan:
    control = run.without_memory()
    ours, theirs = run.costs.get("flops"), control.costs.get("flops")
    if not (ours and theirs):
        raise GramgapError("torch cannot count this model's FLOPs, so it cannot have the rival flops.")
    return lengthened(control, round(control.schedule.steps * ours / theirs))


def check_timed(name: str, runs: Sequence[Artefact]) -> None:
    """The finished seeds and controls of the run `name` must have been timed, and alike."""
    remedy = f"Remove them, with `gramgap rm {shlex.quote(name)} ...`, and repeat the command."
    for run in runs:
        require(
            "seconds" in run.manifest,
            f"{name}, a seed of it or a control was not timed, so it cannot have the rival time. {remedy}",
        )
        keys = " and ".join(differing(run["runtime"], runs[0]["runtime"]))
        require(not keys, f"{name}, its seeds and their controls were timed with different {keys}. {remedy}")


def steps_of_equal_time(control: Plan, runs: Sequence[Artefact], controls: Sequence[Artefact]) -> int:
    ours, theirs = (fmean(run["seconds"] for run in side) for side in (runs, controls))
    return ceil(control.schedule.steps * ours / theirs)


def lengthened(control: Plan, steps: int) -> Plan:
    """On the same text, with its schedule stretched to fit. It is never shortened."""
    stretch = steps / control.schedule.steps
    if stretch <= 1:
        return control
    train, probe = control.settings.train, control.settings.probe

    def later(marks: Sequence[int]) -> tuple[int, ...]:
        return tuple(round(mark * stretch) for mark in marks)

    train = replace(
        train,
        steps=steps,
        warmup=round(train.warmup * stretch),
        decay=train.decay and later(train.decay),
        checkpoints=(),
    )

    def postponed(event: Intervention) -> Intervention:
        """Or a rival that freezes would waste its further steps. The order of the data goes by epochs."""
        if event.action in ORDER_ACTIONS:
            return event
        step = event.step or (event.epoch or 0) * control.schedule.steps_per_epoch
        return replace(event, step=round(step * stretch), epoch=None)

    probe = replace(probe, steps=later(probe.steps))
    events = tuple(map(postponed, control.settings.interventions))
    return replace(
        control, settings=replace(control.settings, train=train, probe=probe, interventions=events)
    )
