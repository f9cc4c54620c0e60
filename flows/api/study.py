"""The frequency study: a run, its control, its count baseline and their report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ...models.identity import changes
from ...models.settings import Settings
from ...warehouse.counts import count_both
from ...warehouse.derived import budget_notice
from ...warehouse.files import fingerprint
from ...warehouse.jobs import Map
from ...warehouse.store import Warehouse, WarehouseLike
from .. import progress
from ..analysis import analyse_run
from ..config import with_changes
from ..jobs import shown_jobs
from ..presets import PRESETS
from ..training.plan import Plan
from .training import check_run, plan_run, train_planned

Step = Callable[[str, Callable[[], object]], object]  # does a piece of work under a name


@dataclass(frozen=True)
class Study:
    """A run and its control, planned once and known to be possible. A run with no memory has no control."""

    name: str
    plan: Plan
    control: str | None
    axes: Mapping[str, Any] | None = None

    @classmethod
    def planned(
        cls,
        settings: Settings,
        name: str,
        control: str | None = None,
        axes: Mapping[str, Any] | None = None,
        *,
        warehouse: WarehouseLike = None,
    ) -> "Study":
        control = (control or f"{name}-control") if settings.memories else None
        study = cls(name, plan_run(Warehouse(warehouse), settings, name, control), control, axes)
        if control:
            check_run(study.control_plan, control)
        return study

    @cached_property
    def control_plan(self) -> Plan:
        return replace(self.plan, settings=self.plan.settings.without_memory())

    def train(
        self, step: Step = lambda name, work: work(), memory: str | int = "4GB", map: Map = map
    ) -> None:
        """`memory` and `map` are for the jobs that count and match."""
        plan, jobs = self.plan, shown_jobs("contexts", memory, map)
        if notice := budget_notice(plan.warehouse, plan.corpus.artefact):
            progress.note(notice)
        step("count", partial(count_both, plan.warehouse, plan.corpus, plan.settings.order, jobs))
        step("sample probes", plan.samples)
        step("match probes", partial(plan.data.match, memory, map))
        step(f"train {self.name}", partial(train_planned, plan, self.name, self.control, self.axes))
        if self.control:
            step(f"train {self.control}", partial(train_planned, self.control_plan, self.control))
        step(
            f"baseline {self.name}", partial(analyse_run, plan.warehouse, self.name, memory, map, named=True)
        )


def default_name(settings: Settings) -> str:
    """An unchanged preset's own name; otherwise one that other settings will not ask for."""
    presets = [name for name, preset in PRESETS.items() if preset() == settings]
    return presets[0] if presets else f"run-{fingerprint(changes(settings))[:6]}"


def settings_of(
    run: str, changes: Mapping[str, Any] | None = None, *, warehouse: WarehouseLike = None
) -> Settings:
    """The settings that train a stored run again from its first step, with any `changes` by dotted key."""
    return with_changes(replace(Plan.stored(Warehouse(warehouse), run).settings, fork=None), changes or {})


def check_study(
    settings: Settings, name: str, control: str | None = None, *, warehouse: WarehouseLike = None
) -> str | None:
    """Refuse what cannot be done, and name the control. A run with no memory has none."""
    return Study.planned(settings, name, control, warehouse=warehouse).control


def train_with_control(
    settings: Settings,
    name: str,
    control: str | None = None,
    axes: Mapping[str, Any] | None = None,
    *,
    memory: str | int = "4GB",
    warehouse: WarehouseLike = None,
) -> str:
    Study.planned(settings, name, control, axes, warehouse=warehouse).train(memory=memory)
    return name


def run(
    settings: Settings,
    name: str | None = None,
    *,
    memory: str | int = "4GB",
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> Path:
    """What `gramgap run` does, without Prefect. Returns the report's path."""
    from .reports import report

    name = train_with_control(settings, name or default_name(settings), memory=memory, warehouse=warehouse)
    return report(name, keep_leaked=keep_leaked, warehouse=warehouse)
