"""Refuse a run that cannot be done, before anything of it is written."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ....kernels.errors import GramgapError, require
from ....models.checking.own import check_model
from ....models.costs import count_parameters
from ....models.runtime import Runtime
from ....models.settings import MEMORY_ACTIONS, Settings
from ....warehouse.configs import differing
from ....warehouse.corpus import Corpus
from ....warehouse.differences import deciding_config, with_code
from ....warehouse.layout import writer_lock
from ....warehouse.outdated import has_old_probe, old_probe_notice
from ....warehouse.relations import naming_rivals
from ....warehouse.runs import checkpoints, is_finished
from ....warehouse.store import Artefact, Warehouse
from ... import progress
from ...sweep import Member, Rates
from .data import RunData, data_settings
from .estimate import estimate
from .fork import check_fork, shared_past
from .plan import Plan
from .rivals import check_timed, lengthened, of_equal_flops, of_equal_parameters, steps_of_equal_time

NOT_IN_KEY = ("corpus", "builtin.", "data.tokens", "fork", "train.precision")


class Named(NamedTuple):
    name: str
    plan: Plan
    record: dict[str, Any]  # what is said of the name


@dataclass
class Planner:
    """Runs that read the same data share it, and a design is checked once for all of its seeds."""

    warehouse: Warehouse
    data: dict[tuple[str, Settings], RunData] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    planned: dict[str, Plan] = field(default_factory=dict)
    rivals: dict[tuple[str, str], Plan] = field(default_factory=dict)  # by kind and the run's variant

    def runs_of(self, member: Member, corpus: str, with_rivals: bool) -> list[Named]:
        """Its run, and the rivals that can be planned before it is trained."""
        settings = member.rates.applied(member.settings)
        name = member.name
        control = member.control
        record: dict[str, Any] = naming_rivals(
            name, control, {kind: f"{name}-{kind}" for kind in member.against}
        )
        record |= {} if member.axes is None else {"axes": member.axes}
        if member.search:
            record |= {"rates": asdict(member.rates), "search_ends": member.search_ends}
        plan = self.vet(
            self.plan(
                settings, corpus, [name, settings.fork and settings.fork.run, control, member.first_seed]
            ),
            name,
        )
        rivals = {control: plan.without_memory()} if control and member.trains_control else {}
        if "params" in member.against:
            dense = self.rival_in_parameters(replace(plan, settings=member.settings))
            rivals[f"{name}-params"] = replace(
                dense, settings=Rates(member.rates.params).applied(dense.settings)
            )
        if "flops" in member.against:
            rivals[f"{name}-flops"] = self.rival_in_flops(plan)
        if "time" in member.against:  # what is known already is refused before anything trains
            check_timed(
                name,
                [
                    self.warehouse.get("runs", each.id)
                    for each in (plan, plan.without_memory())
                    if is_finished(self.warehouse, each.id)
                ],
            )
        vetted = [Named(rival, self.vet(each, rival), {}) for rival, each in rivals.items() if with_rivals]
        return [Named(name, plan, record), *vetted]

    def rival_in_parameters(self, run: Plan) -> Plan:
        """One that cannot fit is refused, with its size."""
        if ("params", run.variant) not in self.rivals:
            rival = of_equal_parameters(run)
            parameters = count_parameters(rival.sketch())
            width = rival.settings.model.width
            size = f"{parameters:,} parameters, at a width of {width:,}"
            try:
                if not is_finished(self.warehouse, rival.id):
                    estimate(self.warehouse, rival.sketch(), rival.corpus).check()
            except GramgapError as error:
                raise GramgapError(
                    f"The rival params would have {size}, and does not fit. {error}"
                ) from error
            progress.note(f"The rival params has {size}.")
            self.rivals["params", run.variant] = rival
        return self.rivals["params", run.variant].seeded(run.settings.seed)

    def rival_in_flops(self, run: Plan) -> Plan:
        if ("flops", run.variant) not in self.rivals:
            self.rivals["flops", run.variant] = of_equal_flops(run)
        return self.rivals["flops", run.variant].seeded(run.settings.seed)

    def rival_in_time(self, run: Named, seeds: Sequence[Named]) -> Named:
        """All seeds get one budget, from their mean time. Later seeds keep to it, so that they pool."""
        warehouse = self.warehouse
        control = run.plan.without_memory()
        name = f"{run.name}-time"
        names = [f"{seed.name}-time" for seed in seeds]
        records = [warehouse.record("runs", each) for each in names if warehouse.has_name("runs", each)]
        kept_to = [record["budget"] for record in records if record.get("timed_for") == run.plan.variant]
        if kept_to:
            steps = kept_to[0]
        else:
            ours = [warehouse.get("runs", seed.plan.id) for seed in seeds]
            theirs = [warehouse.get("runs", seed.plan.without_memory().id) for seed in seeds]
            check_timed(run.name, [*ours, *theirs])
            steps = steps_of_equal_time(control, ours, theirs)
        record = {"timed_for": run.plan.variant, "budget": steps}
        return Named(name, self.vet(lengthened(control, steps), name), record)

    def plan(self, settings: Settings, corpus: str, alongside: Sequence[str | None] = ()) -> Plan:
        """An automatic precision is that of the first of the runs `alongside` that has begun.

        So a run, its control, its seeds and its forks agree, on whichever machines they are trained.
        """
        precision = Runtime.choose(settings.train).precision
        if settings.train.precision == "auto":
            begun = filter(None, map(self._begun, alongside))
            precision = next(
                (run["runtime"]["precision"] for run in begun if "runtime" in run.manifest), precision
            )
        key = corpus, data_settings(settings)
        if key not in self.data:
            self.data[key] = RunData.of(self.warehouse, key[1], Corpus.open(self.warehouse, corpus))
        return Plan(settings, self.data[key], precision)

    def vet(self, plan: Plan, name: str) -> Plan:
        warehouse, fork = self.warehouse, plan.settings.fork
        if name in self.planned and self.planned[name].id == plan.id:
            return self.planned[name]
        self._check_name(plan, name)
        if not is_finished(warehouse, plan.id) and not warehouse.is_locked(writer_lock(plan.id)):
            self.check(plan)  # a live run's own writer would hold the memory
        if fork and fork.run in self.planned:
            check_fork(plan, self.planned[fork.run])
        elif fork and not ((run := self._begun(name)) and checkpoints(run)):
            shared_past(plan)
        self.planned[name] = plan
        return plan

    def check(self, plan: Plan) -> list[str]:
        """The checks of its model that were made now."""
        if plan.variant in self.checked:
            return []
        model, settings = plan.sketch(), plan.resolved
        for action in (each.action for each in settings.interventions if each.action in MEMORY_ACTIONS):
            require(
                action in model.actions, f"{action} would have no effect: no memory here can carry it out."
            )
        estimate(self.warehouse, model, plan.corpus).check()
        _ = plan.schedule  # checks the steps that the settings name
        passed = check_model(
            settings, plan.corpus.vocab_size, plan.data.text, plan.data.dataset.training, plan.runtime
        )
        self.checked.add(plan.variant)
        return passed

    def _begun(self, name: str | None) -> Artefact | None:
        warehouse = self.warehouse
        is_there = (
            name
            and warehouse.has_name("runs", name)
            and warehouse.has("runs", warehouse.record("runs", name)["id"])
        )
        return warehouse.named("runs", name) if name and is_there else None

    def _check_name(self, plan: Plan, name: str) -> None:
        try:
            self.warehouse.check_free("runs", name, plan.id)
        except GramgapError:
            if (run := self._begun(name)) and run["study"] == "frequency":
                raise GramgapError(_why_not(plan, name, run)) from None
            raise


def _why_not(plan: Plan, name: str, run: Artefact) -> str:
    if has_old_probe(run):
        return f"{old_probe_notice(name, run)}\nOr repeat this command with another --name."
    ours = plan.facts()
    keys = differing(with_code(ours["config"], plan.sources), deciding_config(run))
    causes = [key for key in keys if not key.startswith(NOT_IN_KEY)]
    others = {
        "train.precision": plan.precision != run["runtime"]["precision"],
        "its corpus or token budget": plan.corpus.id != run["corpus_id"],
        "the model's code": ours["code"] != run["code"],
    }
    causes += [cause for cause, holds in others.items() if holds]
    return (
        f"The run {name!r} was made from other inputs or settings: it differs in {', '.join(causes)}. "
        f"Choose another name, or remove it with `gramgap rm {shlex.quote(name)}`."
    )
