"""datatrove: a headerless .ds, a .ds.index of document ends, and a .ds.metadata with the width of an id."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .binary import chunks, ending_at, little_endian
from .records import Reading, Tokens
from .walking import with_side_file

MERGED = re.compile(r"^\d+_")


def index_of(path: Path) -> Path:
    return _index_beside(with_side_file(path, _index_beside))


def _index_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.index")


def metadata_of(path: Path) -> Path:
    return _metadata_beside(with_side_file(path, _metadata_beside))


def _metadata_beside(path: Path) -> Path:
    """Its own, or else the totals file: merging writes 000_web.ds, 001_web.ds and web.ds.metadata."""
    own = path.with_name(f"{path.name}.metadata")
    totals = own.with_name(MERGED.sub("", own.name))
    return totals if totals.exists() and not own.exists() else own


def merged_under(totals: Path) -> list[Path]:
    beside = (path for path in totals.parent.iterdir() if MERGED.match(path.name))
    return sorted(path for path in beside if MERGED.sub("", path.name) == totals.stem)


def companions(path: Path) -> list[Path]:
    return [index_of(path), metadata_of(path)]


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    index = index_of(path)
    if not index.is_file() or index.stat().st_size % 8:
        raise GramgapError(f"{index} is missing or truncated. Copy it again, or read {path} as --format raw.")
    ends = np.fromfile(index, "<u8")
    if np.any(ends[:-1] > ends[1:]):
        raise GramgapError(f"The document ends in {index} are out of order. Copy or write it again.")
    count = int(ends[-1]) if len(ends) else 0
    return ending_at(ends.astype(np.int64), chunks(path, _dtype(path, reading), count, reading))


def _dtype(path: Path, reading: Reading) -> np.dtype:
    metadata = metadata_of(path)
    if metadata.is_file():
        with metadata.open("rb") as file:
            if width := re.search(rb"\|([24])\s*$", file.readline(4096)):
                return little_endian(f"u{int(width[1])}")
    if reading.dtype is None:
        raise GramgapError(
            f"{metadata} is missing or states no bytes per token. Give --dtype uint16 or uint32."
        )
    return little_endian(reading.dtype)
