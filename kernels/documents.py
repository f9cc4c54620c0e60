"""Hashes of documents' tokens, for the seeded split and for finding duplicates."""

import numpy as np

from .compiled import kernel


@kernel()
def extend_hashes(tokens: np.ndarray, lengths: np.ndarray, hashes: np.ndarray) -> None:
    """Fold consecutive runs of `tokens` into `hashes`, so that a document can arrive in parts."""
    start = 0
    for doc in range(len(lengths)):
        state = hashes[doc]
        for token in tokens[start : start + lengths[doc]]:
            state = (state + np.uint64(token) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[doc] = state
        start += lengths[doc]
