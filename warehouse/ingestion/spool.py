"""A stream of tokens set down in one file, so that its documents can be measured, hashed and dealt out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...kernels.threads import cores, on_all_cores
from ..corpus import token_dtype
from ..padding import FEWEST_CELLS, RUN
from ..readers.binary import CHUNK, without
from ..readers.records import Tokens


@dataclass(frozen=True)
class Spool:
    path: Path
    dtype: np.dtype
    top: int  # the largest id
    lengths: np.ndarray  # [documents]
    sources: pa.DictionaryArray  # [documents]
    continues: np.ndarray  # [documents]

    @classmethod
    def write(cls, path: Path, records: Iterable[Tokens], separator: int | None) -> "Spool":
        """Separators that are still inside documents are dropped, and each becomes a border."""
        dtype, top, total = token_dtype(1), 0, 0
        ends, cuts, sources = [], [], []
        path.touch()
        for ids, doc_ends, labels in records:
            if separator is not None:
                ids, found = without(separator, ids)
                doc_ends = doc_ends - np.searchsorted(found, doc_ends)
                cuts.append(total + found - np.arange(len(found)))
            top = max(top, int(ids.max(initial=0)))
            dtype = widen(path, dtype, token_dtype(top + 1))
            with path.open("ab") as file:
                file.write(np.ascontiguousarray(ids, dtype).data)
            ends.append(total + doc_ends)
            names = pa.nulls(len(doc_ends), pa.string()) if labels is None else pa.array(labels, pa.string())
            sources.append(names.dictionary_encode())
            total += len(ids)
        starts = np.concatenate([[0], *ends])
        kind = pa.dictionary(pa.int32(), pa.string())
        source = pa.chunked_array(sources, kind).combine_chunks()
        spool = cls(path, dtype, top, np.diff(starts), source, np.zeros(len(source), bool))
        inner = np.concatenate([starts[:0], *cuts])
        return spool.cut_at(inner[starts[np.searchsorted(starts, inner)] != inner], continues=False)

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def cut_at(self, places: np.ndarray, continues: bool) -> "Spool":
        """With more borders, at sorted places inside documents."""
        if not len(places):
            return self
        starts = self.starts
        after = np.searchsorted(starts, places)
        return replace(
            self,
            lengths=np.diff(np.insert(starts, after, places)),
            sources=self.sources.take(np.insert(np.arange(len(self.lengths)), after, after - 1)),
            continues=np.insert(self.continues, after, continues),
        )

    def only(self, kept: np.ndarray) -> "Spool":
        """For a file that holds the tokens of these documents and no others."""
        return replace(
            self,
            lengths=self.lengths[kept],
            sources=self.sources.filter(kept),
            continues=self.continues[kept],
        )

    def is_padded_with_separators(self) -> bool:
        """Whether empty documents come in long runs, as they do where the separator fills out rows."""
        edges = np.flatnonzero(np.diff(self.lengths == 0, prepend=False, append=False))
        runs = edges[1::2] - edges[0::2]
        return int(runs[runs >= RUN].sum()) >= FEWEST_CELLS

    def chunks(
        self, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """Tokens between two places, the documents that they belong to, and how many belong to each."""
        starts = self.starts
        stop = int(starts[-1]) if stop is None else stop
        with self.path.open("rb") as file:
            file.seek(start * self.dtype.itemsize)
            for low in range(start, stop, CHUNK):
                tokens = np.fromfile(file, self.dtype, min(CHUNK, stop - low))
                high = low + len(tokens)
                first, last = np.searchsorted(starts, [low, high - 1], side="right") - 1
                yield tokens, slice(first, last + 1), np.diff(starts[first : last + 2].clip(low, high))

    def hashes(self) -> np.ndarray:
        from ...kernels.documents import extend_hashes

        hashes = np.zeros(len(self.lengths), np.uint64)

        def fill(places: tuple[int, int]) -> None:
            for tokens, documents, lengths in self.chunks(*places):
                extend_hashes(tokens, lengths, hashes[documents])

        starts = self.starts
        even = np.linspace(0, starts[-1], cores() + 1)
        shares = starts[np.searchsorted(starts, even)]  # no document is in two
        on_all_cores(fill, pairwise(shares.tolist()))
        return hashes


def widen(path: Path, old: np.dtype, new: np.dtype) -> np.dtype:
    """Rewrite a file of tokens in a wider dtype, where it is one."""
    if new != old:
        narrow = path.rename(path.with_suffix(".narrow"))
        with narrow.open("rb") as source, path.open("wb") as file:
            while len(tokens := np.fromfile(source, old, CHUNK)):
                file.write(tokens.astype(new).data)
        narrow.unlink()
    return new
