"""NumPy arrays: one stream of ids, or a row a document."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ...kernels.errors import GramgapError
from ..padding import RUN
from .binary import CHUNK, chunks, ending_at
from .padded import refuse_evident
from .records import Reading, Tokens

MAGIC = b"\x93NUMPY"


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
        if reading.padding is not None and reading.separator is None:
            raise GramgapError(
                f"{path} has one dimension, so --padding needs a --separator to find its rows."
            )
        return records
    if not array.flags.c_contiguous:
        next(records)  # checks the size and dtype
        records = (Tokens(array.flat[start : start + CHUNK]) for start in range(0, array.size, CHUNK))
    if reading.separator is None:
        return ending_at(np.arange(1, len(array) + 1) * array.shape[1], records)
    if _is_packed(array, path, reading, reading.separator):
        return records
    next(records)
    return _row_by_row(array)


def _is_packed(array: np.ndarray, path: Path, reading: Reading, separator: int) -> bool:
    """Whether documents run on from row to row. Then no row but the last is filled out."""
    if array.shape[1] > CHUNK:
        return True
    rows = np.asarray(array[: -1 : 1 + array.size // CHUNK])
    if reading.padding is None:
        refuse_evident(np.concatenate([rows, array[-1:]]), separator, str(path))
    filler = separator if reading.padding is None else reading.padding
    return not any((edge == filler).all(axis=1).any() for edge in (rows[:, :RUN], rows[:, -RUN:]))


def _row_by_row(array: np.ndarray) -> Iterator[Tokens]:
    step = max(1, CHUNK // array.shape[1])
    for start in range(0, len(array), step):
        rows = np.array(array[start : start + step])
        yield Tokens(rows.ravel(), np.arange(1, len(rows) + 1) * array.shape[1])
