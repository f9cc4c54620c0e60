"""The bootstrap's random weights, as functions that SQL can call.

Applying them is a matrix product, which numpy does many times faster than DuckDB's lists.
"""

from functools import lru_cache, partial

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from ..warehouse.arrays import as_arrow, as_numpy

REPLICATES = 1000
# The cumulative chances of a Poisson(1) draw, times 2^32.
POISSON = 1580030169, 3160060337, 3950075422, 4213413783, 4279248374, 4292415292, 4294609778, 4294923276


def create_functions(connection: duckdb.DuckDBPyConnection, seed: int, pools: int) -> None:
    arrow = PythonUDFType.ARROW
    means = partial(replicate_means, seed % 2**32, pools)
    sums = "struct(pool bigint, total double, n double)[]"
    connection.create_function("mix32", _mixed, ["bigint"], "uinteger", type=arrow)
    connection.create_function("replicate_means", means, ["tinyint", sums], "double[]", type=arrow)


def mix32(numbers: np.ndarray) -> np.ndarray:
    """Scrambles the low 32 bits. Unlike DuckDB's own hash, it never changes between versions."""
    mixed = numbers.astype(np.uint32)
    for factor in 569420461, 1935289751:
        mixed ^= mixed >> 16
        mixed *= np.uint32(factor)
    return mixed ^ mixed >> 16


@lru_cache(maxsize=4)
def poisson_weights(seed: int, pools: int, is_val: int) -> np.ndarray:
    """uint8 [replicates, pools]. They depend on nothing else, so that bins and runs are paired."""
    salts = mix32(mix32(np.array([seed])) // 2 + REPLICATES * is_val + np.arange(REPLICATES))
    draws = mix32(salts[:, None] ^ np.arange(pools, dtype=np.uint32))
    weights = np.zeros(draws.shape, np.uint8)
    for chance in POISSON:
        weights += draws >= chance
    return weights


def replicate_means(seed: int, pools: int, is_val: pa.ChunkedArray, sums: pa.ChunkedArray) -> pa.Array:
    """Of each row's list of pools, the weighted total over the weighted n in every replicate.

    Totals are whole numbers of ticks, so each product is exact in any order.
    """
    sides = as_numpy(is_val)
    lists = sums.combine_chunks()
    pool, total, n = map(as_numpy, lists.values.flatten())
    row = np.repeat(np.arange(len(lists)), np.diff(as_numpy(lists.offsets)))
    used, column = np.unique(pool, return_inverse=True)
    dense = np.zeros((2, len(lists), len(used)))
    dense[:, row, column] = total, n

    means = np.empty((len(lists), REPLICATES))
    for side in np.unique(sides).tolist():
        weights = poisson_weights(seed, pools, side).take(used, axis=1).astype(float)
        # `@` would start threads of its own, and take 15 times as long while a training has the cores.
        totals, sizes = np.vecdot(dense[:, sides == side, None], weights)
        with np.errstate(invalid="ignore"):  # a replicate that drew nothing has no mean
            means[sides == side] = totals / sizes
    starts = np.arange(len(lists) + 1, dtype=np.int32) * REPLICATES
    return pa.ListArray.from_arrays(as_arrow(starts), as_arrow(means.ravel(), ~np.isnan(means.ravel())))


def _mixed(numbers: pa.ChunkedArray) -> pa.Array:
    return as_arrow(mix32(as_numpy(numbers)))
