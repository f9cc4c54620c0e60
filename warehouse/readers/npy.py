"""NumPy arrays: one stream of ids, or a row a document when no separator is named."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ...kernels.errors import GramgapError
from .binary import CHUNK, chunks, ending_at
from .records import Reading, Tokens


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # refuses objects, so nothing is unpickled
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise GramgapError(
            f"{path} is not a whole NumPy array of token ids ({error}). Save it again with numpy.save."
        ) from error
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise GramgapError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save whole numbers in one or two dimensions."
        )
    records = chunks(path, array.dtype, array.size, reading, array.offset)
    if array.ndim == 1:
        return records
    if not array.flags.c_contiguous:
        next(records)  # checks the size and dtype
        records = (Tokens(array.flat[start : start + CHUNK]) for start in range(0, array.size, CHUNK))
    if reading.separator is not None:
        return records
    return ending_at(np.arange(1, len(array) + 1) * array.shape[1], records)
