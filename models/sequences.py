"""Corpus tokens laid out as the sequences that a model reads: running text, blocks or single documents.

Each cell of a sequence predicts one token. Its input is the token before, or the start token where
the document or block begins, so every token is a target.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels.arithmetic import divide_up, since_border


@dataclass(frozen=True)
class TokenStream:
    """Documents laid end to end. A token's index is its place."""

    tokens: np.ndarray
    borders: np.ndarray  # places that no context crosses, from 0 to len(tokens)
    start: int  # the id of the start token, which also ends each block

    def depth(self, places: np.ndarray) -> np.ndarray:
        """How many tokens of its document lie before each place."""
        return since_border(self.borders, places)


class Cells(NamedTuple):
    """Arrays of shape [sequences, length]."""

    place: np.ndarray
    target: np.ndarray
    reach: np.ndarray  # tokens before the target in its document or block, across window borders
    visible: np.ndarray  # those of them that are in the sequence
    resets: np.ndarray  # a document, block or window starts here
    idx: np.ndarray  # the target's number among all that are scored; -1 where none is


class Targets(NamedTuple):
    """Who the scored targets are, in order of idx."""

    place: np.ndarray  # a separator has the place of its block's `next`
    depth: np.ndarray  # how many tokens before it may serve as its context; -1 for a separator
    visible: np.ndarray
    target: np.ndarray

    @classmethod
    def among(cls, cells: Cells) -> "Targets":
        return cls(
            *(each[cells.idx >= 0] for each in (cells.place, cells.reach, cells.visible, cells.target))
        )


@dataclass(frozen=True)
class Windows:
    """A stream cut into windows at every multiple of `length`, of which just some spans are scored.

    A target has the same window and position whatever the spans, so a probe scores it as training sees it.
    """

    stream: TokenStream
    length: int
    spans: np.ndarray  # [spans, 2], ascending: first place, last place + 1

    @classmethod
    def whole(cls, stream: TokenStream, length: int) -> "Windows":
        return cls(stream, length, np.array([[0, len(stream.tokens)]]))

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.spans[:, 1] - self.spans[:, 0])])

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first place of each window that holds a target."""
        firsts = self.spans[:, 0] // self.length
        lasts = (self.spans[:, 1] - 1) // self.length
        firsts[1:] += firsts[1:] == lasts[:-1]  # a window that two spans share is taken once
        sizes = lasts - firsts + 1
        return (np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())) * self.length

    def _scored_before(self, places: np.ndarray) -> np.ndarray:
        span = np.maximum(np.searchsorted(self.spans[:, 0], places, side="right") - 1, 0)
        into_span = np.maximum(places - self.spans[span, 0], 0)
        return np.minimum(self._offsets[span] + into_span, self._offsets[span + 1])

    @property
    def size(self) -> int:
        """How many targets are scored."""
        return int(self._offsets[-1])

    def __len__(self) -> int:
        return len(self._starts)

    def count(self, rows: np.ndarray) -> int:
        starts = self._starts[rows]
        return int((self._scored_before(starts + self.length) - self._scored_before(starts)).sum())

    def cells(self, rows: np.ndarray) -> Cells:
        column = np.arange(self.length)
        edges = self._starts[rows, None] + np.arange(self.length + 1)
        before = self._scored_before(edges)
        idx = np.where(np.diff(before) > 0, before[:, :-1], -1)
        place = np.minimum(edges[:, :-1], len(self.stream.tokens) - 1)  # the last window is padded
        reach = self.stream.depth(place)
        visible = np.minimum(reach, column + 1)
        resets = np.minimum(reach, column) == 0
        return Cells(place, self.stream.tokens[place], reach, visible, resets, idx)

    def targets(self, rows: np.ndarray) -> Targets:
        return Targets.among(self.cells(rows))


@dataclass(frozen=True)
class BlockRows:
    """Occurrences laid out as `c0 .. cn-1 next SEP`, as many whole blocks as fit, then padding."""

    stream: TokenStream
    length: int
    order: int
    occurrences: np.ndarray  # the place of each block's `next`
    score_all: bool = False  # every position of a block, or `next` alone

    @property
    def size(self) -> int:
        return len(self.occurrences) * (self.order + 2 if self.score_all else 1)

    @property
    def per_row(self) -> int:
        return self.length // (self.order + 2)

    def __len__(self) -> int:
        return divide_up(len(self.occurrences), self.per_row)

    def count(self, rows: np.ndarray) -> int:
        blocks = np.minimum(len(self.occurrences) - rows * self.per_row, self.per_row).sum()
        return int(blocks) * (self.size // len(self.occurrences))

    def cells(self, rows: np.ndarray) -> Cells:
        slot, within = np.divmod(np.arange(self.length), self.order + 2)
        block = rows[:, None] * self.per_row + slot
        real = (slot < self.per_row) & (block < len(self.occurrences))
        reach = np.where(real, within, 0)
        place = self.occurrences[np.where(real, block, 0)] - self.order + reach
        tokens = self.stream.tokens.take(place, mode="clip").astype(np.int64)
        target = np.where(reach > self.order, self.stream.start, tokens)
        idx = (
            block * (self.order + 2) + within if self.score_all else np.where(within == self.order, block, -1)
        )
        return Cells(place, target, reach, reach, reach == 0, np.where(real, idx, -1))

    def targets(self, rows: np.ndarray) -> Targets:
        cells = self.cells(rows)
        place, within, target = (each[cells.idx >= 0] for each in (cells.place, cells.reach, cells.target))
        separator = within > self.order
        place = place - separator
        depth = np.select([separator, within == self.order], [-1, self.stream.depth(place)], 0)
        return Targets(place, depth, within, target)


@dataclass(frozen=True)
class SlidingRows:
    """One document a row, for models that were not trained on our windows.

    A document too long for one row is scored half a row at a time, with the half before it as context.
    The rows are cut from its start, so a target has the same context whatever the spans.
    """

    stream: TokenStream
    length: int
    spans: np.ndarray  # [spans, 2], each within a document
    has_start: bool = True  # without a start token, nothing predicts a document's first token

    @cached_property
    def _rows(self) -> np.ndarray:
        """[rows, 3]: the first cell's place, the first scored place, and the end. The longest come first."""
        rows = []
        floors = self.spans[:, 0] - self.stream.depth(self.spans[:, 0]) + (not self.has_start)
        for (first, end), floor in zip(self.spans.tolist(), floors.tolist(), strict=True):
            first, stride = max(first, floor), self.length - self.length // 2
            while first < end:
                begin = floor + max(first - floor - self.length // 2, 0) // stride * stride
                stop = min(end, begin + self.length)
                rows.append((begin, first, stop))
                first = stop
        return np.array(sorted(rows, key=lambda row: row[0] - row[2]), np.int64).reshape(-1, 3)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self._rows[:, 2] - self._rows[:, 1])])

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, rows: np.ndarray) -> Cells:
        begin, first, end = self._rows[rows].T[..., None]
        column = np.arange((end - begin).max())
        wanted = begin + column
        place = np.minimum(wanted, end - 1)
        idx = np.where((wanted >= first) & (wanted < end), self._offsets[rows, None] + wanted - first, -1)
        reach = self.stream.depth(place)
        return Cells(
            place, self.stream.tokens[place], reach, np.minimum(reach, column + 1), place == begin, idx
        )

    def targets(self, rows: np.ndarray) -> Targets:
        return Targets.among(self.cells(rows))


Sequences = Windows | BlockRows | SlidingRows
Trainable = Windows | BlockRows
