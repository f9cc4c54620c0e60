"""What the counts say of a sample's targets, written once an order."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .corpus import Corpus
from .counts import StoredCounts, count_both
from .jobs import HERE, Jobs
from .layout import FREQUENCIES, TARGETS, frequencies_id
from .rows import Columns, write_rows
from .samples import origin_tokens
from .store import Artefact, Warehouse

LOOKED_UP_TOGETHER = 1 << 24  # targets that share one reading of the counts


def store_frequencies(
    warehouse: Warehouse, samples: Sequence[Artefact], order: int, jobs: Jobs = HERE
) -> None:
    """Each target's context, its r, and how often this very target followed it (`r_target`)."""
    missing = [each for each in samples if not warehouse.has("frequencies", frequencies_id(each.id, order))]
    for corpus_id, group in groupby(missing, lambda sample: sample["corpus"]):
        corpus = Corpus(corpus_id, warehouse.get("corpora", corpus_id))
        alike = list({sample.id: sample for sample in group}.values())
        frequencies = _Frequencies(corpus, *count_both(warehouse, corpus, order, jobs), alike)
        for sample in alike:
            write = partial(frequencies.write, sample)
            warehouse.build("frequencies", frequencies_id(sample.id, order), write, [sample])


class _Piece(NamedTuple):
    """One row group of a sample's targets."""

    sample: Artefact
    row_group: int
    size: int

    def read(self, *columns: str) -> list[np.ndarray]:
        with pq.ParquetFile(self.sample.path(TARGETS)) as file:
            table = file.read_row_group(self.row_group, list(columns), use_threads=False)
        return [column.to_numpy() for column in table.columns]


class _Frequencies:
    """Of some samples of one corpus. A piece is looked up together with those that follow it."""

    def __init__(
        self, corpus: Corpus, contexts: StoredCounts, pairs: StoredCounts, samples: Sequence[Artefact]
    ) -> None:
        self._corpus, self._contexts, self._pairs = corpus, contexts, pairs
        self._order = contexts.packing.order
        self._pieces = [piece for sample in samples for piece in _pieces_of(sample)]
        self._found: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # r and r_target, by piece

    def write(self, sample: Artefact, folder: Path) -> dict[str, Any]:
        numbers = [number for number, piece in enumerate(self._pieces) if piece.sample is sample]
        write_rows(folder / FREQUENCIES, "frequencies", map(self._describe, numbers))
        return {"sample": sample.id, "order": self._order, "counts": self._contexts.artefact.id}

    def _describe(self, number: int) -> Columns:
        if number not in self._found:
            self._look_up_from(number)
        piece = self._pieces[number]
        order = self._order
        r, r_target = self._found.pop(number)
        idx, place, depth, unit = piece.read("idx", "place", "depth", "unit")
        whole = depth >= order
        if piece.sample["split"] == "train":  # one that was never counted spans a border that nobody named
            whole &= r_target > 0
        tokens = origin_tokens(self._corpus, piece.sample)
        ids = tokens[place[whole, None] - np.arange(order, 0, -1)].astype(np.int32, copy=False).ravel()
        offsets = np.concatenate([[0], np.cumsum(whole * order)]).astype(np.int32)
        return {
            "idx": idx,
            "context": pa.ListArray.from_arrays(offsets, ids, mask=pa.array(~whole)),
            "r": np.ma.array(r, mask=~whole),
            "r_target": np.ma.array(r_target, mask=~whole),
            "unit": unit,
        }

    def _look_up_from(self, first: int) -> None:
        totals = accumulate(piece.size for piece in self._pieces[first:])
        pieces = self._pieces[first : first + max(1, sum(total <= LOOKED_UP_TOGETHER for total in totals))]
        found = zip(self._r(self._contexts, pieces), self._r(self._pairs, pieces), strict=True)
        self._found = dict(enumerate(found, first))

    def _r(self, counts: StoredCounts, pieces: Sequence[_Piece]) -> list[np.ndarray]:
        packing = counts.packing
        ends = list(accumulate(piece.size for piece in pieces))
        keys = np.empty((ends[-1], packing.words), np.uint64)
        known = np.empty(ends[-1], bool)
        for piece, end in zip(pieces, ends, strict=True):
            tokens = origin_tokens(self._corpus, piece.sample)
            (place,) = piece.read("place")
            ours = slice(end - piece.size, end)
            keys[ours], known[ours] = packing.pack(tokens, place + packing.with_target)
        return np.split(counts.r_of(keys, known), ends[:-1])


def _pieces_of(sample: Artefact) -> list[_Piece]:
    stored = pq.read_metadata(sample.path(TARGETS))
    return [_Piece(sample, group, stored.row_group(group).num_rows) for group in range(stored.num_row_groups)]
