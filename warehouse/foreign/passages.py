"""Find rows in a corpus, each by one passage of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.documents import first_places
from .rows import ScoredRows

LENGTHS = 64, 16, 8  # a row's passage is the longest of these that it has, whatever its batch holds
PARTICULAR = 16  # a shorter one may stand in many places


class _Alike(NamedTuple):
    """The passages of one length."""

    rows: np.ndarray
    tokens: np.ndarray  # [rows, length]
    leads: np.ndarray  # tokens of each row before its passage


class RowPassages:
    """Rows are numbered through all the batches."""

    def __init__(self, batches: Sequence[ScoredRows]) -> None:
        sizes = [len(rows.inputs) for rows in batches]
        self.batch = np.repeat(np.arange(len(batches)), sizes)
        self.lengths = np.concatenate([_lengths(rows) for rows in batches])  # 0 for a row with no passage
        self._groups = []
        for length in set(self.lengths.tolist()) - {0}:
            chosen = np.split(self.lengths == length, np.cumsum(sizes)[:-1])
            parts = [
                _cut(rows, np.flatnonzero(ours), length) for rows, ours in zip(batches, chosen, strict=True)
            ]
            tokens, leads = map(np.concatenate, zip(*parts, strict=True))
            self._groups.append(_Alike(np.flatnonzero(self.lengths == length), tokens, leads))

    def starts_in(self, tokens: np.ndarray) -> np.ndarray:
        """About where each row starts in `tokens`; -1 if its passage is not there, or it has none."""
        starts = np.full(len(self.lengths), -1)
        for group in self._groups:
            places = first_places(tokens, group.tokens)
            starts[group.rows] = np.where(places < 0, -1, np.maximum(places - group.leads, 0))
        return starts

    def are_most_of_a_batch(self, rows: np.ndarray) -> bool:
        """Of its rows that have a passage."""
        has = self.lengths > 0
        return bool((2 * np.bincount(self.batch, rows & has) > np.bincount(self.batch, has)).any())


def _unbroken(rows: ScoredRows) -> np.ndarray:
    """For each scored target: how many tokens of one document end with it."""
    return np.where(rows.scored & ~rows.is_separator(rows.targets), rows.depth + 1, 0)


def _lengths(rows: ScoredRows) -> np.ndarray:
    longest = _unbroken(rows).max(axis=1)
    return np.select([longest >= length for length in LENGTHS], LENGTHS, 0)


def _cut(rows: ScoredRows, chosen: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The first passage of each chosen row, and how many tokens of text stand before it."""
    first = (_unbroken(rows)[chosen] >= length).argmax(axis=1) + 2 - length
    return rows.tokens[chosen[:, None], first[:, None] + np.arange(length)], first - rows.begins[chosen]
