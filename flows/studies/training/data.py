"""What a run reads: its corpus, its sequences, and the stored samples that it is scored on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ....kernels.errors import require
from ....kernels.lookup import Counts
from ....models.sampling import Dataset, Weight, block_dataset, occurrences, text_dataset
from ....models.sequences import BlockRows, Sequences
from ....models.settings import Model, Settings, Train
from ....warehouse.corpus import SPLITS, Corpus, SplitName
from ....warehouse.counts import count_both, count_corpus
from ....warehouse.derived import within_budget
from ....warehouse.jobs import Jobs
from ....warehouse.matching.storing import store_matches
from ....warehouse.samples import sample_id
from ....warehouse.store import Artefact, Warehouse
from ....warehouse.vocabulary import token_spellings
from ..corpora import builtin_corpus
from ..jobs import shown
from .samples import Seen, sample_recipe, store_sequences, stream

Samples = dict[tuple[str, str], str]  # by table and split


def ingest_for(warehouse: Warehouse, settings: Settings) -> str:
    """The name of the corpus that the settings ask for."""
    if settings.corpus is not None:
        return Corpus.open(warehouse, settings.corpus).name
    return builtin_corpus(settings.builtin.vocab_size, settings.builtin.documents, warehouse=warehouse).name


def data_settings(settings: Settings) -> Settings:
    """All that decides a run's data. Neither the model nor the seed does, so many runs share theirs."""
    model = Model(length=settings.model.length)
    train = Train(batch=settings.train.batch)
    probe = replace(settings.probe, steps=(), per_epoch=1)
    return Settings(
        order=settings.order,
        data=settings.data,
        blocks=settings.blocks,
        model=model,
        train=train,
        probe=probe,
        memories={},
    )


@dataclass(frozen=True)
class TrainText:
    """What a memory may ask of the corpus. Nothing is counted until it does."""

    warehouse: Warehouse
    whole: Corpus
    budget: int | None = None
    _loaded: dict[int, Counts] = field(default_factory=dict)

    @cached_property
    def corpus(self) -> Corpus:
        return within_budget(self.warehouse, self.whole, self.budget) if self.budget else self.whole

    def counts(self, order: int) -> Counts:
        if order not in self._loaded:
            self._loaded[order] = count_corpus(self.warehouse, self.corpus, order).load()
        return self._loaded[order]

    def counts_in_parts(self, order: int) -> Iterator[Counts]:
        return count_corpus(self.warehouse, self.corpus, order).parts()

    def spellings(self) -> list[bytes] | None:
        return token_spellings(self.warehouse, self.whole)


@dataclass(frozen=True, eq=False)
class RunData:
    warehouse: Warehouse
    settings: Settings
    corpus: Corpus

    @classmethod
    def of(cls, warehouse: Warehouse, settings: Settings, whole: Corpus) -> "RunData":
        corpus = TrainText(warehouse, whole, settings.data.tokens).corpus
        _check_size(settings, corpus)
        return cls(warehouse, settings, corpus)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent no array. It reads the warehouse for itself."""
        return RunData, (self.warehouse, self.settings, replace(self.corpus))

    @cached_property
    def text(self) -> TrainText:
        return TrainText(self.warehouse, self.corpus)

    @cached_property
    def dataset(self) -> Dataset:
        settings = self.settings
        train, val = (stream(self.corpus, split) for split in SPLITS)
        if settings.data.layout == "text":
            starts = {split: self.corpus.split(split).starts for split in SPLITS}
            return text_dataset(settings, train, val, starts)
        count, weight = self._flattening() if settings.blocks.flatten else (len(train.tokens), None)
        return block_dataset(settings, train, val, settings.blocks.count or count, weight)

    def _flattening(self) -> tuple[int, Weight]:
        """Each occurrence stands (median r / r)^alpha times: that many blocks, drawn in that proportion."""
        counts = self.text.counts(self.settings.order)
        alpha, r = self.settings.blocks.flatten, counts.r.astype(np.float64)
        total = round(float((r * (np.median(r) / r) ** alpha).sum()))
        return total, lambda stream, places: np.maximum(counts.lookup(stream.tokens, places), 1) ** -alpha

    @cached_property
    def probes(self) -> list[Artefact]:
        """Stored, with their r."""
        return [self.sample("train", self.dataset.train_probe), self.sample("val", self.dataset.val_probe)]

    def store_traced(self) -> list[Artefact]:
        """The trace's samples. One holds every train target, so this can take long."""
        return [self.sample(split, sequences) for split, sequences in self._traced.items()]

    @property
    def _traced(self) -> dict[SplitName, Sequences]:
        data = self.dataset
        return {} if data.val_trace is None else {"train": data.training, "val": data.val_trace}

    @cached_property
    def samples(self) -> Samples:
        """The id of each sample that a run scores. The trace's may not be stored yet."""
        ids: Samples = {("scores", sample["split"]): sample.id for sample in self.probes}
        for split, sequences in self._traced.items():
            ids["trace", split] = sample_id(
                self.corpus, split, sample_recipe(self.corpus, sequences, self._seen)
            )
        return ids

    def count(self, jobs: Jobs) -> None:
        """The contexts, and the r and matches of the probes, so that a live run can be read."""
        count_both(self.warehouse, self.corpus, self.settings.order, shown(jobs, "contexts"))
        store_matches(self.warehouse, self.corpus, self.probes, shown(jobs, "probes"))

    def sample(self, split: SplitName, sequences: Sequences) -> Artefact:
        return store_sequences(self.warehouse, self.corpus, split, sequences, self.settings.order, self._seen)

    @cached_property
    def _seen(self) -> Seen | None:
        return Seen(self.dataset.training) if isinstance(self.dataset.training, BlockRows) else None


def _check_size(settings: Settings, corpus: Corpus) -> None:
    tokens = corpus.artefact["tokens"]
    batch = settings.train.batch * settings.model.length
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
