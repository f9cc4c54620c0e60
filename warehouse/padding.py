"""The one rule for padding, in files and in rows from a training loop.

Padding is what a mask or an ignored target marks, or a run of a named id at either end of a row. It is never
a target and never part of a context. Padding that nothing marks or names is found here, and refused.
"""

import numpy as np

RUN = 4  # equal tokens in a row that are evidence of padding
FEWEST_ROWS, FEWEST_CELLS = 3, 32  # either is enough


def padded_cells(rows: np.ndarray, id: int) -> np.ndarray:
    """[rows, length]: the runs of `id` with which rows begin or end."""
    same = rows == id
    return np.logical_and.accumulate(same, axis=1) | np.logical_and.accumulate(same[:, ::-1], axis=1)[:, ::-1]


def evident_padding(rows: np.ndarray) -> int | None:
    """The id that fills out these rows of one length, if one does.

    Text has runs of one token too, but anywhere in a row. Runs of padding stand only at the ends.
    """
    if rows.shape[1] <= RUN:
        return None
    ends = np.concatenate([rows[:, :RUN], rows[:, -RUN:]])
    ids, counts = np.unique(ends[(ends == ends[:, :1]).all(axis=1), 0], return_counts=True)
    if not len(ids):
        return None
    id = int(ids[counts.argmax()])
    rows = rows[(rows != id).any(axis=1)]  # a row of nothing else says nothing of where runs stand
    outer = padded_cells(rows, id)
    outer_runs, inner_runs = _runs(outer), _runs((rows == id) & ~outer)
    enough = outer_runs >= FEWEST_ROWS or (outer_runs > 0 and outer.sum() >= FEWEST_CELLS)
    return id if enough and outer_runs > 4 * inner_runs else None


def _runs(cells: np.ndarray) -> int:
    """How many runs of RUN or more true cells the rows hold."""
    edges = np.flatnonzero(np.diff(cells, axis=1, prepend=False, append=False))
    return int((edges[1::2] - edges[0::2] >= RUN).sum())
