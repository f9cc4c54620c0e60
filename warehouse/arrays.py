"""Numbers between numpy and Arrow, with no copy.

pyarrow's own `array` and `to_numpy` import pandas wherever it is installed, which doubles a short command.
"""

import numpy as np
import pyarrow as pa


def as_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Read-only. The column has no nulls, and is not of booleans."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return np.from_dlpack(column)


def as_arrow(values: np.ndarray, is_valid: np.ndarray | None = None) -> pa.Array:
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])
