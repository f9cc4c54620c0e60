"""Padding in files: dropped where it is marked or named, and refused where it is only evident."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from ...kernels.errors import GramgapError
from ..padding import RUN, evident_padding, evident_padding_among, padded_cells
from .records import Masked, Record, Skipped, Text, Tokens

SAMPLE_ROWS, SAMPLE_CELLS = 1 << 12, 1 << 23
NO_MASK = -1


def unmasked(rows: Tokens, mask: np.ndarray, mask_lengths: np.ndarray, where: str) -> Iterator[Record]:
    """Whole rows, less the cells at which the flat `mask` is 0. A row may have the mask length NO_MASK."""
    lengths = np.diff(rows.ends, prepend=0)
    masked = mask_lengths != NO_MASK
    if mask.dtype.kind not in "biuf" or not np.array_equal(lengths[masked], mask_lengths[masked]):
        raise GramgapError(
            f"{where}: attention_mask must hold a 0 or a 1 for each token id. Mend or drop it."
        )
    padding = np.zeros(len(rows.ids), bool)
    padding[np.repeat(masked, lengths)] = mask == 0
    yield Skipped("padding tokens, where attention_mask is 0", int(padding.sum()))
    ids, ends, sources = _without(rows, padding)
    if masked.all():
        yield Masked(ids, ends, sources)
        return
    changes = np.flatnonzero(masked[1:] != masked[:-1]) + 1
    for first, last in pairwise([0, *changes.tolist(), len(ends)]):
        kind = Masked if masked[first] else Tokens
        start = ends[first - 1] if first else 0
        yield kind(ids[start : ends[last - 1]], ends[first:last] - start, sources and sources[first:last])


def unpadded(records: Iterable[Text | Tokens], id: int) -> Iterator[Record]:
    """The documents, less the runs of `id` at their ends. One that is nothing else goes whole."""
    for rows in _whole_rows(records):
        lengths = np.diff(rows.ends, prepend=0)
        starts, padding = rows.ends - lengths, np.zeros(len(rows.ids), bool)
        for length in np.unique(lengths):
            cells = starts[lengths == length, None] + np.arange(length)
            padding[cells] = padded_cells(rows.ids[cells], id)
        ids, ends, sources = _without(rows, padding)
        kept = np.flatnonzero((np.diff(ends, prepend=0) > 0) | (lengths == 0))
        yield Skipped(f"padding tokens, of id {id}", int(padding.sum()))
        yield type(rows)(ids, ends[kept], sources and [sources[row] for row in kept.tolist()])


def _without(rows: Tokens, padding: np.ndarray) -> Tokens:
    return Tokens(
        rows.ids[~padding], rows.ends - np.searchsorted(np.flatnonzero(padding), rows.ends), rows.sources
    )


def _whole_rows(records: Iterable[Text | Tokens]) -> Iterator[Tokens]:
    held: list[np.ndarray] = []
    for record in records:
        if isinstance(record, Text):
            raise GramgapError("--padding is a token id, and these documents are text. Drop it.")
        ids, ends, sources = record
        if len(ends):
            before = sum(map(len, held))
            yield type(record)(
                np.concatenate([*held, ids[: ends[-1]]], dtype=np.int64, casting="unsafe"),
                before + ends,
                sources,
            )
            held, ids = [], ids[ends[-1] :]
        held.append(ids)


def refuse_evident(rows: np.ndarray, separator: int | None, where: str) -> None:
    """[rows, length]. The separator is never counted, so rows may be filled out with it."""
    if (id := evident_padding(rows)) is not None and id != separator:
        raise _unmarked(f"rows of {rows.shape[1]:,} tokens", id, where)


def _unmarked(rows: str, id: int, where: str) -> GramgapError:
    return GramgapError(
        f"{where}: {rows} are filled out with the id {id}, which nothing marks as padding. "
        f"Give --padding {id}, or add an attention_mask."
    )


class RowSample:
    """Every so-manyth document of a stream, in which to look for padding.

    One verdict serves the whole: of a large corpus's many chunks, one would look padded by chance.
    """

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._seen, self._stride, self._is_open = 0, 1, False

    def add(self, record: Tokens) -> None:
        ids, ends, _ = record
        bounds = ends if self._is_open else np.append(0, ends)  # of the documents that are whole in it
        if len(ids) or len(ends):
            self._is_open = not len(ends) or ends[-1] < len(ids)
        if (count := len(bounds) - 1) < 1:
            return
        most = min(SAMPLE_ROWS, max(2, SAMPLE_CELLS * count // max(len(ids), 1)))
        while self._seen + count > most * self._stride:
            self._rows, self._stride = self._rows[::2], 2 * self._stride
        for row in range(-self._seen % self._stride, count, self._stride):
            self._rows.append(ids[bounds[row] : bounds[row + 1]].copy())
        self._seen += count

    def refuse_padding(self, separator: int | None, where: str) -> None:
        """Files, or batches, may each be filled out to a length of their own."""
        by_length: dict[int, list[np.ndarray]] = {}
        for row in self._rows:
            by_length.setdefault(len(row), []).append(row)
        blocks = [np.stack(rows) for rows in by_length.values() if len(rows) > 1]
        share = len(self._rows) / 10  # fewer rows than this may end alike by chance
        for rows in blocks:
            if len(rows) >= share:
                refuse_evident(rows, separator, where)
        id = evident_padding_among(blocks)
        if id is None or id == separator:
            return
        fills = np.concatenate([padded_cells(rows, id).sum(axis=1) for rows in blocks])
        fills = fills[fills >= RUN]
        # Padding makes up for lengths that differ. A run of one size in every row is a heading or an indent.
        if len(fills) >= share and fills.min() < fills.max():
            raise _unmarked("rows of several lengths", id, where)
