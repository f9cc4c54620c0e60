"""One batch of scored rows: which cells are targets, and how much context each has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...kernels.documents import hash_spans
from ...kernels.errors import GramgapError
from ..corpus import Corpus
from ..padding import padded_cells
from ..schemas import LEAST_LOSS


@dataclass(frozen=True)
class Marks:
    """The ids that stand in rows and are not text."""

    ignore_index: int
    separator: int | None
    padding: int | None


class Located(NamedTuple):
    """Where in their split the targets of some rows stand. Arrays of [sequences, length]."""

    stored: np.ndarray
    places: np.ndarray
    visible: np.ndarray


@dataclass(frozen=True)
class ScoredRows:
    """Arrays of [sequences, length]. `targets[b, t]` is the token that follows `inputs[b, t]`."""

    inputs: np.ndarray
    targets: np.ndarray
    losses: np.ndarray
    scored: np.ndarray
    padded: np.ndarray  # of the inputs
    docs: np.ndarray | None
    separator: int | None
    padding_is_named: bool
    starts: np.ndarray | None = None  # [sequences]: about where each starts in its split; -1 if unknown
    located: Located | None = None

    @classmethod
    def checked(cls, inputs: Any, targets: Any, losses: Any, marks: Marks, docs: Any = None) -> "ScoredRows":
        inputs, targets, losses = np.atleast_2d(inputs, targets, losses)
        _check_shapes(inputs, targets, losses)
        if docs is not None:
            docs = np.asarray(docs)
            if docs.size not in (len(targets), targets.size) or docs.dtype.kind not in "iu" or docs.min() < 0:
                raise GramgapError("Give a document number, from 0 up, for each sequence or for each target.")
            docs = np.broadcast_to(docs.astype(np.int64).reshape(len(targets), -1), targets.shape)
        scored = targets != marks.ignore_index
        if (wrong := scored[:, :-1] & (targets[:, :-1] != inputs[:, 1:])).sum() > scored.sum() / 2:
            row, column = np.argwhere(wrong)[0]
            raise GramgapError(
                f"Each target must be the token after its input, but in sequence {row} target {column} is "
                f"not input {column + 1}. With unshifted labels, pass inputs[:, :-1] and labels[:, 1:]."
            )
        padded = _padding(inputs, targets, ~scored, marks)
        scored &= ~padded[:, 1:] & ~padded[:, :-1]  # nothing predicts the first token after padding
        if marks.separator is not None:  # a second separator ends no document, so it is padding too
            scored &= (inputs != marks.separator) | (targets != marks.separator)
        losses = losses.reshape(targets.shape)
        named = marks.padding is not None
        return cls(inputs, targets, losses, scored, padded[:, :-1], docs, marks.separator, named)

    @classmethod
    def joined(cls, batches: Sequence["ScoredRows"]) -> "ScoredRows":
        """Of batches of one length, without their document numbers."""
        names = "inputs", "targets", "losses", "scored", "padded"
        arrays = {name: np.concatenate([getattr(rows, name) for rows in batches]) for name in names}
        return replace(batches[0], **arrays, docs=None)

    def check_values(self, corpus: Corpus) -> None:
        if cell := self._first(~np.isfinite(self.losses)):
            raise GramgapError(f"The loss of target {cell[1]} in sequence {cell[0]} is not a number.")
        if cell := self._first(self.losses < LEAST_LOSS):
            raise GramgapError(
                f"The loss of target {cell[1]} in sequence {cell[0]} is {self.losses[cell]:.3g}, and no loss "
                "is below zero. For log-probabilities, change the sign."
            )
        unknown = (self.targets < 0) | (self.targets >= corpus.vocab_size)
        if cell := self._first(unknown & ~self.is_separator(self.targets)):
            raise GramgapError(
                f"Target {cell[1]} in sequence {cell[0]} is {self.targets[cell]}, which is no token of "
                f"{corpus.name} (0 to {corpus.vocab_size - 1:,}). Name the separator, the padding and the "
                "ignore index, or ingest with this tokenizer."
            )

    def is_separator(self, ids: np.ndarray) -> np.ndarray:
        """numpy would compare each id with None in Python, and hold up a training loop's thread meanwhile."""
        return np.zeros(ids.shape, bool) if self.separator is None else ids == self.separator

    def _first(self, cells: np.ndarray) -> tuple[int, ...]:
        """The row and column of the first of these cells that is scored, or nothing."""
        cells = cells & self.scored
        return tuple(np.argwhere(cells)[0]) if cells.any() else ()

    @cached_property
    def tokens(self) -> np.ndarray:
        """[sequences, length + 1]: each row's inputs, then its last target."""
        return np.column_stack([self.inputs, self.targets[:, -1]]).astype(np.int32)

    @property
    def begins(self) -> np.ndarray:
        """[sequences]: the column of each row's first token that is not padding."""
        return np.logical_and.accumulate(self.padded, axis=1).sum(axis=1)

    @property
    def stored(self) -> np.ndarray:
        return self.scored if self.located is None else self.located.stored

    @cached_property
    def hashes(self) -> np.ndarray:
        """[sequences]: of each row's tokens, less its padding."""
        count, width = self.tokens.shape
        starts = np.arange(count) * width
        ends = width - self.scored[:, ::-1].argmax(axis=1)
        return hash_spans(self.tokens.ravel(), starts + self.begins, starts + ends)

    @cached_property
    def depth(self) -> np.ndarray:
        """How many tokens of each target's document stand before it in its row."""
        column = np.arange(self.inputs.shape[1], dtype=np.int32)
        outside = self.padded | self.is_separator(self.inputs)
        if self.docs is not None:  # where the document changes, the input belongs to the one before
            outside = outside | (np.diff(self.docs, axis=1, prepend=self.docs[:, :1]) != 0)
        return column - latest(outside)


def latest(cells: np.ndarray) -> np.ndarray:
    """For each cell, the column of the last true one up to it, or -1."""
    return np.maximum.accumulate(np.where(cells, np.arange(cells.shape[1], dtype=np.int32), -1), axis=1)


def _check_shapes(inputs: np.ndarray, targets: np.ndarray, losses: np.ndarray) -> None:
    if inputs.ndim != 2 or inputs.shape != targets.shape or losses.size != targets.size or not inputs.size:
        raise GramgapError(
            f"Inputs of {list(inputs.shape)}, targets of {list(targets.shape)} and losses of "
            f"{list(losses.shape)} do not match. Give [batch, length] of each, with the losses unreduced "
            '(reduction="none").'
        )
    if {inputs.dtype.kind, targets.dtype.kind} - {"i", "u"} or losses.dtype.kind != "f":
        raise GramgapError("Inputs and targets must be integer token ids, and losses must be floats.")
    if losses.ndim == 2 and len(losses) > 1 and losses.shape[1] > 1 and losses.shape != targets.shape:
        raise GramgapError(
            f"Losses of {list(losses.shape)} are not laid out like targets of {list(targets.shape)}."
        )


def _padding(inputs: np.ndarray, targets: np.ndarray, ignored: np.ndarray, marks: Marks) -> np.ndarray:
    """[sequences, length + 1], over each row's inputs and its last target."""
    padded = np.zeros((len(inputs), inputs.shape[1] + 1), bool)
    if (named := marks.padding) is not None:
        last = np.where(ignored[:, -1], named, targets[:, -1])
        padded |= padded_cells(np.column_stack([inputs, last]), named)
        padded[:, 1:-1] |= ignored[:, :-1] & (inputs[:, 1:] == named)  # between packed documents
    elif ignored[:, 0].any():
        # Rows padded on the left show the id: it fills the cells up to where scoring begins.
        run = np.logical_and.accumulate(inputs == inputs[:, :1], axis=1).sum(axis=1)
        skipped = np.logical_and.accumulate(ignored, axis=1).sum(axis=1)
        for id in set(inputs[(run > 1) & (skipped >= run - 1), 0].tolist()) - {marks.separator}:
            padded[:, :-1] |= np.logical_and.accumulate(inputs == id, axis=1)
    return padded
