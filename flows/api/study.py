"""Train a run, alone or as the frequency study: with its control, its count baseline and their report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...models.changes import changes
from ...models.model import LanguageModel
from ...models.settings import Settings
from ...warehouse.corpus import Corpus
from ...warehouse.files import fingerprint
from ...warehouse.store import Warehouse, WarehouseLike
from ..config import with_changes
from ..presets import PRESETS
from ..studies.frequency import Study
from ..studies.graph import IN_PROCESS, Runner
from ..studies.jobs import MEMORY, jobs_within
from ..studies.seeds import over_seeds
from ..studies.training.data import TrainText, ingest_for
from ..studies.training.estimate import Estimate, estimate
from ..studies.training.planning import Planner
from ..studies.training.rivals import of_equal_parameters
from ..studies.training.stored import stored_plan
from ..sweep import Member

if TYPE_CHECKING:
    from ..studies.reports import Report


def run(
    settings: Settings,
    name: str | None = None,
    *,
    seeds: int = 1,
    against: Sequence[str] = (),
    control: str | None = None,
    memory: str | int = MEMORY,
    keep_leaked: bool = False,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> "Report":
    """What `gramgap run` does. Returns the report's path.

    `against` names rivals of equal `params`, `flops` or `time`. `control` is a stored run, to take the
    place of the model without its memory.
    """
    from ..studies.reports import report

    name = name or default_name(settings)
    warehouse = Warehouse(warehouse)
    members = over_seeds(warehouse, name, settings, seeds, against, control)
    Study(name, members, warehouse).carry_out(runner, jobs_within(memory, runner.map))
    return runner.do("report", name, partial(report, name, keep_leaked=keep_leaked, warehouse=warehouse))


def train(
    settings: Settings,
    name: str,
    *,
    control: str | None = None,
    axes: Mapping[str, Any] | None = None,
    warehouse: WarehouseLike = None,
) -> str:
    """Train and probe, go on from the last checkpoint, or reuse the finished run. Returns `name`."""
    study = Study(name, [Member(name, settings, control, axes)], Warehouse(warehouse), rivals=False)
    study.carry_out(IN_PROCESS, jobs_within())
    return name


def train_with_control(
    settings: Settings,
    name: str,
    control: str | None = None,
    axes: Mapping[str, Any] | None = None,
    *,
    memory: str | int = MEMORY,
    warehouse: WarehouseLike = None,
) -> str:
    _with_control(settings, name, control, axes, warehouse).carry_out(IN_PROCESS, jobs_within(memory))
    return name


def check_study(
    settings: Settings, name: str, control: str | None = None, *, warehouse: WarehouseLike = None
) -> str | None:
    """Refuse what cannot be done, and name the control. A run with no memory has none."""
    study = _with_control(settings, name, control, None, warehouse)
    study.check(IN_PROCESS)
    return study.members[0].control


def _with_control(
    settings: Settings,
    name: str,
    control: str | None,
    axes: Mapping[str, Any] | None,
    warehouse: WarehouseLike,
) -> Study:
    control = (control or f"{name}-control") if settings.active else None
    return Study(name, [Member(name, settings, control, axes)], Warehouse(warehouse))


def dry_run(settings: Settings, *, of_dense_rival: bool = False, warehouse: WarehouseLike = None) -> Estimate:
    """Parameters, memory, disk and passes, without training: the run's, or those of its rival `params`."""
    warehouse = Warehouse(warehouse)
    corpus = Corpus.open(warehouse, ingest_for(warehouse, settings))
    if of_dense_rival:
        settings = of_equal_parameters(Planner(warehouse).plan(settings, corpus.name)).settings
    text = TrainText(warehouse, corpus, settings.data.tokens)
    return estimate(warehouse, LanguageModel.reduced(settings, corpus.vocab_size, text), corpus)


def default_name(settings: Settings) -> str:
    """An unchanged preset's own name; otherwise one that other settings will not ask for."""
    presets = [name for name, preset in PRESETS.items() if preset() == settings]
    return presets[0] if presets else f"run-{fingerprint(changes(settings))[:6]}"


def settings_of(
    run: str, changes: Mapping[str, Any] | None = None, *, warehouse: WarehouseLike = None
) -> Settings:
    """The settings that train a stored run again from its first step, with any `changes` by dotted key."""
    return with_changes(replace(stored_plan(Warehouse(warehouse), run).settings, fork=None), changes or {})
