"""Exact counts of contexts, and r for any text."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...kernels.errors import GramgapError
from ...warehouse.corpus import Corpus
from ...warehouse.counts import StoredCounts, count_corpus
from ...warehouse.matching import estimate
from ...warehouse.store import Warehouse, WarehouseLike
from ..studies.graph import IN_PROCESS, Runner
from ..studies.jobs import MEMORY, jobs_within, shown

if TYPE_CHECKING:
    import polars as pl


def count(
    corpus: Corpus | str,
    order: int = 3,
    *,
    with_target: bool = False,
    memory: str | int = MEMORY,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> StoredCounts:
    """Count the train split's contexts of `order` tokens, or reuse the counts made before.

    `with_target` counts each context together with its target. What outgrows `memory` spills to disk.
    """
    warehouse = Warehouse(warehouse)
    jobs = shown(jobs_within(memory, runner.map), f"{'pairs' if with_target else 'contexts'}, order {order}")
    corpus = _opened(warehouse, corpus)
    return runner.do(
        "count",
        corpus.name,
        partial(count_corpus, warehouse, corpus, order, with_target=with_target, jobs=jobs),
    )


def estimate_leaks(corpus: Corpus | str, *, warehouse: WarehouseLike = None) -> estimate.LeakEstimate:
    """Of a sample of val documents, how many are mostly copied from train. It takes one pass over train."""
    corpus = Corpus.open(Warehouse(warehouse), corpus)
    return estimate.estimate_leaks(corpus, shown(jobs_within(), "val against train"))


def lookup(
    corpus: Corpus | str,
    text: str | Sequence[int] | np.ndarray,
    order: int = 3,
    *,
    warehouse: WarehouseLike = None,
) -> "pl.DataFrame":
    """A row for every `order` consecutive tokens of a text or of token ids: `context`, `text` and `r`."""
    import polars as pl

    warehouse = Warehouse(warehouse)
    corpus = _opened(warehouse, corpus)
    ids = token_ids(corpus, text)
    if len(ids) < order:
        raise GramgapError(
            f"A context of order {order} has {order} tokens, and this has {len(ids)}: {ids}. "
            "Give more, or a lower --order."
        )
    r = count(corpus, order, warehouse=warehouse).lookup(np.array(ids), np.arange(order, len(ids) + 1))
    contexts = [ids[start : start + order] for start in range(len(r))]
    return pl.DataFrame({"context": contexts, "text": [corpus.decode(each) for each in contexts], "r": r})


def _opened(warehouse: Warehouse, corpus: Corpus | str) -> Corpus:
    warehouse.require()
    return Corpus.open(warehouse, corpus)


def token_ids(corpus: Corpus, text: str | Sequence[int] | np.ndarray) -> list[int]:
    if isinstance(text, str):
        if corpus.tokenizer is None:
            raise GramgapError(f"The corpus {corpus.name!r} has no tokenizer. Give token ids, with --ids.")
        from ...warehouse.ingestion.tokenising import encode_text  # counting alone needs no tokenizers

        return encode_text(text, corpus.tokenizer, corpus.artefact.manifest.get("separator"))
    for id in text:
        if not (isinstance(id, int | np.integer) and 0 <= id < corpus.vocab_size):
            raise GramgapError(f"{id} is no token id of {corpus.name!r}. Give 0 to {corpus.vocab_size - 1}.")
    return [int(id) for id in text]
