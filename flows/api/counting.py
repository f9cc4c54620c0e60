"""Exact counts of contexts, and r for any text."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...kernels.errors import GramgapError
from ...warehouse.corpus import Corpus
from ...warehouse.counts import StoredCounts, count_corpus
from ...warehouse.spill import Map
from ...warehouse.store import Warehouse, WarehouseLike
from ..progress import bar

if TYPE_CHECKING:
    import polars as pl

LEAST_MEMORY = 1_000_000
PHASES = {"count_whole": "count", "spill_chunk": "spill", "merge_ranges": "merge"}


def count(
    corpus: Corpus | str,
    order: int = 3,
    *,
    with_target: bool = False,
    memory: str | int = "4GB",
    map: Map = map,
    warehouse: WarehouseLike = None,
) -> StoredCounts:
    """Count the train split's contexts of `order` tokens, or reuse the counts made before.

    `with_target` counts each context together with its target. What outgrows `memory` spills to disk.
    """
    warehouse = Warehouse(warehouse)
    corpus = _opened(warehouse, corpus)

    def shown(work: Callable[[Any], Any], jobs: list[Any]) -> Iterator[Any]:
        with bar(
            f"{PHASES[work.__name__]} {'pairs' if with_target else 'contexts'}, order {order}", len(jobs)
        ) as update:
            for done, result in enumerate(map(work, jobs), 1):
                update(done)
                yield result

    return count_corpus(warehouse, corpus, order, with_target=with_target, memory=_bytes(memory), map=shown)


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
    ids = _token_ids(corpus, text)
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
    return Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus


def _token_ids(corpus: Corpus, text: str | Sequence[int] | np.ndarray) -> list[int]:
    if isinstance(text, str):
        if corpus.tokenizer is None:
            raise GramgapError(f"The corpus {corpus.name!r} has no tokenizer. Give token ids, with --ids.")
        from ...warehouse.ingestion.tokenising import encode_text  # counting alone needs no tokenizers

        return encode_text(text, corpus.tokenizer, corpus.artefact.manifest.get("separator"))
    for id in text:
        if not (isinstance(id, int | np.integer) and 0 <= id < corpus.vocab_size):
            raise GramgapError(f"{id} is no token id of {corpus.name!r}. Give 0 to {corpus.vocab_size - 1}.")
    return [int(id) for id in text]


def _bytes(memory: str | int) -> int:
    size = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not size:
        raise GramgapError(f"{memory!r} is not an amount of memory. Write it as 4GB, 1.5GiB or 800MB.")
    number, prefix, binary = size.groups()
    total = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    if total < LEAST_MEMORY:
        raise GramgapError(f"Counting needs at least 1MB of memory, not {total:,} bytes. Write it as 4GB.")
    return total
