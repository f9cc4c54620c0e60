"""Counting within a memory cap: count a chunk at a time, spill it, and add the spills up by key range.

A job is plain references and writes its files whole or not at all, so it can run anywhere, and twice.
"""

from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..kernels.count import backward, bytes_per_token, count, window
from ..kernels.keys import Packing
from ..kernels.lookup import Counts, search
from ..kernels.merge import merge
from ..kernels.threads import on_all_cores
from .arrays import as_numpy
from .corpus import Corpus, documents_file, token_dtype, tokens_file
from .files import replacing
from .jobs import Jobs
from .partitions import Partition, write_partition

PARTITION = 1 << 20  # rows, where nothing is spilled
TOGETHER = 8  # partitions that one job merges, on as many cores


@dataclass(frozen=True)
class Chunk:
    """The targets from `start` to `stop`."""

    folder: Path
    packing: Packing
    is_backward: bool
    tokens: Path
    dtype: np.dtype
    start: int
    stop: int
    stride: int  # of the keys that stand for its spill when key ranges are chosen

    def count(self) -> Counts:
        packing = self.packing
        borders = np.memmap(self.folder / "borders", np.int64, "r")
        tokens = np.asarray(np.memmap(self.tokens, self.dtype, "r")) if self.stop else np.empty(0, self.dtype)
        if self.is_backward:
            mark = packing.vocab_size - 1
            tokens, borders = backward(tokens, borders, self.start, self.stop, packing.order, mark)
        else:
            stretch, borders = window(borders, self.start, self.stop, packing.order)
            tokens = tokens[stretch]
        return count(tokens, borders, packing.order, packing.vocab_size, with_target=packing.with_target)


class Spill(NamedTuple):
    """A chunk's sorted keys, then their counts, in one raw file."""

    path: Path
    rows: int

    def read(self, packing: Packing, after: np.ndarray | None, through: np.ndarray | None) -> Counts:
        keys = np.memmap(self.path, np.uint64, "r", shape=(self.rows, packing.words))
        start = 0 if after is None else int(search(keys, after[None])[0]) + 1
        stop = self.rows if through is None else int(search(keys, through[None])[0]) + 1
        r = np.fromfile(self.path, np.int64, stop - start, offset=keys.nbytes + 8 * start)
        return Counts(packing, np.array(keys[start:stop]), r)


@dataclass(frozen=True)
class KeyRanges:
    """Consecutive partitions, by number: the keys after one bound and through another. None is no bound."""

    folder: Path
    packing: Packing
    spills: list[Spill]
    bounds: list[tuple[int, tuple[np.ndarray | None, np.ndarray | None]]]


def write_counts(
    folder: Path, corpus: Corpus, packing: Packing, is_backward: bool, jobs: Jobs
) -> list[Partition]:
    """Leave the partitions in `folder`, among working files, and list them in key order."""
    tokens = corpus.artefact.path(tokens_file("train"))
    total = corpus.artefact["tokens"]["train"]
    borders = _write_borders(folder / "borders", corpus)
    dtype = token_dtype(corpus.vocab_size)
    per_token = bytes_per_token(packing) + token_dtype(packing.vocab_size).itemsize
    per_border = 32 + 32 * packing.order if is_backward else 32  # each is given a whole context
    pieces = 1 + (total * per_token + per_border * borders) // jobs.budget
    rows = max(jobs.budget // (TOGETHER * 32 * (packing.words + 1)), 1)  # a merge holds each up to four times
    stride = max(rows // (4 * pieces), 1)
    cuts = pairwise(total * i // pieces for i in range(pieces + 1))
    chunks = [Chunk(folder, packing, is_backward, tokens, dtype, start, stop, stride) for start, stop in cuts]
    if pieces == 1:
        return list(chain.from_iterable(jobs.map(count_whole, chunks)))

    spills, samples = zip(*jobs.map(spill_chunk, chunks), strict=True)
    spills = [spill for spill in spills if spill.rows]
    bounds = list(enumerate(pairwise([None, *_even_cuts(merge(list(samples)), rows // stride), None])))
    ranges = [
        KeyRanges(folder, packing, spills, bounds[i : i + TOGETHER]) for i in range(0, len(bounds), TOGETHER)
    ]
    return list(chain.from_iterable(jobs.map(merge_ranges, ranges)))


def _write_borders(path: Path, corpus: Corpus) -> int:
    """`Split.borders` without repeats, streamed: the documents alone can outgrow the cap. Says how many."""
    total = 0
    with pq.ParquetFile(corpus.artefact.path(documents_file("train"))) as documents, path.open("wb") as file:
        for batch in documents.iter_batches(columns=["length", "continues"], use_threads=False):
            lengths = as_numpy(batch["length"])
            continues = as_numpy(batch["continues"].cast(pa.uint8())).view(bool)
            starts = (total + np.cumsum(lengths) - lengths)[~continues]
            file.write(starts[np.diff(starts, prepend=-1) > 0].data)
            total += lengths.sum()
        file.write(np.int64(total).tobytes())
        return file.tell() // 8


def _even_cuts(sample: Counts, step: int) -> np.ndarray:
    """Keys with about `step` of the sample between them. A crowded prefix is cut as finely as it needs."""
    return sample.keys[np.flatnonzero(np.diff(np.cumsum(sample.r) // step))]


def _partition_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:06}.parquet"


def count_whole(chunk: Chunk) -> list[Partition]:
    counts = chunk.count()

    def write(number: int) -> Partition:
        rows = counts[number * PARTITION : (number + 1) * PARTITION]
        return write_partition(_partition_path(chunk.folder, number), rows)

    return on_all_cores(write, range(max(len(counts) - 1, 0) // PARTITION + 1))


def spill_chunk(chunk: Chunk) -> tuple[Spill, Counts]:
    counts = chunk.count()
    path = chunk.folder / f"spill-{chunk.start}-{chunk.stop}"
    with replacing(path, durable=False) as draft, draft.open("wb") as file:
        file.write(counts.keys.data)
        file.write(counts.r.data)
    sample = counts.keys[:: chunk.stride].copy()
    return Spill(path, len(counts)), Counts(chunk.packing, sample, np.ones(len(sample), np.int64))


def merge_ranges(job: KeyRanges) -> list[Partition]:
    def write(bound: tuple[int, tuple[np.ndarray | None, np.ndarray | None]]) -> Partition:
        number, keys = bound
        parts = [spill.read(job.packing, *keys) for spill in job.spills] or [Counts.joined(job.packing, [])]
        return write_partition(_partition_path(job.folder, number), merge(parts))

    return on_all_cores(write, job.bounds)
