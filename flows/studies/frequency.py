"""The frequency study: runs, their rivals and their count baselines. A sweep is the same, with many."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ...warehouse.jobs import Jobs
from ...warehouse.store import Warehouse
from ..sweep import Member
from .analysis import analyse_run, sum_run
from .failures import Failures
from .graph import Runner, Step, retried
from .search import Search
from .training.data import ingest_for
from .training.planning import Named, Planner
from .training.steps import training_steps

Planned = dict[str, list[Named]]  # by member: its run, then its control, then its other rivals


@dataclass(frozen=True)
class Study:
    name: str
    members: Sequence[Member]
    warehouse: Warehouse
    rivals: bool = True  # whether rivals are trained too, and count baselines become runs
    keep_going: bool = False  # whether the others go on when one member fails

    def carry_out(self, runner: Runner, jobs: Jobs) -> dict[str, str]:
        """Ingest, plan, count, train and probe. Gives the reason for each member that failed."""
        failures, members = Failures(self.keep_going), self.members
        corpora = self._ingest(runner, failures)
        if any(member.search for member in members):
            members = Search(self.name, self.warehouse, corpora, self.keep_going).rated(
                members, runner, jobs, failures
            )
        self._train(self._planned(members, corpora, runner, failures), runner, jobs, failures)
        return {each.name: failures.reasons[each.name] for each in members if each.name in failures.reasons}

    def check(self, runner: Runner) -> None:
        failures = Failures(keep_going=False)
        self._planned(self.members, self._ingest(runner, failures), runner, failures)

    def _ingest(self, runner: Runner, failures: Failures) -> dict[str, str]:
        """By member, the name of its corpus."""
        ingests, corpora = {}, {}
        for settings in (member.settings for member in self.members):
            step = Step(
                "ingest",
                settings.corpus or "the built-in corpus",
                partial(ingest_for, self.warehouse, settings),
            )
            ingests.setdefault(settings.corpus or settings.builtin, step)
        outcomes = runner.run(ingests.values(), self.keep_going)
        for member in self.members:
            with failures.noting(member.name):
                corpora[member.name] = outcomes[ingests[member.settings.corpus or member.settings.builtin]]()
        return corpora

    def _planned(
        self, members: Sequence[Member], corpora: Mapping[str, str], runner: Runner, failures: Failures
    ) -> Planned:
        """Planning is a step too, because it asks the machine that trains."""
        planned, refused = runner.do(
            "plan", self.name, partial(self._plan, failures.spared(members), corpora)
        )
        failures.add(refused)
        return planned

    def _plan(self, members: Sequence[Member], corpora: Mapping[str, str]) -> tuple[Planned, dict[str, str]]:
        planner = Planner(self.warehouse)
        planned = {}
        refused = Failures(self.keep_going)
        # A fork waits for its parent, so it goes last, where it holds up nothing else.
        for member in sorted(members, key=lambda each: each.settings.fork is not None):
            with refused.noting(member.name):
                planned[member.name] = retried(
                    partial(planner.runs_of, member, corpora[member.name], self.rivals)
                )
        return planned, refused.reasons

    def _train(self, planned: Planned, runner: Runner, jobs: Jobs, failures: Failures) -> None:
        steps, trains = training_steps((run for runs in planned.values() for run in runs), jobs)
        probes = {
            name: Step(
                "probe",
                name,
                partial(_probe, self.warehouse, name, runs, jobs, self.rivals),
                needs=[trains[run.name] for run in runs],
            )
            for name, runs in planned.items()
        }
        self._finish([*steps, *probes.values()], probes, runner, failures)

        # Only now is it known how long each run took.
        timed = [planned[each.name][0] for each in failures.spared(self.members) if "time" in each.against]
        if timed and self.rivals:
            rivals, refused = runner.do(
                "plan", f"{self.name}'s rivals in time", partial(self._plan_in_time, timed)
            )
            failures.add(refused)
            steps, trains = training_steps(rivals.values(), jobs)
            self._finish(
                steps, {name: trains[rival.name] for name, rival in rivals.items()}, runner, failures
            )

    def _plan_in_time(self, runs: Sequence[Named]) -> tuple[dict[str, Named], dict[str, str]]:
        planner = Planner(self.warehouse)
        rivals = {}
        refused = Failures(self.keep_going)
        seeds_of: dict[str, list[Named]] = defaultdict(list)
        for run in runs:
            seeds_of[run.plan.variant].append(run)
        for run in runs:
            with refused.noting(run.name):
                rivals[run.name] = planner.rival_in_time(run, seeds_of[run.plan.variant])
        return rivals, refused.reasons

    def _finish(
        self, steps: list[Step], last: Mapping[str, Step], runner: Runner, failures: Failures
    ) -> None:
        """Do the steps. `last` is, by member, the one whose failure is the member's."""
        outcomes = runner.run(steps, self.keep_going)
        for name, step in last.items():
            with failures.noting(name):
                outcomes[step]()


def _probe(warehouse: Warehouse, name: str, runs: Sequence[Named], jobs: Jobs, with_rivals: bool) -> None:
    analyse_run(warehouse, name, jobs, with_rivals, runs[0].plan.data)
    if with_rivals:  # `api.train` has none, and runs where there is no DuckDB
        for run in runs:
            sum_run(warehouse, run.name, jobs)
