"""The exact counts of a corpus's train split: sorted partitions, and an index of their row groups."""

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels.errors import GramgapError
from ..kernels.keys import Packing
from ..kernels.lookup import BATCH, Counts, search
from ..kernels.threads import on_all_cores
from .corpus import Corpus
from .files import fingerprint
from .jobs import HERE, Jobs
from .partitions import key_columns, read_partition, write_partition
from .spill import write_counts
from .store import Artefact, Warehouse

INDEX = "index.parquet"  # the first row of every row group of every partition
READ_TOGETHER = 16  # row groups


@dataclass(frozen=True)
class StoredCounts:
    """The manifest states `corpus`, `tokenizer`, `vocab_size`, `order`, `with_target`, the key's `columns`,
    `contexts` (distinct keys), `instances` (the sum of r), and `partitions` as {file: row groups}."""

    artefact: Artefact

    def check(self, corpus: Corpus) -> "StoredCounts":
        if (self.artefact["corpus"], self.artefact["tokenizer"]) != (corpus.id, corpus.tokenizer_fingerprint):
            raise GramgapError(
                f"The counts in {self.artefact.folder} were made from another corpus or tokenizer than "
                f"those of {corpus.name!r}. Remove that folder and count again."
            )
        return self

    @cached_property
    def packing(self) -> Packing:
        return Packing(self.artefact["order"], self.artefact["vocab_size"], self.artefact["with_target"])

    @cached_property
    def _row_groups(self) -> list[tuple[Path, int]]:
        paths = {self.artefact.path(name): groups for name, groups in self.artefact["partitions"].items()}
        return [(path, group) for path, groups in paths.items() for group in range(groups)]

    def _read(self, number: int) -> Counts:
        path, group = self._row_groups[number]
        return read_partition(path, self.packing, group)

    def parts(self) -> Iterator[Counts]:
        """All of it, a row group at a time."""
        numbers = range(len(self._row_groups))
        for first in numbers[::READ_TOGETHER]:
            yield from on_all_cores(self._read, numbers[first : first + READ_TOGETHER])

    def load(self) -> Counts:
        return Counts.joined(self.packing, on_all_cores(self._read, range(len(self._row_groups))))

    def lookup(self, tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
        """As `Counts.lookup`, reading only the row groups that it needs, one for each core at a time."""
        return self.r_of(*self.packing.pack(tokens, places))

    def r_of(self, wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The same, of what `Packing.pack` gives."""
        firsts = read_partition(self.artefact.path(INDEX), self.packing).keys
        r = np.zeros(len(wanted), np.int64)

        def deal(start: int) -> tuple[np.ndarray, np.ndarray]:
            """A batch's indices in order of the row group that may hold their key, and where each starts."""
            batch = slice(start, start + BATCH)
            groups = (search(firsts, wanted[batch]) + 1) * known[batch]  # 0 is for keys that are in none
            starts = np.cumsum(np.bincount(groups, minlength=len(firsts) + 1))
            small = groups.astype(np.min_scalar_type(len(firsts)))  # these sort in linear time
            return start + np.argsort(small, kind="stable"), starts

        def fill(group: int) -> None:
            ours = np.concatenate([order[starts[group] : starts[group + 1]] for order, starts in batches])
            r[ours] = self._read(group).r_of(wanted.take(ours, axis=0))

        batches = on_all_cores(deal, range(0, len(wanted), BATCH))
        on_all_cores(fill, np.flatnonzero(sum(np.diff(starts) for _, starts in batches)))
        return r


def count_corpus(
    warehouse: Warehouse, corpus: Corpus, order: int, *, with_target: bool = False, jobs: Jobs = HERE
) -> StoredCounts:
    """Count, unless it has been done."""
    return _count(warehouse, corpus, Packing(order, corpus.vocab_size, with_target), False, jobs)


def count_both(
    warehouse: Warehouse, corpus: Corpus, order: int, jobs: Jobs = HERE
) -> tuple[StoredCounts, StoredCounts]:
    """What every run needs: the counts of contexts, and of contexts with their targets."""
    contexts = count_corpus(warehouse, corpus, order, jobs=jobs)
    return contexts, count_corpus(warehouse, corpus, order, with_target=True, jobs=jobs)


def count_backward(warehouse: Warehouse, corpus: Corpus, order: int, jobs: Jobs = HERE) -> StoredCounts:
    """Every target with its context, newest token first. The id past the vocabulary is a document's start."""
    return _count(warehouse, corpus, Packing(order, corpus.vocab_size + 1, True), True, jobs)


def _count(
    warehouse: Warehouse, corpus: Corpus, packing: Packing, is_backward: bool, jobs: Jobs
) -> StoredCounts:
    def write(draft: Path) -> dict[str, Any]:
        work = draft / uuid.uuid4().hex  # a job left running by a killed attempt cannot write into it
        work.mkdir()
        partitions = write_counts(work, corpus, packing, is_backward, jobs)
        for partition in partitions:
            (work / partition.name).rename(draft / partition.name)
        shutil.rmtree(work)
        write_partition(draft / INDEX, Counts.joined(packing, [partition.firsts for partition in partitions]))
        return {
            "corpus": corpus.id,
            "tokenizer": corpus.tokenizer_fingerprint,
            "vocab_size": packing.vocab_size,
            "order": packing.order,
            "with_target": packing.with_target,
            "backward": is_backward,
            "columns": key_columns(packing),
            "contexts": sum(partition.contexts for partition in partitions),
            "instances": sum(partition.instances for partition in partitions),
            "partitions": {partition.name: len(partition.firsts) for partition in partitions},
        }

    id = fingerprint("backward" if is_backward else "counts", corpus.id, packing.order, packing.with_target)
    return StoredCounts(warehouse.build("counts", id, write, [corpus.artefact])).check(corpus)
