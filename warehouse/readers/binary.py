"""What the formats that hold bare token ids have in common."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .records import Reading, Tokens

CHUNK = 1 << 20  # tokens; read, not mapped, so that memory stays flat
DTYPES = ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64")


def little_endian(name: str) -> np.dtype:
    return np.dtype(name).newbyteorder("<")


def chunks(path: Path, dtype: np.dtype, count: int, reading: Reading, offset: int = 0) -> Iterator[Tokens]:
    """The `count` tokens that a header or an index promises from `offset` to the file's end."""
    check_promise(str(path), path.stat().st_size, dtype, count, reading, offset)
    with path.open("rb") as file:
        file.seek(offset)
        for start in range(0, max(count, 1), CHUNK):
            yield Tokens(np.fromfile(file, dtype, min(CHUNK, count - start)))


def check_promise(
    name: str, size: int, dtype: np.dtype, count: int, reading: Reading, offset: int = 0
) -> None:
    if reading.dtype not in (None, dtype.name):
        raise GramgapError(f"{name} records its dtype as {dtype.name}, not {reading.dtype}. Drop --dtype.")
    if size != (expected := offset + count * dtype.itemsize):
        raise GramgapError(
            f"{name} has {size:,} bytes, but its header or index counts {count:,} tokens of {dtype.name}, "
            f"which take {expected:,}. It is truncated or damaged: copy or write it again."
        )


def ending_at(ends: np.ndarray, records: Iterable[Tokens]) -> Iterator[Tokens]:
    """The same tokens, as documents that end where an index says."""
    start = done = 0
    for ids, _, _ in records:
        upto = int(np.searchsorted(ends, start + len(ids), side="right"))
        yield Tokens(ids, ends[done:upto] - start)
        start, done = start + len(ids), upto


def without(separator: int, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The other ids, and the offset in `ids` of each separator."""
    kept = ids != separator
    found = np.flatnonzero(~kept)
    return ids[kept] if len(found) else ids, found


def run_on(records: Iterable[Tokens], separator: int | None, starts: bool) -> Iterator[Tokens]:
    """Documents from shards that are one stream, in which a separator ends each or `starts` each.

    Rows that come with their ends keep them.
    """
    begun = is_open = False
    for ids, ends, _ in records:
        if not len(ids):
            continue
        if separator is not None and not len(ends):
            ids, found = without(separator, ids[int(starts and not begun and ids[0] == separator) :])
            ends = found - np.arange(len(found))
        begun, is_open = True, starts or not len(ends) or ends[-1] < len(ids)
        yield Tokens(ids, ends)
    if is_open:
        yield Tokens(np.empty(0, np.uint8), np.zeros(1, np.int64))
