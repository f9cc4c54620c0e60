"""The frequency study: runs, their controls and their count baselines. A sweep is the same, with many."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from ...warehouse.derived import budget_notice
from ...warehouse.jobs import Jobs
from ...warehouse.store import Warehouse
from .. import progress
from ..sweep import Member
from .analysis import analyse_run
from .graph import Runner, Step, reason, retried
from .training.data import RunData, ingest_for
from .training.planning import Named, Planner
from .training.running import train_run

Planned = dict[str, list[Named]]  # by member: its run, and then any control
Failures = dict[str, str]  # by member: the reason


@dataclass(frozen=True)
class Study:
    name: str
    members: Sequence[Member]
    warehouse: Warehouse
    rivals: bool = True  # whether controls are trained too, and count baselines become runs
    keep_going: bool = False  # whether the others go on when one member fails

    def carry_out(self, runner: Runner, jobs: Jobs) -> Failures:
        """Ingest, plan, count, train and probe."""
        planned, failures = self.plan(runner)
        steps, trains = training_steps((run for runs in planned.values() for run in runs), jobs)
        probes = {
            name: Step(
                "probe",
                name,
                partial(analyse_run, self.warehouse, name, jobs, self.rivals, runs[0].plan.data),
                needs=[trains[run.name] for run in runs],
            )
            for name, runs in planned.items()
        }
        outcomes = runner.run([*steps, *probes.values()], self.keep_going)
        for name, probe in probes.items():
            with self._noting(failures, name):
                outcomes[probe]()
        return {each.name: failures[each.name] for each in self.members if each.name in failures}

    def plan(self, runner: Runner) -> tuple[Planned, Failures]:
        """Planning is a step too, because it asks the machine that trains."""
        ingests, corpora, failures = {}, {}, {}
        for settings in (member.settings for member in self.members):
            step = Step(
                "ingest",
                settings.corpus or "the built-in corpus",
                partial(ingest_for, self.warehouse, settings),
            )
            ingests.setdefault(settings.corpus or settings.builtin, step)
        outcomes = runner.run(ingests.values(), self.keep_going)
        for member in self.members:
            with self._noting(failures, member.name):
                corpora[member.name] = outcomes[ingests[member.settings.corpus or member.settings.builtin]]()
        planned, refused = runner.do("plan", self.name, partial(self._plan, corpora))
        for name, why in refused.items():
            progress.note(f"plan {name} failed: {why}")
        return planned, failures | refused

    def _plan(self, corpora: dict[str, str]) -> tuple[Planned, Failures]:
        planner, planned, refused = Planner(self.warehouse), {}, {}
        # A fork waits for its parent, so it goes last, where it holds up nothing else.
        for member in sorted(self.members, key=lambda each: each.settings.fork is not None):
            if corpus := corpora.get(member.name):
                with self._noting(refused, member.name):
                    planned[member.name] = retried(partial(planner.runs_of, member, corpus, self.rivals))
        return planned, refused

    @contextmanager
    def _noting(self, failures: Failures, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.keep_going:
                raise
            failures[name] = reason(error)


def training_steps(runs: Iterable[Named], jobs: Jobs) -> tuple[list[Step], dict[str, Step]]:
    """A count for each distinct data, then a training for each distinct run; and the latter by name."""
    by_id: dict[str, list[Named]] = defaultdict(list)
    for run in runs:
        by_id[run.plan.id].append(run)
    counts: dict[RunData, Step] = {}
    trains: dict[str, Step] = {}
    for alike in by_id.values():
        (name, plan, _), records = alike[0], {run.name: run.record for run in alike}
        if plan.data not in counts:
            counts[plan.data] = Step("count", plan.corpus.name, partial(plan.data.count, jobs))
            if notice := budget_notice(plan.warehouse, plan.corpus.artefact):
                progress.note(notice)
        parent = plan.settings.fork and trains.get(plan.settings.fork.run)
        needs, takes_any_gpu = (
            [counts[plan.data], *filter(None, [parent])],
            plan.settings.train.device in ("auto", "cuda"),
        )
        trains |= dict.fromkeys(
            records, Step("train", name, partial(train_run, plan, records), needs, takes_any_gpu)
        )
    return [*counts.values(), *dict.fromkeys(trains.values())], trains
