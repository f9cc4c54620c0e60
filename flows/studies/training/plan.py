"""A run before it starts: its data, its schedule and its key."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from ....kernels.errors import first_line
from ....models import identity
from ....models.changes import changes
from ....models.checking.own import HELD_ROWS
from ....models.costs import Work, count_parameters
from ....models.inert import essentials
from ....models.model import LanguageModel
from ....models.runtime import Runtime
from ....models.schedule import Schedule
from ....models.settings import MEMORY_ACTIONS, Builtin, Settings
from ....warehouse.corpus import Corpus
from ....warehouse.files import fingerprint
from ....warehouse.runs import corpus_facts
from ....warehouse.store import Warehouse
from ... import progress
from ...config import as_config
from .data import RunData


def deciding(settings: Settings) -> Settings:
    """What decides the result, given the corpus. A fork only saves time, so it is left out."""
    data = replace(settings.data, tokens=None)
    return replace(essentials(settings), corpus=None, builtin=Builtin(), data=data, fork=None)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    data: RunData
    precision: str  # never "auto"

    def without(self, *pathways: str) -> "Plan":
        """Interventions go too, if no memory is left that can carry them out."""
        less = replace(self, settings=self.settings.without(*pathways))
        if actions := {each.action for each in less.settings.interventions} & {*MEMORY_ACTIONS}:
            return replace(less, settings=less.settings.without_actions(*actions - less.sketch().actions))
        return less

    def without_memory(self) -> "Plan":
        return replace(self, settings=self.settings.without_memory())

    def seeded(self, seed: int) -> "Plan":
        return replace(self, settings=replace(self.settings, seed=seed, fork=None))

    @property
    def warehouse(self) -> Warehouse:
        return self.data.warehouse

    @property
    def corpus(self) -> Corpus:
        return self.data.corpus

    @property
    def resolved(self) -> Settings:
        return replace(self.settings, train=replace(self.settings.train, precision=self.precision))

    @property
    def runtime(self) -> Runtime:
        return Runtime.choose(self.resolved.train)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.settings, len(self.data.dataset.training))

    @cached_property
    def id(self) -> str:
        return fingerprint(self.corpus.id, changes(deciding(self.resolved)), identity.LANGUAGE_MODEL.key)

    @cached_property
    def variant(self) -> str:
        """What runs that differ only in their seed have in common."""
        return self.seeded(0).id

    @property
    def sources(self) -> dict[str, str]:
        """What stands for the user's code, by section."""
        return {name: part.code for name, part in self.settings.parts.items() if part.source}

    def model(self) -> LanguageModel:
        return LanguageModel(self.resolved, self.corpus.vocab_size, self.data.text)

    def sketch(self) -> LanguageModel:
        return LanguageModel.reduced(self.resolved, self.corpus.vocab_size, self.data.text)

    @cached_property
    def costs(self) -> dict[str, float]:
        """Those that are known before it trains."""
        model = LanguageModel.reduced(self.resolved, self.corpus.vocab_size, self.data.text, HELD_ROWS)
        costs = {"parameters": count_parameters(model)}
        schedule = self.schedule
        try:
            work = Work.of(model, self.data.dataset.training, self.runtime.device)
        except Exception as error:  # the model has passed its check, so it is torch's counter that fails
            progress.note(f"torch cannot count this model's FLOPs: {first_line(error)}")
            return {**costs}
        flops = work.flops(schedule.steps, schedule.passes(schedule.steps) * schedule.sequences)
        return {**costs, "active_parameters": work.active_parameters, "flops": flops}

    def facts(self) -> dict[str, Any]:
        settings = self.settings
        families = list(dict.fromkeys(name.partition(".")[0] for name in settings.pathways))
        groups = [group for size in range(len(families)) for group in combinations(families, size + 1)]
        groups += [(name,) for name in settings.pathways]
        return {
            **corpus_facts("frequency", self.corpus, settings.order, as_config(settings)),
            "code": identity.LANGUAGE_MODEL.key,
            "sources": self.sources,
            "memories": list(settings.memories),
            "runtime": asdict(self.runtime),
            "variant": self.variant,
            "retrains": {"+".join(group): self.without(*group).variant for group in groups},
        }
