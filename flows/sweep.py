"""From a sweep's TOML to its runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from ..kernels.errors import require
from ..models.changes import changes as changes_of
from ..models.inert import essentials
from ..models.settings import Settings
from ..warehouse.files import dotted, fingerprint
from ..warehouse.relations import check_budgets
from ..warehouse.store import check_name
from .config import beside, choose_preset, read_toml, refuse_inert, with_changes
from .presets import PRESETS

MOST_RUNS = 10_000


@dataclass(frozen=True)
class Rates:
    """Factors on some learning rates, as a search chooses them."""

    backbone: float = 1.0  # of the run, its control, and the rivals in FLOPs and time
    memory: float = 1.0
    params: float = 1.0  # for the backbone of the rival of equal parameters

    def applied(self, settings: Settings) -> Settings:
        train = settings.train
        lr = train.lr * self.backbone
        muon_lr = train.muon_lr * (self.backbone if train.optimizer == "muon" else 1)
        return replace(
            settings,
            train=replace(train, lr=lr, muon_lr=muon_lr, memory_rate=train.memory_rate * self.memory),
        )


@dataclass(frozen=True)
class Member:
    """One run of a study."""

    name: str
    settings: Settings
    control: str | None = None
    axes: Mapping[str, Any] | None = None
    first_seed: str | None = None  # the name of its design's first run
    trains_control: bool = True  # as the run less its memory; or else the control is some other run
    against: tuple[str, ...] = ()  # its rivals of equal budget
    search: tuple[float, ...] = ()  # the factors to try on its learning rates
    rates: Rates = Rates()


@dataclass(frozen=True)
class Sweep:
    name: str
    members: list[Member]


def read_sweep(file: str | Path, changes: Mapping[str, Any] | None = None, name: str | None = None) -> Sweep:
    """Every arm, at every point of the grid, from every seed. `changes` go over the file's own settings."""
    table = {key.lower(): value for key, value in read_toml(file).items()}
    own_name = str(table.pop("name", Path(file).stem))
    name = check_name(name or (f"{own_name}-{fingerprint(dict(changes))[:6]}" if changes else own_name))
    preset = choose_preset(table.pop("preset", "demo"), PRESETS)
    grid, arms, seeds = table.pop("grid", {}), table.pop("arms", {}), table.pop("seeds", None)
    against, search = _rivals_and_search(file, table.pop("against", []), table.pop("search", []))
    tables = (
        isinstance(grid, dict)
        and isinstance(arms, dict)
        and all(isinstance(arm, dict) for arm in arms.values())
    )
    require(tables, f"{file}: write the grid as [grid], and each arm as [arms.NAME].")
    grid = dict(dotted(grid))
    require(seeds is None or "seed" not in grid, f"{file}: give the seeds once, as seeds = [0, 1].")
    grid |= {} if seeds is None else {"seed": seeds}
    require(bool(grid or arms), f"{file} varies nothing. Give it a [grid], [arms.NAME] tables or seeds.")
    for key, values in grid.items():
        require(isinstance(values, list) and bool(values), f"{file}: {key} needs a list of values to sweep.")
        require(key not in (changes or {}), f"{key} is swept, so setting it would have no effect.")
    size = prod(map(len, grid.values())) * max(len(arms), 1)
    require(
        size <= MOST_RUNS, f"{file} asks for {size:,} runs, and a sweep may have {MOST_RUNS:,}. Split it."
    )

    base, members, controls, firsts = [beside(file, table), changes or {}], {}, {}, {}
    for (arm, own), values in product((arms or {None: {}}).items(), product(*grid.values())):
        point, own = dict(zip(grid, values, strict=True)), dict(dotted(own))
        require(not own.keys() & point.keys(), f"{file}: the arm {arm} sets a key that the grid sweeps.")
        settings = with_changes(preset, *base, beside(file, own), beside(file, point))
        parts = ([] if arm is None else [arm]) + [f"{key}={_spelled(value)}" for key, value in point.items()]
        run = f"{name}.{','.join(parts)}"
        run = check_name(run if len(run.encode()) <= 180 else f"{name[:100]}.{fingerprint(run)[:8]}")
        require(run not in members, f"{file} lists the run {run} twice.")
        bare = fingerprint(
            changes_of(essentials(settings.without_memory()))
        )  # identical controls are one run
        control = controls.setdefault(bare, f"{run}-control") if settings.active else None
        axes = ({} if arm is None else {"arm": arm}) | {
            key: value for key, value in point.items() if key != "seed"
        }
        first = firsts.setdefault(fingerprint(axes), run)
        members[run] = Member(
            run, settings, control, axes, first, against=against if control else (), search=search
        )
    refuse_inert(preset, [member.settings for member in members.values()])
    return Sweep(name, list(members.values()))


def _rivals_and_search(
    file: str | Path, against: Any, search: Any
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    require(
        isinstance(against, list),
        f'{file}: write the rivals as a list, such as against = ["params", "time"].',
    )
    check_budgets(against)
    require(
        isinstance(search, list) and all(type(each) in (int, float) and 0 < each <= 1000 for each in search),
        f"{file}: search lists factors above zero for the learning rates, such as search = [0.3, 1, 3].",
    )
    return tuple(against), tuple(map(float, search))


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        nested = any(isinstance(each, dict) for each in value)
        return fingerprint(value)[:6] if nested else "+".join(map(_spelled, value)) or "none"
    return re.sub(r"[^\w.+@-]", "_", str(value).lower() if isinstance(value, bool) else str(value))
