"""A run before it starts: its corpus, its sequences, its samples and its fingerprint."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ...models.inert import essentials
from ...models.sampling import Dataset, Weight, block_dataset, occurrences, text_dataset
from ...models.schedule import Schedule
from ...models.sequences import BlockRows, Sequences
from ...models.settings import Builtin, Settings, require
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.counts import count_corpus
from ...warehouse.derived import within_budget
from ...warehouse.files import fingerprint
from ...warehouse.runs import corpus_facts
from ...warehouse.store import Artefact, Warehouse
from ..api.corpora import builtin_corpus
from ..config import restore
from .samples import Seen, store_sequences, stream

if TYPE_CHECKING:
    from ...kernels.lookup import Counts


def source_corpus(warehouse: Warehouse, settings: Settings) -> Corpus:
    if settings.corpus is not None:
        return Corpus.open(warehouse, settings.corpus)
    return builtin_corpus(settings.builtin.vocab_size, settings.builtin.documents, warehouse=warehouse)


def training_corpus(warehouse: Warehouse, settings: Settings) -> Corpus:
    corpus = source_corpus(warehouse, settings)
    return within_budget(warehouse, corpus, settings.data.tokens) if settings.data.tokens else corpus


def deciding(settings: Settings) -> Settings:
    """What decides the result, given the corpus. A fork only saves time, so it is left out."""
    data = replace(settings.data, tokens=None)
    return replace(essentials(settings), corpus=None, builtin=Builtin(), data=data, fork=None)


def check_size(settings: Settings, corpus: Corpus) -> None:
    tokens, batch = corpus.artefact["tokens"], settings.train.batch * settings.model.length
    if settings.data.layout == "blocks":
        has = int(occurrences(stream(corpus, "train"), settings.order)[-1])
        needs = max(settings.blocks.count or 0, batch // (settings.order + 2))
        require(
            has >= (1 if settings.blocks.flatten else needs),
            f"{corpus.name} has {has:,} train targets with a whole context, and these blocks need {needs:,}. "
            "Bring more text, or lower blocks.count.",
        )
    else:
        require(
            tokens["train"] >= batch,
            f"{corpus.name} is too small: it has {tokens['train']:,} train tokens, and training needs at "
            f"least {batch:,} (train.batch x model.length), about {4 * batch:,} characters. Bring more text.",
        )
    require(
        tokens["val"] > 0 or (settings.data.layout == "blocks" and settings.blocks.val == "resampled"),
        f"{corpus.name} has no val tokens. Ingest more documents, or give --val.",
    )


@dataclass(frozen=True)
class Plan:
    warehouse: Warehouse
    settings: Settings
    corpus: Corpus

    @classmethod
    def of(cls, warehouse: Warehouse, settings: Settings) -> "Plan":
        corpus = training_corpus(warehouse, settings)
        check_size(settings, corpus)
        return cls(warehouse, settings, corpus)

    @classmethod
    def stored(cls, warehouse: Warehouse, name: str) -> "Plan":
        record, run = warehouse.record("runs", name), warehouse.named("runs", name)
        require(
            run["study"] == "frequency", f"{name} was not trained by `gramgap run`, so it has no model here."
        )
        corpus = Corpus(record["corpus"], warehouse.get("corpora", run["corpus_id"]))
        return cls(warehouse, restore(Settings, run["config"]), corpus)

    @property
    def id(self) -> str:
        return fingerprint(self.corpus.id, asdict(deciding(self.settings)))

    def variant(self, *without: str) -> str:
        """What runs that differ only in their seed have in common."""
        return fingerprint(self.corpus.id, asdict(replace(deciding(self.settings.without(*without)), seed=0)))

    def facts(self) -> dict[str, Any]:
        memories = self.settings.memories
        families = list(dict.fromkeys(name.partition(".")[0] for name in memories))
        groups = ["+".join(group) for size in (1, 2, len(families)) for group in combinations(families, size)]
        retrains = {group: self.variant(*group.split("+")) for group in [*groups, *memories]}
        return {
            **corpus_facts("frequency", self.corpus, self.settings.order, asdict(self.settings)),
            "variant": self.variant(),
            "retrains": retrains if memories else {},
        }

    def table_counts(self) -> "dict[int, Counts]":
        return {n: count_corpus(self.warehouse, self.corpus, n).load() for n in self.settings.counted_orders}

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.settings, len(self.dataset.training))

    @cached_property
    def dataset(self) -> Dataset:
        settings, (train, val) = self.settings, (stream(self.corpus, split) for split in SPLITS)
        if settings.data.layout == "text":
            return text_dataset(
                settings, train, val, {split: self.corpus.split(split).starts for split in SPLITS}
            )
        count, weight = self._flattening() if settings.blocks.flatten else (len(train.tokens), None)
        return block_dataset(settings, train, val, settings.blocks.count or count, weight)

    def _flattening(self) -> tuple[int, Weight]:
        """Each occurrence stands (median r / r)^alpha times: that many blocks, drawn in that proportion."""
        counts = count_corpus(self.warehouse, self.corpus, self.settings.order).load()
        alpha, r = self.settings.blocks.flatten, counts.r.astype(np.float64)
        total = round(float((r * (np.median(r) / r) ** alpha).sum()))
        return total, lambda stream, places: np.maximum(counts.lookup(stream.tokens, places), 1) ** -alpha

    def samples(self) -> dict[tuple[str, str], Artefact]:
        """Store each sample that the run will score, with its r. Keyed by (table, split)."""
        data = self.dataset
        scored: dict[tuple[str, SplitName], Sequences] = {
            ("scores", "train"): data.train_probe,
            ("scores", "val"): data.val_probe,
        }
        if data.val_trace is not None:
            scored |= {("trace", "train"): data.training, ("trace", "val"): data.val_trace}
        return {key: self.sample(key[1], sequences) for key, sequences in scored.items()}

    def sample(self, split: SplitName, sequences: Sequences) -> Artefact:
        return store_sequences(self.warehouse, self.corpus, split, sequences, self.settings.order, self._seen)

    @cached_property
    def _seen(self) -> Seen | None:
        return Seen(self.dataset.training) if isinstance(self.dataset.training, BlockRows) else None
