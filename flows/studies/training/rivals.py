"""The models without memory that are given as many parameters, FLOPs or seconds as a run."""

import shlex
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from math import ceil
from statistics import fmean

from ....kernels.errors import GramgapError, require
from ....models.costs import count_parameters
from ....warehouse.files import differing
from ....warehouse.store import Artefact
from .plan import Plan

WIDEST = 1 << 15


def of_equal_parameters(run: Plan) -> Plan:
    """The narrowest widening of its control that has as many. Heads keep about their size."""
    control, wanted = run.without_memory(), count_parameters(run.sketch())
    model = control.settings.model
    head_size, stride = model.width // model.heads, 2 * model.heads  # rotary positions need even heads

    def widened(width: int, heads: int) -> Plan:
        return replace(
            control, settings=replace(control.settings, model=replace(model, width=width, heads=heads))
        )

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
    widths = range(stride * (model.width // stride + 1), enough + 1, stride)
    for width in count(widths[bisect_left(widths, wanted, key=parameters)], stride):
        sizes = [
            size for size in range(2, 2 * head_size + 1, 2) if width % size == 0 and 2 * size >= head_size
        ]
        if sizes := [size for size in sizes if width // size <= 256]:
            return widened(width, width // min(sizes, key=lambda size: abs(size - head_size)))
        require(width < WIDEST, f"The rival params would need {wanted:,} parameters, and over 256 heads.")
    raise AssertionError


def of_equal_flops(run: Plan) -> Plan:
    control = run.without_memory()
    ours, theirs = run.costs.get("flops"), control.costs.get("flops")
    if not (ours and theirs):
        raise GramgapError("torch cannot count this model's FLOPs, so it cannot have the rival flops.")
    return lengthened(control, round(control.schedule.steps * ours / theirs))


def steps_of_equal_time(control: Plan, pairs: Sequence[tuple[str, Artefact, Artefact]]) -> int:
    """From each seed's name, finished run and finished control."""
    for name, run, its_control in pairs:
        remedy = f"Remove both, with `gramgap rm {shlex.quote(name)} ...`, and repeat the command."
        require(
            "seconds" in run.manifest and "seconds" in its_control.manifest,
            f"{name} or its control was not timed, so it cannot have the rival time. {remedy}",
        )
        keys = differing(run["runtime"], its_control["runtime"])
        require(not keys, f"{name} and its control were timed with different {' and '.join(keys)}. {remedy}")
    ours, theirs = (fmean(pair[side]["seconds"] for pair in pairs) for side in (1, 2))  # type: ignore[index]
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
    return replace(
        control,
        settings=replace(control.settings, train=train, probe=replace(probe, steps=later(probe.steps))),
    )
