"""The curriculum for one network over its seeds, or for the members of a sweep."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ....models.changes import changes
from ....models.curriculum.settings import CurriculumSettings
from ....warehouse.files import fingerprint
from ....warehouse.store import Warehouse, WarehouseLike
from ...presets import CURRICULA
from ...sweep import CurriculumMember
from ..failures import Failures
from ..graph import IN_PROCESS, Runner, Step
from ..seeds import check_seeds, seed_name
from .auditing import audit_with
from .training import run_id, train_curriculum

if TYPE_CHECKING:
    from ..reports import Report


def curriculum_name(settings: CurriculumSettings) -> str:
    presets = [name for name, preset in CURRICULA.items() if preset() == settings]
    return f"curriculum-{presets[0] if presets else fingerprint(changes(settings))[:6]}"


def curriculum(
    settings: CurriculumSettings,
    name: str | None = None,
    *,
    seeds: int = 1,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> "Report":
    """What `gramgap curriculum` does, from the settings' seed on. Returns the report's path."""
    from ..reports import report

    check_seeds(seeds)
    name = name or curriculum_name(settings)
    warehouse = Warehouse(warehouse)
    members = [
        CurriculumMember(seed_name(name, settings.seed, more), replace(settings, seed=settings.seed + more))
        for more in range(seeds)
    ]
    for member in members:  # before the first has trained for minutes
        warehouse.check_free("runs", member.name, run_id(warehouse, member.settings))
    carry_out(members, runner, warehouse)
    return runner.do("report", name, partial(report, name, warehouse=warehouse))


def carry_out(
    members: Sequence[CurriculumMember], runner: Runner, warehouse: Warehouse, keep_going: bool = False
) -> dict[str, str]:
    """Train and audit each. Gives the reason for each that failed."""
    steps, audits, failures = [], {}, Failures(keep_going)
    for name, settings, axes in members:
        train = Step("train", name, partial(train_curriculum, settings, name, axes, warehouse=warehouse))
        audits[name] = Step("probe", name, partial(audit_with, settings, name, warehouse), needs=[train])
        steps += train, audits[name]
    outcomes = runner.run(steps, keep_going)
    for name, audit in audits.items():
        with failures.noting(name):
            outcomes[audit]()
    return failures.reasons
