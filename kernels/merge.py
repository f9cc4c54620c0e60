"""The sum of the counts of several stretches of text."""

import numpy as np

from .compiled import kernel
from .keys import read_only
from .lookup import Counts


def merge(parts: list[Counts]) -> Counts:
    """Add up one or more counts. It empties `parts`, so that each is freed once it has been added."""
    while len(parts) > 1:
        a, b = parts.pop(0), parts.pop(0)
        size = len(a) + len(b)
        both = Counts(a.packing, np.empty((size, a.packing.words), np.uint64), np.empty(size, np.int64))
        rows = _merge(read_only(a.keys), read_only(a.r), read_only(b.keys), read_only(b.r), both.keys, both.r)
        parts.append(both[:rows])
    return parts.pop()


@kernel()
def _merge(
    a: np.ndarray, a_r: np.ndarray, b: np.ndarray, b_r: np.ndarray, keys: np.ndarray, r: np.ndarray
) -> int:
    words = keys.shape[1]
    i = j = row = np.uint64(0)
    while i < len(a) and j < len(b):
        word = 0
        while word < words - 1 and a[i, word] == b[j, word]:
            word += 1
        from_a, from_b = a[i, word] <= b[j, word], b[j, word] <= a[i, word]
        for word in range(words):
            ours, theirs = a[i, word], b[j, word]
            keys[row, word] = ours if from_a else theirs
        r[row] = a_r[i] * from_a + b_r[j] * from_b
        i, j, row = i + np.uint64(from_a), j + np.uint64(from_b), row + np.uint64(1)
    for rest, rest_r in ((a[i:], a_r[i:]), (b[j:], b_r[j:])):
        for k in range(len(rest)):
            for word in range(words):
                keys[row, word] = rest[k, word]
            r[row] = rest_r[k]
            row += np.uint64(1)
    return int(row)
