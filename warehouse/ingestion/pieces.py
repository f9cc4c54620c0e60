"""When documents are too few for a split and an interval, and the size of the pieces that we then cut."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

ENOUGH_UNITS = 24  # an interval needs 20 effective ones, and a probe weighs them a little differently
FEW_FILES, LONG_FILE = 20, 1 << 16
LONG_DOCUMENT = 1024  # tokens
SMALLEST_PIECE, LARGEST_PIECE, PIECES = 256, 4096, 1000

# What ends a document: only a file's end; or a row, an index, a separator or --split-on.
Borders = Literal["files", "marked"]


@dataclass(frozen=True)
class Layout[D]:
    """Documents or pieces, with the effective number of units on their poorer side."""

    documents: D
    lengths: np.ndarray
    in_val: np.ndarray
    units: float


type Cut[D] = Callable[[np.ndarray], Layout[D]]  # takes the tokens in a piece of each document


def effective_units(lengths: np.ndarray) -> float:
    """As the bootstrap counts them: a few long documents outweigh many short ones."""
    return float(lengths.sum()) ** 2 / max(np.square(lengths, dtype=float).sum(), 1)


def is_one_stream(lengths: np.ndarray, borders: Borders) -> bool:
    """Whether the files are plainly no documents, so that they are cut whatever the split."""
    return borders == "files" and (
        len(lengths) == 1 or (len(lengths) < FEW_FILES and bool(np.any(lengths > LONG_FILE)))
    )


def in_pieces[D](spans: np.ndarray, cut: Cut[D]) -> Layout[D]:
    """Each document's pieces are sized for a text of its span, or half as long if that gives an interval."""
    sizes = (spans // PIECES).clip(SMALLEST_PIECE, LARGEST_PIECE)
    pieces = cut(sizes)
    if pieces.units < ENOUGH_UNITS and (halves := cut(sizes // 2)).units >= ENOUGH_UNITS:
        return halves
    return pieces


def with_enough_units[D](whole: Layout[D], cut: Cut[D], borders: Borders) -> Layout[D]:
    """The documents, or their pieces where those give an interval or a val side that they do not."""
    if _serve_as_they_are(whole, borders):
        return whole
    pieces = in_pieces(np.full_like(whole.lengths, whole.lengths.sum()), cut)
    return pieces if pieces.units >= ENOUGH_UNITS or not whole.units else whole


def _serve_as_they_are[D](whole: Layout[D], borders: Borders) -> bool:
    lengths = whole.lengths
    are_short = 2 * lengths[lengths >= LONG_DOCUMENT].sum() <= lengths.sum()
    # Rows are documents by the user's word, and cutting them would put parts of one on both sides.
    return whole.units >= ENOUGH_UNITS or are_short or (borders != "files" and len(lengths) >= FEW_FILES)
