"""Megatron and GPT-NeoX: a headerless .bin, whole or in slices, and an .idx of sequences and documents."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .binary import CHUNK, check_promise, chunks, ending_at, little_endian
from .records import Reading, Tokens
from .walking import natural, with_side_file

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
# As the Pile is published, document-00000-of-00020.bin, or as `split` names them, document.bin.00.
SLICE = re.compile(r"(.+?)(-\d+-of-\d+\.bin|\.bin[._-](part[._-]?)?(\d+|[a-f][a-z]))")


def index_of(path: Path) -> Path:
    return _index_beside(with_side_file(path, _index_beside))


def _index_beside(path: Path) -> Path:
    own, slice = path.with_suffix(".idx"), SLICE.fullmatch(path.name)
    return path.with_name(f"{slice[1]}.idx") if slice and not own.exists() else own


def is_indexed(path: Path) -> bool:
    return (path.suffix.lower() == ".bin" or bool(SLICE.fullmatch(path.name))) and index_of(path).exists()


def slices_under(index: Path) -> list[Path]:
    beside = (path for path in index.parent.iterdir() if SLICE.fullmatch(path.name))
    return sorted((path for path in beside if index_of(path) == index), key=natural)


def parts_of(path: Path) -> list[Path]:
    """The files that hold the tokens of this one's index. Slices give way to a .bin that joins them."""
    index = index_of(path)
    if index == with_side_file(path, _index_beside).with_suffix(".idx"):
        return [path]
    whole = index.with_suffix(".bin")
    return [whole] if whole.exists() else slices_under(index)


def companions(path: Path) -> list[Path]:
    return [index_of(path), *parts_of(path)[1:]]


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
    count, parts = int(starts[-1]), parts_of(path)
    if len(parts) == 1 and not SLICE.fullmatch(path.name):
        return ending_at(starts[firsts[1:]], chunks(path, dtype, count, reading))
    size = sum(part.stat().st_size for part in parts)
    check_promise(f"{path}, with every slice beside it ({len(parts)} in all),", size, dtype, count, reading)
    return ending_at(starts[firsts[1:]], _joined(parts, dtype))


def _joined(slices: list[Path], dtype: np.dtype) -> Iterator[Tokens]:
    """Slices are cut by bytes, so a token may lie in two."""
    held = b""
    for path in slices:
        with path.open("rb") as file:
            while block := file.read(CHUNK * dtype.itemsize):
                held += block
                ids = np.frombuffer(held, dtype, len(held) // dtype.itemsize)
                yield Tokens(ids)
                held = held[ids.nbytes :]
