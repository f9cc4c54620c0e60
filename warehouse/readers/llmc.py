"""llm.c and modded-nanogpt shards: 256 int32 that begin with magic, version and token count."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from .binary import chunks, little_endian
from .records import Reading, Tokens

DTYPES = {(20240520, 1): "uint16", (20240801, 7): "uint32"}
EVALUATION = 20240522
MAGICS = tuple(magic.to_bytes(4, "little") for magic in (20240520, 20240801, EVALUATION))


def read(path: Path, reading: Reading) -> Iterator[Tokens]:
    header = np.fromfile(path, "<u4", 256)
    if len(header) < 256:
        raise GramgapError(f"{path} ends inside its llm.c header of 1,024 bytes. Copy or write it again.")
    magic, version, count = header[:3].tolist()
    if magic == EVALUATION:
        raise GramgapError(f"{path} holds llm.c evaluation examples and is not a corpus. Leave it out.")
    if (magic, version) not in DTYPES:
        raise GramgapError(
            f"{path} has magic {magic} and version {version}, where llm.c shards have 20240520 and 1, "
            "or 20240801 and 7. Check the file, or name its format with --format."
        )
    return chunks(path, little_endian(DTYPES[magic, version]), count, reading, header.nbytes)
