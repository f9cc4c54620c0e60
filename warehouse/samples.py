"""Samples: who a set of scored targets are, written once."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow.parquet as pq

from ..kernels.limits import MAX_ORDER
from .corpus import Corpus, SplitName
from .files import fingerprint
from .layout import OWN_TOKENS, TARGETS, TRIALS
from .rows import Columns, write_rows
from .store import Artefact, Warehouse
from .units import Units

REVISION = 2  # of what the same recipe stores


def sample_id(corpus: Corpus, split: SplitName, recipe: Any) -> str:
    return fingerprint(corpus.id, split, recipe, REVISION)


def store_sample(
    warehouse: Warehouse,
    corpus: Corpus,
    split: SplitName,
    recipe: Any,
    chunks: Iterable[Columns],
    *,
    origin: SplitName | np.ndarray | None = None,
    unit: Literal["document", "sequence"] = "document",
) -> Artefact:
    """`chunks` holds columns of `targets`, less `idx`, and `recipe` is anything that determines them.

    Places index the tokens of `origin`: a split of the corpus, which then supplies `doc`, `pos` and `unit`,
    or the sample's own array. `depth` is how many tokens before a place may be its context.
    """
    origin = split if origin is None else origin

    def rows() -> Iterator[Columns]:
        size = 0
        for chunk in _located(corpus, origin, chunks) if isinstance(origin, str) else chunks:
            idx = size + np.arange(len(chunk["place"]))
            size += len(idx)
            yield {**chunk, "idx": idx, "depth": np.minimum(chunk["depth"], MAX_ORDER)}

    def write(folder: Path) -> dict[str, Any]:
        write_rows(folder / TARGETS, "targets", rows())
        if not isinstance(origin, str):
            np.save(folder / OWN_TOKENS, origin)
        return {
            "corpus": corpus.id,
            "split": split,
            "origin": origin if isinstance(origin, str) else "own",
            "unit": unit,
        }

    return warehouse.build("samples", sample_id(corpus, split, recipe), write, [corpus.artefact])


def store_trials(warehouse: Warehouse, split: str, trials: dict[str, list], targets: Columns) -> Artefact:
    """A curriculum's sample. A trial stands where a document would, and a writing tick is a target."""

    def write(folder: Path) -> dict[str, Any]:
        write_rows(folder / TARGETS, "targets", [targets])
        write_rows(folder / TRIALS, "trials", [trials])
        return {"split": split, "unit": "trial"}

    return warehouse.build("samples", fingerprint(split, trials), write)


def _located(corpus: Corpus, origin: SplitName, chunks: Iterable[Columns]) -> Iterator[Columns]:
    units = Units(corpus, origin)
    for chunk in chunks:
        doc, pos = corpus.split(origin).locate(chunk["place"])
        separator = chunk["depth"] < 0
        yield {**chunk, "doc": doc, "unit": units.of(doc), "pos": np.ma.array(pos, mask=separator)}


def origin_tokens(corpus: Corpus, sample: Artefact) -> np.ndarray:
    """What the sample's places index."""
    if sample["origin"] == "own":
        return np.asarray(np.load(sample.path(OWN_TOKENS), mmap_mode="r"))
    return corpus.split(sample["origin"]).tokens


def read_targets(sample: Artefact, *columns: str) -> dict[str, np.ndarray]:
    """By idx, with -1 where a value is unknown, or the sample's format lacks the column."""
    table = pq.ParquetFile(sample.path(TARGETS)).read(["idx", *columns])
    stored = {name: table[name].fill_null(-1).to_numpy() for name in table.column_names}
    return {name: stored[name] if name in stored else np.full(len(table), -1) for name in columns}


def in_batches(samples: Sequence[Artefact], most_targets: int) -> Iterator[list[Artefact]]:
    """A larger sample is a batch by itself."""
    batch, targets = [], 0
    for sample in samples:
        size = pq.ParquetFile(sample.path(TARGETS)).metadata.num_rows
        if batch and targets + size > most_targets:
            yield batch
            batch, targets = [], 0
        batch.append(sample)
        targets += size
    if batch:
        yield batch
