"""Store who the targets of some sequences are, with their r."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ....kernels.count import count
from ....kernels.lookup import Counts
from ....models.sequences import BlockRows, Sequences, TokenStream
from ....warehouse.corpus import Corpus, SplitName
from ....warehouse.files import digest
from ....warehouse.frequencies import store_frequencies
from ....warehouse.rows import ROW_GROUP, Columns
from ....warehouse.samples import store_sample
from ....warehouse.store import Artefact, Warehouse


def stream(corpus: Corpus, split: SplitName, start: int | None = None) -> TokenStream:
    """Our own models' start token is the first id past the vocabulary."""
    side = corpus.split(split)
    return TokenStream(side.tokens, side.borders, corpus.vocab_size if start is None else start)


@dataclass(frozen=True)
class Seen:
    """How often each context stands in one epoch of the training blocks."""

    blocks: BlockRows

    @cached_property
    def recipe(self) -> list[Any]:
        return _recipe(self.blocks)

    @cached_property
    def counts(self) -> Counts:
        blocks, order = self.blocks, self.blocks.order
        tokens = blocks.stream.tokens[blocks.occurrences[:, None] + np.arange(-order, 1)].ravel()
        return count(tokens, np.arange(0, len(tokens) + 1, order + 1), order, blocks.stream.start)


def store_sequences(
    warehouse: Warehouse,
    corpus: Corpus,
    split: SplitName,
    sequences: Sequences,
    order: int,
    seen: Seen | None = None,
) -> Artefact:
    def targets() -> Iterator[Columns]:
        at_once = max(1, ROW_GROUP // sequences.length)
        for first in range(0, len(sequences), at_once):
            found = sequences.targets(np.arange(first, min(first + at_once, len(sequences))))
            columns: dict[str, Any] = found._asdict()
            if seen:
                whole = found.depth >= order
                columns["seen"] = np.ma.array(np.zeros(len(whole), np.int64), mask=True)
                columns["seen"][whole] = seen.counts.lookup(sequences.stream.tokens, found.place[whole])
            yield columns

    recipe = sample_recipe(corpus, sequences, seen)
    sample = store_sample(warehouse, corpus, split, recipe, targets(), origin=recipe[0])
    store_frequencies(warehouse, [sample], order)
    return sample


def sample_recipe(corpus: Corpus, sequences: Sequences, seen: Seen | None) -> list[Any]:
    origin = "train" if sequences.stream.tokens is corpus.train.tokens else "val"
    return [origin, _recipe(sequences), seen and seen.recipe]


def _recipe(sequences: Sequences) -> list[Any]:
    values = (getattr(sequences, field.name) for field in fields(sequences) if field.name != "stream")
    return [digest(value) if isinstance(value, np.ndarray) else value for value in values]
