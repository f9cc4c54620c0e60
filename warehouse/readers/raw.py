"""Headerless token ids, as nanoGPT, dolma and OLMo write them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .binary import chunks, little_endian
from .records import Reading, Tokens

PLAUSIBLE_ID = 1 << 21  # above every vocabulary in use


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    if reading.dtype is None:
        raise GramgapError(
            f"{path} has no header, so nothing records the width of its token ids. Give it with --dtype: "
            "nanoGPT writes uint16, and vocabularies above 65,536 need uint32."
        )
    dtype = little_endian(reading.dtype)
    count, odd = divmod(path.stat().st_size, dtype.itemsize)
    if odd:
        raise GramgapError(
            f"{path} has {path.stat().st_size:,} bytes, no multiple of the {dtype.itemsize} that a "
            f"{dtype.name} takes. It is truncated, or needs another --dtype."
        )
    _check_width(np.fromfile(path, dtype, min(count, 1 << 16)), path, reading)
    return chunks(path, dtype, count, reading)


def _check_width(sample: np.ndarray, path: Path, reading: Reading) -> None:
    """Refuse ids that are plainly halves, or pairs, of the true ones."""
    low, high = sample[0::2], sample[1::2]
    if len(high) >= 4 and sample.itemsize < 8:
        all_zero = not high.any() and 2 * np.count_nonzero(low) > len(low)
        all_tiny = len(high) >= 16 and high.min() >= 0 and high.max() < 16 and np.median(low) >= 256
        if all_zero or all_tiny:
            raise GramgapError(
                f"Read as {reading.dtype}, every second id in {path} is {'0' if all_zero else 'tiny'}, "
                f"which is how wider ids look. Try --dtype uint{16 * sample.itemsize}."
            )
    if reading.vocab_size is None and (top := int(sample.max(initial=0))) >= PLAUSIBLE_ID:
        raise GramgapError(
            f"Read as {reading.dtype}, {path} holds the id {top:,}, which is how narrower ids look. "
            f"Try --dtype uint{4 * sample.itemsize}, or confirm so large a vocabulary with --vocab-size."
        )
