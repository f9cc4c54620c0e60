"""A file's bytes, whichever way its name says that they are compressed."""

import lzma
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

COMPRESSED = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}


def open_bytes(path: Path) -> BinaryIO:
    codec = COMPRESSED.get(path.suffix.lower())
    stream = lzma.open(path) if codec == "xz" else pa.input_stream(path.open("rb"), compression=codec)  # noqa: SIM115
    return cast(BinaryIO, stream)
