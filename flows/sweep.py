"""From a sweep's TOML to its runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ..kernels.errors import require
from ..models.changes import changes as changes_of
from ..models.curriculum.settings import CurriculumSettings
from ..models.inert import essentials
from ..models.settings import Settings
from ..warehouse.configs import dotted
from ..warehouse.files import fingerprint
from ..warehouse.relations import check_budgets
from ..warehouse.store import check_name
from . import curriculum_config
from .config import beside, choose_preset, read_toml, refuse_inert, with_changes
from .presets import CURRICULA, PRESETS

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

    @property
    def searched_rates(self) -> list[str]:
        """The fields of `Rates` that a search chooses."""
        applies = {"backbone": True, "memory": bool(self.settings.active), "params": "params" in self.against}
        return [rate for rate in applies if applies[rate]]

    @property
    def search_ends(self) -> dict[str, str]:
        """The searched rates whose winning factor was the "lowest" or the "highest" that was tried."""
        if len(set(self.search)) < 2:
            return {}
        ends = {min(self.search): "lowest", max(self.search): "highest"}
        searched = {rate: getattr(self.rates, rate) for rate in self.searched_rates}
        return {rate: ends[factor] for rate, factor in searched.items() if factor in ends}


class CurriculumMember(NamedTuple):
    name: str
    settings: CurriculumSettings
    axes: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Sweep:
    name: str
    members: list[Member]


@dataclass(frozen=True)
class CurriculumSweep:
    name: str
    members: list[CurriculumMember]


class _Point(NamedTuple):
    run: str
    layers: list[Mapping[str, Any]]  # of changes to the preset
    axes: dict[str, Any]


def read_sweep(
    file: str | Path, changes: Mapping[str, Any] | None = None, name: str | None = None
) -> Sweep | CurriculumSweep:
    """Every arm, at every point of the grid, from every seed. `changes` go over the file's own settings."""
    table = {key.lower(): value for key, value in read_toml(file).items()}
    own_name = str(table.pop("name", Path(file).stem))
    name = check_name(name or (f"{own_name}-{fingerprint(dict(changes))[:6]}" if changes else own_name))
    study = table.pop("study") if isinstance(table.get("study"), str) else "frequency"  # a table is a memory
    require(study in ("frequency", "curriculum"), f"{file}: study is frequency or curriculum, not {study!r}.")
    if study == "frequency":
        return Sweep(name, _members(file, table, changes or {}, name))
    preset = choose_preset(table.pop("preset", "full"), CURRICULA)
    members = [
        CurriculumMember(run, curriculum_config.with_changes(preset, *layers), axes)
        for run, layers, axes in _points(file, table, changes or {}, name)
    ]
    return CurriculumSweep(name, members)


def _members(file: str | Path, table: dict[str, Any], changes: Mapping[str, Any], name: str) -> list[Member]:
    preset = choose_preset(table.pop("preset", "demo"), PRESETS)
    against, search = _rivals_and_search(file, table.pop("against", []), table.pop("search", []))
    members, controls, firsts = [], {}, {}
    for run, layers, axes in _points(file, table, changes, name):
        settings = with_changes(preset, *layers)
        bare = fingerprint(changes_of(essentials(settings.without_memory())))  # equal controls are one run
        control = controls.setdefault(bare, f"{run}-control") if settings.active else None
        first = firsts.setdefault(fingerprint(axes), run)
        members.append(
            Member(run, settings, control, axes, first, against=against if control else (), search=search)
        )
    refuse_inert(preset, [member.settings for member in members])
    return members


def _points(file: str | Path, table: dict[str, Any], changes: Mapping[str, Any], name: str) -> list[_Point]:
    grid = table.pop("grid", {})
    arms = table.pop("arms", {})
    seeds = table.pop("seeds", None)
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
        require(key not in changes, f"{key} is swept, so setting it would have no effect.")
    size = prod(map(len, grid.values())) * max(len(arms), 1)
    require(
        size <= MOST_RUNS, f"{file} asks for {size:,} runs, and a sweep may have {MOST_RUNS:,}. Split it."
    )

    base, points = [beside(file, table), changes], {}
    for (arm, own), values in product((arms or {None: {}}).items(), product(*grid.values())):
        point, own = dict(zip(grid, values, strict=True)), dict(dotted(own))
        require(not own.keys() & point.keys(), f"{file}: the arm {arm} sets a key that the grid sweeps.")
        parts = ([] if arm is None else [arm]) + [f"{key}={_spelled(value)}" for key, value in point.items()]
        run = f"{name}.{','.join(parts)}"
        run = check_name(run if len(run.encode()) <= 180 else f"{name[:100]}.{fingerprint(run)[:8]}")
        require(run not in points, f"{file} lists the run {run} twice.")
        axes = ({} if arm is None else {"arm": arm}) | {
            key: value for key, value in point.items() if key != "seed"
        }
        points[run] = _Point(run, [*base, beside(file, own), beside(file, point)], axes)
    return list(points.values())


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
