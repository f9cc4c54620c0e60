"""The members of a study of one design over several seeds."""

from collections.abc import Sequence
from dataclasses import replace

from ...kernels.errors import require
from ...models.settings import Settings
from ...warehouse.relations import MOST_SEEDS, check_budgets, check_control
from ...warehouse.store import Warehouse
from ..sweep import Member
from .training.stored import stored_plan


def check_seeds(seeds: int) -> None:
    require(1 <= seeds <= MOST_SEEDS, f"--seeds must be from 1 to {MOST_SEEDS}, not {seeds}.")


def seed_name(name: str, first_seed: int, more: int) -> str:
    return f"{name}-seed{first_seed + more}" if more else name


def over_seeds(
    warehouse: Warehouse,
    name: str,
    settings: Settings,
    seeds: int,
    against: Sequence[str],
    control: str | None,
) -> list[Member]:
    """From the settings' seed on. A stored `control` is trained again for each further seed."""
    check_seeds(seeds)
    check_budgets(against)
    require(bool(settings.active) or not against, f"{name} has no memory, so its rivals would be itself.")
    if control is None:
        runs = [_seeded(name, settings, more) for more in range(seeds)]
        return [
            replace(run, control=f"{run.name}-control" if settings.active else None, against=tuple(against))
            for run in runs
        ]

    check_control(name, control)
    stored = warehouse.named("runs", control)
    require(
        stored["state"] == "finished",
        f"The control {control} is not finished. Repeat the command that makes it.",
    )
    require(
        "time" not in against,
        "The rival time is measured against the run's own control. Leave out --control.",
    )
    require(
        seeds == 1 or stored["study"] == "frequency",
        f"Each seed needs a control of its own, and gramgap cannot train {control} again. "
        "Run each seed apart, with --set seed=N and its own --control.",
    )
    theirs = stored_plan(warehouse, control).settings if seeds > 1 else None
    controls = [_seeded(control, theirs, more) for more in range(1, seeds)] if theirs else []
    return controls + [
        replace(
            _seeded(name, settings, more), control=its_control, trains_control=False, against=tuple(against)
        )
        for more, its_control in enumerate([control, *(each.name for each in controls)])
    ]


def _seeded(name: str, settings: Settings, more: int) -> Member:
    seeded = replace(settings, seed=settings.seed + more, fork=None) if more else settings
    return Member(seed_name(name, settings.seed, more), seeded, first_seed=name)
