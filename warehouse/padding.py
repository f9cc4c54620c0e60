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
    return evident_padding_among([rows])


def evident_padding_among(blocks: list[np.ndarray]) -> int | None:
    """The same, from the evidence of several blocks of rows, each of its own length."""
    blocks = [rows for rows in blocks if rows.shape[1] > RUN]
    if not blocks:
        return None
    ends = np.concatenate([edge for rows in blocks for edge in (rows[:, :RUN], rows[:, -RUN:])])
    ids, counts = np.unique(ends[(ends == ends[:, :1]).all(axis=1), 0], return_counts=True)
    if not len(ids):
        return None
    id = int(ids[counts.argmax()])
    outer_runs = inner_runs = cells = 0
    for block in blocks:
        rows = block[(block != id).any(axis=1)]  # a row of nothing else says nothing of where runs stand
        outer = padded_cells(rows, id)
        outer_runs += _runs(outer)
        inner_runs += _runs((rows == id) & ~outer)
        cells += int(outer.sum())
    enough = outer_runs >= FEWEST_ROWS or (outer_runs > 0 and cells >= FEWEST_CELLS)
    return id if enough and outer_runs > 4 * inner_runs else None


def _runs(cells: np.ndarray) -> int:
    """How many runs of RUN or more true cells the rows hold."""
    edges = np.flatnonzero(np.diff(cells, axis=1, prepend=False, append=False))
    return int((edges[1::2] - edges[0::2] >= RUN).sum())
