"""Sorted keys with their counts, and the search for a batch of keys among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .compiled import kernel
from .keys import Packing, read_only
from .threads import on_all_cores

LANES = 64  # searches that advance in step, so that their cache misses overlap
BATCH = 1 << 20  # places for one thread


@dataclass(frozen=True, eq=False)
class Counts:
    packing: Packing
    keys: np.ndarray  # uint64 [distinct, words], ascending
    r: np.ndarray  # int64 [distinct]

    @classmethod
    def joined(cls, packing: Packing, parts: Sequence["Counts"]) -> "Counts":
        """From the counts of ascending key ranges."""
        keys = np.concatenate([np.empty((0, packing.words), np.uint64), *(part.keys for part in parts)])
        return cls(packing, keys, np.concatenate([np.empty(0, np.int64), *(part.r for part in parts)]))

    @property
    def order(self) -> int:
        return self.packing.order

    def __len__(self) -> int:
        return len(self.r)

    def __getitem__(self, rows: slice) -> "Counts":
        return Counts(self.packing, self.keys[rows], self.r[rows])

    def find(self, tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The index into `r` of the key that ends just before each place; -1 if it was never counted."""
        return self._in_batches(self._index_of, -1, tokens, places)

    def lookup(self, tokens: np.ndarray, places: np.ndarray) -> np.ndarray:
        """r of the key that ends just before each place; 0 if it was never counted."""
        return self._in_batches(self.r_of, 0, tokens, places)

    def r_of(self, wanted: np.ndarray) -> np.ndarray:
        index = self._index_of(wanted)
        return np.where(index < 0, 0, self.r[index]) if len(self) else np.zeros_like(index)

    def _index_of(self, wanted: np.ndarray) -> np.ndarray:
        return search(self.keys, wanted, exact=True)

    def _in_batches(
        self, answer: Callable[[np.ndarray], np.ndarray], unknown: int, tokens: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        tokens, answers = read_only(tokens), np.empty(len(places), np.int64)

        def fill(start: int) -> None:
            wanted, known = self.packing.pack(tokens, places[start : start + BATCH])
            order, ours = self.packing.rough_order(wanted), answers[start : start + BATCH]
            ours[order] = answer(wanted.take(order, axis=0))
            ours[~known] = unknown

        if len(places) <= BATCH:
            fill(0)
        else:
            on_all_cores(fill, range(0, len(places), BATCH))
        return answers


def search(keys: np.ndarray, wanted: np.ndarray, *, exact: bool = False) -> np.ndarray:
    """For each wanted key, the index of the last of `keys` not above it (`exact`: equal to it), or -1."""
    found = np.full(len(wanted), -1)
    if len(keys):
        _search(read_only(keys), read_only(wanted), exact, found)
    return found


@kernel()
def _search(keys: np.ndarray, wanted: np.ndarray, exact: bool, found: np.ndarray) -> None:
    words = keys.shape[1]
    for start in range(0, len(wanted), LANES):
        lanes, at = wanted[start : start + LANES], found[start : start + LANES]
        low = high = lanes[0, 0]
        for i in range(len(at)):
            low, high = min(low, lanes[i, 0]), max(high, lanes[i, 0])
        at[:] = np.searchsorted(keys[:, 0], low) - 1  # where the wanted keys are close, the search is short
        # The answer is among so many from `at` on.
        left = np.searchsorted(keys[:, 0], high, side="right") - at[0]
        while left > 1:
            step = left // 2
            left -= step
            if words == 1:
                for i in range(len(at)):
                    at[i] += step * (keys[np.uint64(at[i] + step), 0] <= lanes[i, 0])
                continue
            for i in range(len(at)):
                row, not_above = np.uint64(at[i] + step), True
                for word in range(words - 1, -1, -1):
                    ours, theirs = keys[row, np.uint64(word)], lanes[i, np.uint64(word)]
                    not_above = (ours < theirs) | ((ours == theirs) & not_above)
                at[i] += step * not_above
        for i in range(len(at) if exact else 0):
            for word in range(words):
                at[i] |= -np.int64(keys[at[i], word] != lanes[i, word])
