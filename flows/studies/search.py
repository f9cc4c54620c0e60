"""Choose learning rates on a seed and on val documents that no verdict uses.

The backbone's rates are chosen without the memory, and the run and its control share them.
The memory's own are chosen next. The rival of equal parameters has a search of its own.
Each search tries the user's factors, and then one between the best and its better neighbour.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite, sqrt
from typing import NamedTuple

from ...kernels.errors import DivergedError, require
from ...models.settings import Settings
from ...queries.database import Database
from ...warehouse.jobs import Jobs
from ...warehouse.store import Warehouse
from ..sweep import Member, Rates
from .failures import Failures
from .graph import Outcome, Runner
from .training.planning import Named, Planner
from .training.steps import training_steps

SEED = 1_000_003
ROUNDS = 2  # the user's factors, then one between the best two

Tried = dict[str, dict[float, float]]  # by rate, then by factor: the val loss


class RateTrial(NamedTuple):
    rate: str  # a field of `Rates`
    factor: float
    run: Named


@dataclass(frozen=True)
class Search:
    name: str
    warehouse: Warehouse
    corpora: Mapping[str, str]  # by member
    keep_going: bool

    def rated(
        self, members: Sequence[Member], runner: Runner, jobs: Jobs, failures: Failures
    ) -> list[Member]:
        """The members, each with the factors that won."""
        for of_memory in False, True:
            tried: dict[str, Tried] = {member.name: {} for member in members}
            for _ in range(ROUNDS):
                searching = [each for each in failures.spared(members) if each.search]
                trials, refused = runner.do(
                    "plan", f"{self.name}'s search", partial(self._plan, searching, of_memory, tried)
                )
                failures.add(refused)
                steps, trains = training_steps((trial.run for own in trials.values() for trial in own), jobs)
                outcomes = runner.run(steps, keep_going=True)
                trained = {name: outcomes[step] for name, step in trains.items()}
                for name, own in trials.items():
                    with failures.noting(name):
                        self._add_losses(tried[name], own, trained)
            members = [_with_best_rates(member, tried[member.name]) for member in members]
        return list(members)

    def _plan(
        self, members: Sequence[Member], of_memory: bool, tried: Mapping[str, Tried]
    ) -> tuple[dict[str, list[RateTrial]], dict[str, str]]:
        planner = Planner(self.warehouse)
        trials = {}
        refused = Failures(self.keep_going)
        for member in members:
            with refused.noting(member.name):
                corpus, known = self.corpora[member.name], tried[member.name]
                trials[member.name] = [
                    self._trial(planner, rate, factor, settings, corpus)
                    for rate, settings in _searched(planner, member, corpus, of_memory).items()
                    for factor in ([between_the_best(known[rate])] if rate in known else member.search)
                ]
        return trials, refused.reasons

    def _trial(
        self, planner: Planner, rate: str, factor: float, settings: Settings, corpus: str
    ) -> RateTrial:
        rates = Rates(memory=factor) if rate == "memory" else Rates(backbone=factor)
        settings, steps = rates.applied(settings), planner.plan(settings, corpus).schedule.steps
        probe = replace(settings.probe, steps=(steps,), trace=False, for_search=True)
        train = replace(settings.train, checkpoints=())
        plan = planner.plan(replace(settings, seed=SEED, train=train, probe=probe, fork=None), corpus)
        name = f"{self.name[:40]}.search-{plan.id[:8]}"
        return RateTrial(rate, factor, Named(name, planner.vet(plan, name), {"search_of": rate}))

    def _add_losses(self, tried: Tried, trials: Sequence[RateTrial], trained: Mapping[str, Outcome]) -> None:
        """A factor at which training diverges just loses; any other failure is the member's."""
        finished = []
        for trial in trials:
            with suppress(DivergedError):
                trained[trial.run.name]()
                finished.append(trial.run.name)
        query = "select run, val_loss from steps where val_loss is not null"
        losses = dict(Database(self.warehouse, finished).frame(query).iter_rows())
        for rate, factor, run in trials:
            tried.setdefault(rate, {})[factor] = losses.get(run.name, inf)
        for rate, by_factor in tried.items():
            has_loss = any(map(isfinite, by_factor.values()))
            require(has_loss, f"No run of the search for the {rate} rate has a clean val loss.")


def between_the_best(losses: Mapping[float, float]) -> float:
    """Two factors that tie can both be worse than one between them, by more than a memory gains."""
    factors = sorted(losses)
    at = factors.index(_best(losses))
    neighbours = {
        factor: losses[factor] for factor in factors[max(at - 1, 0) : at] + factors[at + 1 : at + 2]
    }
    if not neighbours:
        return factors[at]
    return float(f"{sqrt(factors[at] * _best(neighbours)):.3g}")


def _best(losses: Mapping[float, float]) -> float:
    return min(sorted(losses), key=lambda factor: losses[factor])


def _with_best_rates(member: Member, tried: Tried) -> Member:
    best = {rate: _best(losses) for rate, losses in tried.items()}
    return replace(member, rates=replace(member.rates, **best))


def _searched(planner: Planner, member: Member, corpus: str, of_memory: bool) -> dict[str, Settings]:
    """By rate. What cannot be trained at any rate is refused here, before any trial."""
    plan = planner.plan(member.rates.applied(member.settings), corpus)
    if of_memory:
        return {"memory": plan.settings} if "memory" in member.searched_rates else {}
    planner.check(plan)
    searched = {"backbone": plan.without_memory().settings}
    if "params" in member.searched_rates:
        searched["params"] = planner.rival_in_parameters(plan).settings
    return searched
