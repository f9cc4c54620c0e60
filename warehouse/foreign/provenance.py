"""Whether rows are the text that they are said to be: of this corpus, of that split, and not padding."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ...kernels.documents import occur_in
from ...kernels.errors import GramgapError
from ..corpus import Corpus, SplitName
from ..counts import StoredCounts
from ..padding import RUN, evident_padding, padded_cells
from .rows import ScoredRows

CHECKED_TARGETS, FEWEST_TARGETS = 512, 20  # of a batch, against the counts
UNKNOWN_SHARE = 0.1  # on top of what borders explain, for a batch of unusually short documents
PASSAGE_TOKENS = 12, 64  # long enough to be particular to a split


class Provenance:
    """`pairs` counts the train split's contexts with their targets."""

    def __init__(self, corpus: Corpus, pairs: StoredCounts) -> None:
        self._corpus, self._pairs = corpus, pairs
        self._passed: set[bytes] = set()

    def check_probe(self, split: SplitName, batches: Sequence[ScoredRows]) -> None:
        digest = hashlib.sha256(split.encode())
        for rows in batches:
            digest.update(rows.tokens.tobytes() + rows.scored.tobytes())
        if digest.digest() in self._passed:
            return
        for rows in [*batches, *_by_length(batches)]:
            self._check_padding(split, rows)
        if split == "train" and (faults := self.not_from_train(batches)):
            raise GramgapError(faults[min(faults)])
        self._check_side(split, batches)
        self._passed.add(digest.digest())

    def not_from_train(self, batches: Sequence[ScoredRows]) -> dict[int, str]:
        """Why, by number, for each batch that cannot be train text.

        All of train was counted, but for targets just past a document border that nobody named.
        """
        order, facts = self._pairs.packing.order, self._corpus.artefact
        grams = [_some_grams(rows, order) for rows in batches]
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
        row, column = np.nonzero(np.diff(cells, axis=1))  # where text and run meet
        inside = (column >= RUN - 1) & (column < cells.shape[1] - RUN)
        seams = rows.tokens[row[inside, None], column[inside, None] + np.arange(1 - RUN, RUN + 1)]
        seams = seams[(seams[:, 0] == id) | (seams[:, -1] == id)]
        if not len(seams) or occur_in(self._corpus.split(split).tokens, seams).mean() < 0.5:
            raise GramgapError(
                f"These {split} rows are filled out with the id {id}, and that padding is scored. Set its "
                f"targets to the ignore index, or name it with padding={id} (--padding {id})."
            )

    def _check_side(self, split: SplitName, batches: Sequence[ScoredRows]) -> None:
        """Refuse a batch most of whose rows stand in the other split, and not in their own."""
        fewest, most = PASSAGE_TOKENS
        length = min(most, int(np.median(np.concatenate([rows.depth.max(axis=1) for rows in batches]))))
        if length < fewest:  # blocks are too short to tell
            return
        of_batch = [_passages(rows, length) for rows in batches]
        batch = np.repeat(np.arange(len(batches)), [len(each) for each in of_batch])
        passages = np.concatenate(of_batch)

        def most_of_a_batch(wrong: np.ndarray) -> bool:
            return bool((2 * np.bincount(batch, wrong) > np.bincount(batch)).any())

        wrong = occur_in(self._corpus.val.tokens, passages) == (split == "train")
        if most_of_a_batch(wrong):  # only then is the far longer train split searched
            wrong &= occur_in(self._corpus.train.tokens, passages) == (split == "val")
        if most_of_a_batch(wrong):
            other = "val" if split == "train" else "train"
            raise GramgapError(
                f"These are not {split} rows of this corpus: their text stands in its {other} split, and not "
                f"in its {split} split. Check which split each batch is given as."
            )


def _by_length(batches: Sequence[ScoredRows]) -> list[ScoredRows]:
    """Small batches show their padding only together."""
    lengths = {rows.inputs.shape[1] for rows in batches}
    groups = [[rows for rows in batches if rows.inputs.shape[1] == length] for length in sorted(lengths)]
    return [ScoredRows.joined(group) for group in groups if len(group) > 1]


def _some_grams(rows: ScoredRows, order: int) -> np.ndarray:
    """[targets, order + 1]: contexts with their targets, from all over the batch."""
    cells = np.flatnonzero(rows.scored & (rows.targets != rows.separator) & (rows.depth >= order))
    if len(cells) > CHECKED_TARGETS:
        cells = cells[np.linspace(0, len(cells) - 1, CHECKED_TARGETS, dtype=np.int64)]
    contexts = rows.inputs.ravel()[cells[:, None] + np.arange(1 - order, 1)]
    return np.column_stack([contexts, rows.targets.ravel()[cells]]).astype(np.int32)


def _passages(rows: ScoredRows, length: int) -> np.ndarray:
    """[rows, length]: the last unbroken stretch before a target, of each row that has one."""
    possible = rows.scored & (rows.depth >= length)
    row = np.flatnonzero(possible.any(axis=1))
    last = possible.shape[1] - 1 - possible[row, ::-1].argmax(axis=1)
    return rows.inputs[row[:, None], last[:, None] + np.arange(1 - length, 1)].astype(np.int64)
