"""dolma and OLMo: a headerless .npy, and a .csv.gz whose rows begin with a document's start and end."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...kernels.errors import GramgapError
from .binary import chunks, ending_at, little_endian
from .compression import open_bytes
from .npy import MAGIC
from .records import Reading, Tokens
from .walking import with_side_file

SUFFIX = ".csv.gz"


def borders_of(path: Path) -> Path:
    return _borders_beside(with_side_file(path, _borders_beside))


def _borders_beside(path: Path) -> Path:
    return path.with_suffix(SUFFIX)


def shard_of(borders: Path) -> Path | None:
    """The tokens whose borders this file gives, if it is such a file."""
    if not borders.name.endswith(SUFFIX):
        return None
    shard = borders.with_name(borders.name.removesuffix(SUFFIX) + ".npy")
    if not (shard.is_file() and borders.is_file()):
        return None
    with shard.open("rb") as file:
        return None if file.read(len(MAGIC)) == MAGIC else shard


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    ends = _ends(borders_of(path))
    count, size = int(ends[-1]), path.stat().st_size
    widths = {2 * count: "uint16", 4 * count: "uint32"}
    dtype = reading.dtype or widths.get(size)
    if dtype is None or size != count * np.dtype(dtype).itemsize:
        remedy = f"Give --dtype {widths[size]}." if size in widths else "Copy or write both again."
        raise GramgapError(
            f"{path} has {size:,} bytes, which is not the {count:,} tokens of {dtype or 'uint16 or uint32'} "
            f"that {borders_of(path).name} counts. {remedy}"
        )
    return ending_at(ends, chunks(path, little_endian(dtype), count, reading))


def _ends(borders: Path) -> np.ndarray:
    remedy = "Copy or write it again, or move it away to go by --separator alone."
    columns = {"f0": pa.int64(), "f1": pa.int64()}
    try:
        with open_bytes(borders) as file:
            table = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(autogenerate_column_names=True),
                pyarrow.csv.ParseOptions(newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=columns, include_columns=[*columns], null_values=[]),
            )
    except (pa.ArrowException, OSError) as error:
        raise GramgapError(f"{borders} is no list of document borders ({error}). {remedy}") from error
    starts, ends = (column.to_numpy() for column in table.columns)
    if not np.array_equal(starts, np.append(0, ends[:-1])) or np.any(ends < starts):
        raise GramgapError(f"The documents in {borders} do not follow one another from 0. {remedy}")
    return ends
