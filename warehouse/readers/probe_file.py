"""NPZ probe files: the inputs, targets and losses of one probe."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError

ARRAYS = "inputs", "targets", "token_losses"
MAX_ARRAY_BYTES = 1 << 32


def read_probe_file(path: Path) -> list[np.ndarray]:
    """`inputs`, `targets` and `token_losses`. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if missing := [name for name in ARRAYS if name not in members]:
                raise ValueError(f"it has no array {missing[0]!r}, only {', '.join(list(members)[:10])}")
            if any(members[name].file_size > MAX_ARRAY_BYTES for name in ARRAYS):
                raise ValueError("an array is over the limit of 4 GiB")
            return [
                np.lib.format.read_array(archive.open(members[name]), allow_pickle=False) for name in ARRAYS
            ]
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise GramgapError(f"{path} cannot be read as a probe file: {error}.") from error
