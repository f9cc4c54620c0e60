"""Scored rows at the places in the corpus that their loop gives for them, and checked against it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...kernels.errors import GramgapError, require
from ..corpus import Corpus, Split, SplitName
from ..misfits import why_not_there
from .rows import Located, ScoredRows, latest

NOWHERE = -1
CONVINCING = 0.9  # of a row's targets. A slip that moves every pos also moves a few across borders.


def located(rows: ScoredRows, corpus: Corpus, split: SplitName, docs: Any, pos: Any) -> ScoredRows:
    """A separator has no place in a corpus, so it is not stored, and what is given for it is not read."""
    require(docs is not None, "A pos is an index in a document, so give docs= with pos=.")
    claim = _Claim(rows, corpus, split, _by_row(rows, "docs", docs), _by_row(rows, "pos", pos))
    if (claim.is_target & ~claim.fits).any():
        raise GramgapError(_misfit(claim))
    places = claim.places
    # Where the text jumps, what stands before it in the row is not the target's context.
    jumps = np.zeros(places.shape, bool)
    jumps[:, 1:] = claim.is_target[:, 1:] & claim.is_target[:, :-1] & (np.diff(places) != 1)
    visible = np.minimum(_columns(places) - latest(jumps), rows.depth)
    visible = np.minimum(visible, corpus.split(split).depth(places.clip(0)))
    return replace(rows, located=Located(claim.is_target, places, visible))


def _by_row(rows: ScoredRows, name: str, given: Any) -> np.ndarray:
    """[sequences, 1] or [sequences, length]."""
    given, shape = np.asarray(given), rows.targets.shape
    is_laid_out = given.size == shape[0] or given.shape in (shape, (rows.targets.size,))
    require(
        is_laid_out and given.dtype.kind in "iu",
        f"Give {name}= as whole numbers, one for each of the {shape[0]:,} sequences or for each target of "
        f"{list(shape)}, not as {given.dtype} of {list(given.shape)}.",
    )
    return given.astype(np.int64).reshape(shape[0], -1)


@dataclass(frozen=True)
class _Claim:
    """Where a loop says that its targets stand. What it gives once for a row is of its first target."""

    rows: ScoredRows
    corpus: Corpus
    split: SplitName
    docs: np.ndarray
    pos: np.ndarray

    @property
    def _text(self) -> Split:
        return self.corpus.split(self.split)

    @cached_property
    def is_target(self) -> np.ndarray:
        return self.rows.scored & ~self.rows.is_separator(self.rows.targets)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The doc and pos of every cell."""
        docs = np.broadcast_to(self.docs, self.is_target.shape)
        if self.pos.shape == docs.shape:
            return docs, self.pos
        following = self.rows.tokens[:, 1:]
        is_text = ~self.rows.is_separator(following)
        is_text[:, :-1] &= ~self.rows.padded[:, 1:]
        count = np.cumsum(is_text, axis=1)
        first = self.is_target.argmax(axis=1)[:, None]
        pos = self.pos + count - np.take_along_axis(count, first, axis=1)
        if self.docs.shape != docs.shape:
            return self._running_on(docs, pos, first)
        # Packed documents: each but the first is there from its start.
        begins = is_text & (_columns(docs) > first)
        begins[:, 1:] &= ~is_text[:, :-1] | (np.diff(docs) != 0)
        begun = latest(begins)
        return docs, np.where(begun < 0, pos, count - np.take_along_axis(count, begun, axis=1))

    def _running_on(
        self, docs: np.ndarray, pos: np.ndarray, first: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A window of the corpus, which goes on into the documents that follow."""
        starts = self._text.starts
        doc = self.docs.clip(0, len(starts) - 2)
        places = starts[doc] + pos
        # A separator that opens the row may have been counted as the last token of its document.
        room = starts[doc + 1] - starts[doc] + self.rows.is_separator(self.rows.targets[:, :1])
        is_inside = (doc == self.docs) & (self.pos >= 0) & (self.pos < room)
        found = is_inside & (_columns(docs) >= first) & (places < starts[-1])
        their_docs, their_pos = self._text.locate(places)
        return np.where(found, their_docs, docs), np.where(found, their_pos, pos)

    @cached_property
    def places(self) -> np.ndarray:
        (docs, pos), starts = self.cells, self._text.starts
        doc = docs.clip(0, len(starts) - 2)
        is_inside = self.is_target & (doc == docs) & (pos >= 0) & (pos < starts[doc + 1] - starts[doc])
        return np.where(is_inside, starts[doc] + pos, NOWHERE)

    @cached_property
    def fits(self) -> np.ndarray:
        fits = self.places != NOWHERE
        fits[fits] = self._text.tokens[self.places[fits]] == self.rows.targets[fits]
        return fits


def _misfit(claim: _Claim) -> str:
    """The first target that does not fit, and the common slip that would explain its row."""
    row, column = cell = tuple(np.argwhere(claim.is_target & ~claim.fits)[0])
    doc, pos = (int(each[cell]) for each in claim.cells)
    cause = why_not_there(claim.corpus, claim.split, doc, pos, int(claim.rows.targets[cell]))
    message = f"Target {column} in sequence {row} does not fit {claim.corpus.name}: {cause}."
    other: SplitName = "val" if claim.split == "train" else "train"
    slips = {
        "with each pos 1 higher. A pos is that of the target, not of its input": {"pos": claim.pos + 1},
        "with each pos 1 lower. A pos counts from 0, and counts no separator": {"pos": claim.pos - 1},
        "with each doc 1 higher. Documents count from 0 in each split": {"docs": claim.docs + 1},
        "with each doc 1 lower. Documents count from 0 in each split": {"docs": claim.docs - 1},
        f"in the {other} split": {"split": other},
    }
    fitting = {slip: int(replace(claim, **change).fits[row].sum()) for slip, change in slips.items()}
    slip = max(fitting, key=lambda slip: fitting[slip])
    targets = int(claim.is_target[row].sum())
    if fitting[slip] >= CONVINCING * targets and fitting[slip] > claim.fits[row].sum():
        message += f" Of that sequence's {targets:,} targets, {fitting[slip]:,} would fit {slip}."
    return message


def _columns(cells: np.ndarray) -> np.ndarray:
    return np.arange(cells.shape[1])
