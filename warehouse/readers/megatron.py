"""Megatron and GPT-NeoX: a headerless .bin, and an .idx of sequences and documents."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .binary import chunks, ending_at, little_endian
from .records import Reading, Tokens

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}


def index_of(path: Path) -> Path:
    return path.with_suffix(".idx")


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    index = index_of(path)

    def require(holds: object, cause: str) -> None:
        if not holds:
            raise GramgapError(f"{index} is no sound Megatron index: {cause}. Copy or write it again.")

    require(index.is_file(), "it is missing")
    with index.open("rb") as file:
        magic, version, code, sequences, marks = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
        require((magic, version) == (MAGIC, 1), "it does not start with MMIDIDX and version 1")
        require(code in DTYPES, f"dtype code {code} is no integer type")
        spare = index.stat().st_size - HEADER.size - 12 * sequences - 8 * marks
        require(  # a multimodal index ends with a byte a sequence
            marks and spare in (0, sequences),
            f"its size disagrees with the {sequences:,} sequences and {marks - 1:,} documents in its header",
        )
        lengths, offsets = np.fromfile(file, "<i4", sequences), np.fromfile(file, "<i8", sequences)
        firsts = np.fromfile(file, "<i8", marks)
    dtype = little_endian(DTYPES[code])
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    require(
        lengths.min(initial=0) >= 0 and np.array_equal(offsets, starts[:-1] * dtype.itemsize),
        "its lengths and offsets disagree",
    )
    require(
        firsts[0] == 0 and firsts[-1] == sequences and np.all(firsts[:-1] <= firsts[1:]),
        "its documents do not cover the sequences in order",
    )
    return ending_at(starts[firsts[1:]], chunks(path, dtype, int(starts[-1]), reading))
