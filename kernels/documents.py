"""Hashes of runs of tokens: for the seeded split, and for finding copies and passages."""

import numpy as np

from .compiled import kernel
from .keys import read_only

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FILTER_BITS = 22


@kernel()
def _extended(state: np.uint64, tokens: np.ndarray) -> np.uint64:
    for token in tokens:
        state = (state + np.uint64(token) + np.uint64(1)) * GOLDEN
        state ^= state >> np.uint64(29)
    return state


@kernel()
def extend_hashes(tokens: np.ndarray, lengths: np.ndarray, hashes: np.ndarray) -> None:
    """Fold consecutive runs of `tokens` into `hashes`, so that a document can arrive in parts."""
    start = 0
    for doc in range(len(lengths)):
        hashes[doc] = _extended(hashes[doc], tokens[start : start + lengths[doc]])
        start += lengths[doc]


def hash_spans(tokens: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A number from 0 to 2^63 - 1 for each span, which depends on its tokens alone."""
    return _hash_spans(read_only(tokens), firsts.astype(np.int64), ends.astype(np.int64))


@kernel()
def _hash_spans(tokens: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(firsts), np.int64)
    for i in range(len(firsts)):
        hashes[i] = _extended(np.uint64(0), tokens[firsts[i] : ends[i]]) >> np.uint64(1)
    return hashes


def first_places(tokens: np.ndarray, passages: np.ndarray) -> np.ndarray:
    """Where each row of `passages` first starts in `tokens`, or -1. It takes one pass at most."""
    powers = GOLDEN ** np.arange(passages.shape[1], 0, -1, dtype=np.uint64)
    wanted, which = np.unique(passages.astype(np.uint64) @ powers, return_inverse=True)
    return _find_rolling(read_only(tokens), passages.shape[1], powers[0], wanted)[which]


@kernel()
def _find_rolling(tokens: np.ndarray, length: int, oldest: np.uint64, wanted: np.ndarray) -> np.ndarray:
    shift = np.uint64(64 - FILTER_BITS)
    possible, places = np.zeros(1 << FILTER_BITS, np.bool_), np.full(len(wanted), -1)
    for each in wanted:
        possible[each >> shift] = True
    state, missing = np.uint64(0), len(wanted)
    for place in range(len(tokens)):
        if not missing:
            break
        if place >= length:
            state -= np.uint64(tokens[place - length]) * oldest
        state = (state + np.uint64(tokens[place])) * GOLDEN
        if possible[state >> shift] and place >= length - 1:
            index = min(np.searchsorted(wanted, state), len(wanted) - 1)
            if wanted[index] == state and places[index] < 0:
                places[index], missing = place + 1 - length, missing - 1
    return places
