"""Padding in files: dropped where it is marked or named, and refused where it is only evident."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from ...kernels.errors import GramgapError
from ..padding import evident_padding, padded_cells
from .records import Record, Skipped, Text, Tokens

SAMPLE_ROWS, SAMPLE_CELLS = 1 << 12, 1 << 23
NO_MASK = -1


def unmasked(rows: Tokens, mask: np.ndarray, mask_lengths: np.ndarray, where: str) -> Iterator[Record]:
    """Whole rows, less the cells at which the flat `mask` is 0. A row may have the mask length NO_MASK."""
    lengths, masked = np.diff(rows.ends, prepend=0), mask_lengths != NO_MASK
    if mask.dtype.kind not in "biuf" or not np.array_equal(lengths[masked], mask_lengths[masked]):
        raise GramgapError(
            f"{where}: attention_mask must hold a 0 or a 1 for each token id. Mend or drop it."
        )
    padding = np.zeros(len(rows.ids), bool)
    padding[np.repeat(masked, lengths)] = mask == 0
    yield Skipped("padding tokens, where attention_mask is 0", int(padding.sum()))
    yield _without(rows, padding)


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
        yield Tokens(ids, ends[kept], sources and [sources[row] for row in kept.tolist()])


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
            yield Tokens(
                np.concatenate([*held, ids[: ends[-1]]], dtype=np.int64, casting="unsafe"),
                before + ends,
                sources,
            )
            held, ids = [], ids[ends[-1] :]
        held.append(ids)


def refuse_evident(rows: np.ndarray, separator: int | None, where: str) -> None:
    """[rows, length]. The separator is never counted, so rows may be filled out with it."""
    if (id := evident_padding(rows)) not in (None, separator):
        raise GramgapError(
            f"{where}: rows of {rows.shape[1]:,} tokens are filled out with the id {id}, which nothing marks "
            f"as padding. Give --padding {id}, or add an attention_mask."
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
        for length, count in Counter(map(len, self._rows)).items():
            if count >= max(2, len(self._rows) / 10):
                refuse_evident(np.stack([row for row in self._rows if len(row) == length]), separator, where)
