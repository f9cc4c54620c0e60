"""What a run reads: its corpus, its sequences, and the stored samples that it is scored on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.sampling import Dataset, Weight, block_dataset, occurrences, text_dataset
from ...models.sequences import BlockRows, Sequences
from ...models.settings import Settings, require
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.counts import count_corpus
from ...warehouse.derived import within_budget
from ...warehouse.jobs import Map
from ...warehouse.matching.storing import store_matches
from ...warehouse.store import Artefact, Warehouse
from ..api.corpora import builtin_corpus
from ..jobs import shown_jobs
from .samples import Seen, store_sequences, stream

Samples = dict[tuple[str, str], Artefact]  # by table and split


def source_corpus(warehouse: Warehouse, settings: Settings) -> Corpus:
    if settings.corpus is not None:
        return Corpus.open(warehouse, settings.corpus)
    return builtin_corpus(settings.builtin.vocab_size, settings.builtin.documents, warehouse=warehouse)


@dataclass(frozen=True)
class RunData:
    """It depends on neither the memories nor the seed, so a run shares it with its control and retrains."""

    warehouse: Warehouse
    settings: Settings
    corpus: Corpus

    @classmethod
    def of(cls, warehouse: Warehouse, settings: Settings) -> "RunData":
        corpus = source_corpus(warehouse, settings)
        if settings.data.tokens:
            corpus = within_budget(warehouse, corpus, settings.data.tokens)
        _check_size(settings, corpus)
        return cls(warehouse, settings, corpus)

    @cached_property
    def dataset(self) -> Dataset:
        settings, (train, val) = self.settings, (stream(self.corpus, split) for split in SPLITS)
        if settings.data.layout == "text":
            starts = {split: self.corpus.split(split).starts for split in SPLITS}
            return text_dataset(settings, train, val, starts)
        count, weight = self._flattening() if settings.blocks.flatten else (len(train.tokens), None)
        return block_dataset(settings, train, val, settings.blocks.count or count, weight)

    def _flattening(self) -> tuple[int, Weight]:
        """Each occurrence stands (median r / r)^alpha times: that many blocks, drawn in that proportion."""
        counts = count_corpus(self.warehouse, self.corpus, self.settings.order).load()
        alpha, r = self.settings.blocks.flatten, counts.r.astype(np.float64)
        total = round(float((r * (np.median(r) / r) ** alpha).sum()))
        return total, lambda stream, places: np.maximum(counts.lookup(stream.tokens, places), 1) ** -alpha

    @cached_property
    def samples(self) -> Samples:
        """Each sample that the run will score, stored with its r."""
        data = self.dataset
        scored: dict[tuple[str, SplitName], Sequences] = {
            ("scores", "train"): data.train_probe,
            ("scores", "val"): data.val_probe,
        }
        if data.val_trace is not None:
            scored |= {("trace", "train"): data.training, ("trace", "val"): data.val_trace}
        return {key: self.sample(key[1], sequences) for key, sequences in scored.items()}

    def match(self, memory: str | int = "4GB", map: Map = map) -> None:
        """Before training, so that a run's very first probe leaves its leaks out."""
        probes = [self.samples["scores", split] for split in SPLITS]
        store_matches(self.warehouse, self.corpus, probes, shown_jobs("probes", memory, map))

    def sample(self, split: SplitName, sequences: Sequences) -> Artefact:
        return store_sequences(self.warehouse, self.corpus, split, sequences, self.settings.order, self._seen)

    @cached_property
    def _seen(self) -> Seen | None:
        return Seen(self.dataset.training) if isinstance(self.dataset.training, BlockRows) else None


def _check_size(settings: Settings, corpus: Corpus) -> None:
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
