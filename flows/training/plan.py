"""A run before it starts: its data, its schedule and its key."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

from ...models import identity
from ...models.inert import essentials
from ...models.runtime import Runtime
from ...models.sampling import Dataset
from ...models.schedule import Schedule
from ...models.settings import Builtin, Settings, require
from ...warehouse.corpus import Corpus
from ...warehouse.counts import count_corpus
from ...warehouse.files import fingerprint
from ...warehouse.runs import corpus_facts
from ...warehouse.store import Warehouse
from ..config import restore
from .data import RunData, Samples

if TYPE_CHECKING:
    from ...kernels.lookup import Counts


def deciding(settings: Settings) -> Settings:
    """What decides the result, given the corpus. A fork only saves time, so it is left out."""
    data = replace(settings.data, tokens=None)
    return replace(essentials(settings), corpus=None, builtin=Builtin(), data=data, fork=None)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    data: RunData
    precision: str  # never "auto"

    @classmethod
    def of(cls, warehouse: Warehouse, settings: Settings, alongside: Sequence[str] = ()) -> "Plan":
        """An automatic precision is that of the first of the runs `alongside` that has begun.

        So a run, its control and its forks agree, on whichever machines they are trained.
        """
        precision = Runtime.choose(settings.train).precision
        if settings.train.precision == "auto":
            precision = _precision_of(warehouse, alongside) or precision
        return cls(settings, RunData.of(warehouse, settings), precision)

    @classmethod
    def stored(cls, warehouse: Warehouse, name: str) -> "Plan":
        run = warehouse.named("runs", name)
        require(
            run["study"] == "frequency", f"{name} was not trained by `gramgap run`, so it has no model here."
        )
        settings = restore(Settings, run["config"])
        data = RunData(warehouse, settings, Corpus.of_run(warehouse, name))
        return cls(settings, data, run["runtime"]["precision"])

    def without(self, *pathways: str) -> "Plan":
        return replace(self, settings=self.settings.without(*pathways))

    def seeded(self, seed: int) -> "Plan":
        return replace(self, settings=replace(self.settings, seed=seed, fork=None))

    @property
    def warehouse(self) -> Warehouse:
        return self.data.warehouse

    @property
    def corpus(self) -> Corpus:
        return self.data.corpus

    @property
    def dataset(self) -> Dataset:
        return self.data.dataset

    def samples(self) -> Samples:
        return self.data.samples

    @property
    def resolved(self) -> Settings:
        return replace(self.settings, train=replace(self.settings.train, precision=self.precision))

    @property
    def runtime(self) -> Runtime:
        return Runtime.choose(self.resolved.train)

    @cached_property
    def id(self) -> str:
        changes = identity.changes(deciding(self.resolved))
        return fingerprint(self.corpus.id, changes, identity.LANGUAGE_MODEL.key)

    @property
    def variant(self) -> str:
        """What runs that differ only in their seed have in common."""
        return self.seeded(0).id

    def facts(self) -> dict[str, Any]:
        memories = self.settings.memories
        families = list(dict.fromkeys(name.partition(".")[0] for name in memories))
        groups = [group for size in range(len(families)) for group in combinations(families, size + 1)]
        groups += [(name,) for name in memories]
        return {
            **corpus_facts("frequency", self.corpus, self.settings.order, asdict(self.settings)),
            "code": identity.LANGUAGE_MODEL.key,
            "runtime": asdict(self.runtime),
            "variant": self.variant,
            "retrains": {"+".join(group): self.without(*group).variant for group in groups},
        }

    def table_counts(self) -> "dict[int, Counts]":
        return {n: count_corpus(self.warehouse, self.corpus, n).load() for n in self.settings.counted_orders}

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.settings, len(self.dataset.training))


def _precision_of(warehouse: Warehouse, names: Sequence[str]) -> str | None:
    for name in names:
        if warehouse.has_name("runs", name) and warehouse.has("runs", warehouse.record("runs", name)["id"]):
            return warehouse.named("runs", name).manifest.get("runtime", {}).get("precision")
    return None
