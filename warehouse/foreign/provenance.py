"""Whether rows are the text that they are said to be: of this corpus, of that split, and not padding."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ...kernels.documents import first_places
from ...kernels.errors import GramgapError
from ..corpus import Corpus, SplitName
from ..counts import StoredCounts
from ..padding import RUN, evident_padding, padded_cells
from .passages import PARTICULAR, RowPassages
from .rows import ScoredRows

CHECKED_TARGETS, FEWEST_TARGETS = 512, 20  # of a batch, against the counts
UNKNOWN_SHARE = 0.1  # on top of what borders explain, for a batch of unusually short documents
MOST_SEARCHED = 1 << 30  # train tokens. In more, a probe's rows seldom meet, and each search is slow.


class Provenance:
    """`pairs` counts the train split's contexts with their targets."""

    def __init__(self, corpus: Corpus, pairs: StoredCounts) -> None:
        self._corpus, self._pairs = corpus, pairs
        self._last: dict[SplitName, tuple[bytes, list[np.ndarray]]] = {}

    def placed(self, split: SplitName, batches: Sequence[ScoredRows]) -> list[ScoredRows]:
        """A probe's batches, checked, and with the start of each row that was found in its split."""
        digest = hashlib.sha256(split.encode())
        for rows in batches:
            digest.update(repr(rows.inputs.shape).encode() + rows.tokens.tobytes() + rows.scored.tobytes())
        key, starts = self._last.get(split, (None, []))
        if key != digest.digest():  # most loops probe the same batches at every step
            for rows in [*batches, *_by_length(batches)]:
                self._check_padding(split, rows)
            grams = [some_grams(rows, self._pairs.packing.order) for rows in batches if split == "train"]
            if faults := self.not_from_train(grams):
                raise GramgapError(faults[min(faults)])
            starts = self._starts(split, batches)
            self._last[split] = digest.digest(), starts
        return [replace(rows, starts=each) for rows, each in zip(batches, starts, strict=True)]

    def not_from_train(self, grams: Sequence[np.ndarray]) -> dict[int, str]:
        """Why, by number, for each batch whose `some_grams` cannot be train text.

        All of train was counted, but for targets just past a document border that nobody named.
        """
        order, facts = self._pairs.packing.order, self._corpus.artefact
        sizes = np.array([len(each) for each in grams], np.int64)
        if not sizes.any():
            return {}
        r = self._pairs.lookup(np.concatenate(grams).ravel(), np.arange(1, sizes.sum() + 1) * (order + 1))
        unknown = np.bincount(np.repeat(np.arange(len(sizes)), sizes), r == 0, len(sizes))
        at_borders = sizes * order * facts["documents"]["train"] / facts["tokens"]["train"]
        explained = at_borders + 3 * np.sqrt(order * at_borders) + 2 * order + UNKNOWN_SHARE * sizes
        return {
            int(number): f"These are not train rows of this corpus: {unknown[number] / sizes[number]:.0%} of "
            "their targets never follow their context in its train split. Check the split, the tokenizer, "
            "the padding, the separator and the block layout."
            for number in np.flatnonzero(
                (sizes >= FEWEST_TARGETS) & (unknown > np.minimum(explained, 0.6 * sizes))
            )
        }

    def _check_padding(self, split: SplitName, rows: ScoredRows) -> None:
        if rows.padding_is_named or (id := evident_padding(rows.inputs)) is None:
            return
        cells = padded_cells(rows.tokens, id)
        if not (rows.scored & cells[:, :-1] & cells[:, 1:]).any():
            return
        seams = _seams(rows, cells)
        if len(seams) and (first_places(self._corpus.split(split).tokens, seams) < 0).mean() > 0.5:
            raise GramgapError(
                f"These {split} rows are filled out with the id {id}, and that padding is scored. Set its "
                f"targets to the ignore index, or name it with padding={id} (--padding {id})."
            )

    def _starts(self, split: SplitName, batches: Sequence[ScoredRows]) -> list[np.ndarray]:
        """Refuses a batch most of whose rows stand in the other split, and not in their own."""
        passages, train = RowPassages(batches), self._corpus.train.tokens
        in_val = passages.starts_in(self._corpus.val.tokens)
        in_train = cache(lambda: passages.starts_in(train))
        suspect = (in_val >= 0) == (split == "train")
        if passages.are_most_of_a_batch(suspect) and passages.are_most_of_a_batch(
            suspect & ((in_train() >= 0) == (split == "val"))
        ):
            other = "val" if split == "train" else "train"
            raise GramgapError(
                f"These are not {split} rows of this corpus: their text stands in its {other} split, and not "
                f"in its {split} split. Check which split each batch is given as."
            )
        starts = in_val if split == "val" else in_train() if len(train) <= MOST_SEARCHED else -1
        starts = np.where(passages.lengths >= PARTICULAR, starts, -1)
        return np.split(starts, np.cumsum([len(rows.inputs) for rows in batches])[:-1])


def _seams(rows: ScoredRows, outer: np.ndarray) -> np.ndarray:
    """[seams, tokens]: where long runs at rows' ends meet the rest. Padding's are not in the corpus."""
    width = outer.shape[1]
    leading, trailing = (
        np.logical_and.accumulate(each, axis=1).sum(axis=1) for each in (outer, outer[:, ::-1])
    )
    row, side = np.nonzero(np.column_stack([leading, trailing]) >= RUN)
    edge = np.where(side == 0, leading[row], width - trailing[row])
    size = min(2 * RUN, width)
    seams = rows.tokens[row[:, None], (edge - RUN).clip(0, width - size)[:, None] + np.arange(size)]
    return seams[~rows.is_separator(seams).any(axis=1)]


def _by_length(batches: Sequence[ScoredRows]) -> list[ScoredRows]:
    """Small batches show their padding only together."""
    lengths = {rows.inputs.shape[1] for rows in batches}
    groups = [[rows for rows in batches if rows.inputs.shape[1] == length] for length in sorted(lengths)]
    return [ScoredRows.joined(group) for group in groups if len(group) > 1]


def some_grams(rows: ScoredRows, order: int) -> np.ndarray:
    """[targets, order + 1]: contexts with their targets, from all over the batch."""
    cells = np.flatnonzero(rows.scored & ~rows.is_separator(rows.targets) & (rows.depth >= order))
    if len(cells) > CHECKED_TARGETS:
        cells = cells[np.linspace(0, len(cells) - 1, CHECKED_TARGETS, dtype=np.int64)]
    contexts = rows.inputs.ravel()[cells[:, None] + np.arange(1 - order, 1)]
    return np.column_stack([contexts, rows.targets.ravel()[cells]]).astype(np.int32)
