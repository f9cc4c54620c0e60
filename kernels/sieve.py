"""Which parts of a long text may share a long run with a short one. The others need no search."""

import numpy as np

from .compiled import kernel

STRIDE = 16  # tokens. A run of twice as many holds a whole stride, wherever it starts.
BITS = 26


def sieve_of(text: np.ndarray) -> np.ndarray:
    """A bit for the hash of every STRIDE consecutive tokens."""
    sieve = np.zeros(1 << BITS >> 3, np.uint8)
    hashes = _hashes(text, 1)
    np.bitwise_or.at(sieve, hashes >> 3, (1 << (hashes & 7)).astype(np.uint8))
    return sieve


def sift(sieve: np.ndarray, text: np.ndarray, also: np.ndarray) -> np.ndarray:
    """For each stride: whether a shared run may touch it, or one as long from a place in `also`."""
    hashes, hits = _hashes(text, STRIDE), np.zeros(len(text) // STRIDE + 2, np.bool_)
    hits[: len(hashes)] = sieve[hashes >> 3] >> (hashes & 7) & 1
    hits[also // STRIDE + 1] = True
    return hits | np.roll(hits, 1) | np.roll(hits, -1)


@kernel()
def _hashes(text: np.ndarray, stride: int) -> np.ndarray:
    hashes = np.empty(max((len(text) - STRIDE) // stride + 1, 0), np.int64)
    for i in range(len(hashes)):
        mixed = np.uint64(0)
        for place in range(i * stride, i * stride + STRIDE):
            mixed = (mixed + np.uint64(text[np.uint64(place)])) * np.uint64(0x9E3779B97F4A7C15)
        hashes[i] = mixed >> np.uint64(64 - BITS)
    return hashes
