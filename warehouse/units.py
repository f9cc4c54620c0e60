"""The one identity of a bootstrap unit: its tokens. So copies are one unit, wherever they came from.

A piece of a longer text has a negative number instead, in the order of the text.
That tells the bootstrap which units are neighbours, and may have to be resampled together.
"""

import numpy as np

from ..kernels.documents import hash_spans
from .corpus import Corpus, SplitName


def as_piece(positions: np.ndarray) -> np.ndarray:
    return -1 - positions


class Units:
    """Of one split's documents. Each is hashed when it is first asked for."""

    def __init__(self, corpus: Corpus, split: SplitName) -> None:
        self._split, self._in_pieces = corpus.split(split), corpus.in_pieces
        self._units = np.zeros(len(self._split.documents), np.int64)
        self._known = np.zeros(len(self._units), bool)
        self._first_copy: dict[int, int] = {}

    def of(self, docs: np.ndarray) -> np.ndarray:
        new, starts = np.unique(docs[~self._known[docs]]), self._split.starts
        units = hash_spans(self._split.tokens, starts[new], starts[new + 1])
        if self._in_pieces:
            pairs = zip(units.tolist(), new.tolist(), strict=True)
            units = as_piece(np.array([self._first_copy.setdefault(*pair) for pair in pairs], np.int64))
        self._units[new], self._known[new] = units, True
        return self._units[docs]
