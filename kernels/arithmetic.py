"""Small sums that several folders share. Reading them loads no numba."""

import numpy as np


def divide_up(total: int, size: int) -> int:
    """How many parts of this size it takes to hold the total."""
    return (total + size - 1) // size


def since_border(borders: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How far each place lies past the last border at or before it. The last border is the text's end."""
    return places - borders[np.searchsorted(borders[:-1], places, side="right") - 1]
