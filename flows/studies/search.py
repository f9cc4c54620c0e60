"""Choose learning rates on a seed and on val documents that no verdict uses.

The backbone's rates are chosen without the memory, and the run and its control share them.
The memory's own are chosen next. The rival of equal parameters has a search of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...kernels.errors import GramgapError
from ...models.settings import Settings
from ...queries.database import Database
from ...warehouse.jobs import Jobs
from ...warehouse.runs import is_finished
from ...warehouse.store import Warehouse
from ..sweep import Member, Rates
from .failures import Failures
from .graph import Runner
from .training.planning import Named, Planner
from .training.steps import training_steps

SEED = 1_000_003
Trials = dict[str, dict[str, dict[float, Named]]]  # by member, by what is searched, and by factor


@dataclass(frozen=True)
class Search:
    name: str
    warehouse: Warehouse
    corpora: Mapping[str, str]  # by member
    runner: Runner
    jobs: Jobs
    failures: Failures

    def rated(self, members: Sequence[Member]) -> list[Member]:
        """The members, each with the factors that won."""
        for has_memory in False, True:
            searching = [each for each in self.failures.spared(members) if each.search]
            trials, refused = self.runner.do(
                "plan", f"{self.name}'s search", partial(self._plan, searching, has_memory)
            )
            self.failures.add(refused)
            runs = [run for kinds in trials.values() for kind in kinds.values() for run in kind.values()]
            steps, _ = training_steps(runs, self.jobs)
            self.runner.wait_out(steps)  # a rate at which training diverges just loses
            losses = self._val_losses(runs)
            members = [self._with_best(member, trials.get(member.name, {}), losses) for member in members]
        return list(members)

    def _plan(self, members: Sequence[Member], has_memory: bool) -> tuple[Trials, dict[str, str]]:
        planner, trials, refused = Planner(self.warehouse), {}, Failures(self.failures.keep_going)
        for member in members:
            with refused.noting(member.name):
                corpus = self.corpora[member.name]
                searched = _searched(planner, member, corpus, has_memory)
                trials[member.name] = {
                    kind: {
                        factor: self._trial(planner, kind, factor, settings, corpus)
                        for factor in member.search
                    }
                    for kind, settings in searched.items()
                }
        return trials, refused.reasons

    def _trial(self, planner: Planner, kind: str, factor: float, settings: Settings, corpus: str) -> Named:
        rates = Rates(memory=factor) if kind == "memory" else Rates(backbone=factor)
        settings, steps = rates.applied(settings), planner.plan(settings, corpus).schedule.steps
        probe = replace(settings.probe, steps=(steps,), trace=False, for_search=True)
        train = replace(settings.train, checkpoints=())
        plan = planner.plan(replace(settings, seed=SEED, train=train, probe=probe, fork=None), corpus)
        name = f"{self.name[:40]}.search-{plan.id[:8]}"
        return Named(name, planner.vet(plan, name), {"search_of": kind})

    def _val_losses(self, runs: Sequence[Named]) -> dict[str, float]:
        names = list({run.name for run in runs if is_finished(self.warehouse, run.plan.id)})
        query = "select run, val_loss from steps where val_loss is not null"
        return dict(Database(self.warehouse, names).frame(query).iter_rows())

    def _with_best(
        self, member: Member, trials: Mapping[str, Mapping[float, Named]], losses: Mapping[str, float]
    ) -> Member:
        chosen = {}
        with self.failures.noting(member.name):
            for kind, runs in trials.items():
                scored = [(losses[run.name], factor) for factor, run in runs.items() if run.name in losses]
                if not scored:
                    raise GramgapError(f"No run of the search for the {kind} rate has a clean val loss.")
                chosen[kind] = min(scored)[1]
        return replace(member, rates=replace(member.rates, **chosen))


def _searched(planner: Planner, member: Member, corpus: str, has_memory: bool) -> dict[str, Settings]:
    """By the field of `Rates`. What cannot be trained at any rate is refused here, before any trial."""
    plan = planner.plan(member.rates.applied(member.settings), corpus)
    if has_memory:
        return {"memory": plan.settings} if plan.settings.active else {}
    planner.check(plan)
    searched = {"backbone": plan.without_memory().settings}
    if "params" in member.against and plan.settings.active:
        searched["params"] = planner.rival_in_parameters(plan).settings
    return searched
