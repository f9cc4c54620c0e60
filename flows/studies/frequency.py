"""The frequency study: runs, their controls and their count baselines. A sweep is the same, with many."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...models.settings import Settings
from ...warehouse.derived import budget_notice
from ...warehouse.jobs import Jobs
from ...warehouse.store import Warehouse
from .. import progress
from ..sweep import Member
from .analysis import analyse_run
from .graph import Runner, Step, reason
from .training.data import RunData, ingest_for
from .training.planning import Named, Planner
from .training.running import train_run


@dataclass(frozen=True)
class Study:
    name: str
    members: Sequence[Member]
    warehouse: Warehouse
    rivals: bool = True  # whether controls are trained too, and count baselines become runs
    keep_going: bool = False  # whether the others go on when one member fails

    def carry_out(self, runner: Runner, jobs: Jobs) -> dict[str, str]:
        """Ingest, plan, count, train and probe. Gives the reason of each member that failed."""
        failures: dict[str, str] = {}
        planned = self.plan(runner, failures)
        steps, last_steps = self._graph(planned, jobs)
        outcomes = runner.run(steps, self.keep_going)
        for name, step in last_steps.items():
            try:
                outcomes[step]()
            except Exception as error:
                self._fail(failures, name, error)
        return {each.name: failures[each.name] for each in self.members if each.name in failures}

    def plan(self, runner: Runner, failures: dict[str, str]) -> dict[str, list[Named]]:
        """By member: its run, then any control. Planning is a step, as it asks the machine that trains."""
        sources = {_source(each.settings): each.settings for each in self.members}
        ingests = {
            source: Step(
                "ingest",
                settings.corpus or "the built-in corpus",
                partial(ingest_for, self.warehouse, settings),
            )
            for source, settings in sources.items()
        }
        outcomes, corpora = runner.run(ingests.values(), self.keep_going), {}
        for member in self.members:
            try:
                corpora[member.name] = outcomes[ingests[_source(member.settings)]]()
            except Exception as error:
                self._fail(failures, member.name, error)
        planned, refused = runner.do("plan", self.name, partial(self._plan, corpora))
        for name, why in refused.items():
            progress.note(f"plan {name} failed: {why}")
        failures |= refused
        return planned

    def _plan(self, corpora: dict[str, str]) -> tuple[dict[str, list[Named]], dict[str, str]]:
        planner, planned, refused = Planner(self.warehouse), {}, {}
        for member in (each for each in self.members if each.name in corpora):
            try:
                planned[member.name] = planner.runs_of(member, corpora[member.name], self.rivals)
            except Exception as error:
                self._fail(refused, member.name, error)
        return planned, refused

    def _graph(self, planned: dict[str, list[Named]], jobs: Jobs) -> tuple[list[Step], dict[str, Step]]:
        """One step for each distinct piece of work, and the last step of each member."""
        names: dict[str, list[Named]] = defaultdict(list)
        for run in (run for runs in planned.values() for run in runs):
            names[run.plan.id].append(run)
        counts: dict[RunData, Step] = {}
        trains: dict[str, Step] = {}  # by name
        for runs in names.values():
            plan = runs[0].plan
            if plan.data not in counts:
                counts[plan.data] = Step("count", plan.corpus.name, partial(plan.data.count, jobs))
                if notice := budget_notice(self.warehouse, plan.corpus.artefact):
                    progress.note(notice)
            parent = plan.settings.fork and trains.get(plan.settings.fork.run)
            needs = [counts[plan.data], *filter(None, [parent])]
            step = Step(
                "train", runs[0].name, partial(train_run, plan, {run.name: run.record for run in runs}), needs
            )
            step = replace(step, takes_any_gpu=plan.settings.train.device in ("auto", "cuda"))
            trains |= {run.name: step for run in runs}
        probes = {
            name: Step(
                "probe",
                name,
                partial(analyse_run, self.warehouse, name, jobs, named=self.rivals),
                [trains[run.name] for run in runs],
            )
            for name, runs in planned.items()
        }
        return [*counts.values(), *dict.fromkeys(trains.values()), *probes.values()], probes

    def _fail(self, failures: dict[str, str], name: str, error: Exception) -> None:
        if not self.keep_going:
            raise error
        failures[name] = reason(error)


def _source(settings: Settings) -> object:
    return settings.corpus or settings.builtin
