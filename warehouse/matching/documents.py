"""How much of each of some documents is copied text, whichever of its targets a probe happens to hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.matching import COPIED
from ..corpus import Split
from .passages import Passages

JUDGED_TOKENS = 1 << 14  # a longer document is judged by as many, in short stretches spread evenly over it
POINTS = JUDGED_TOKENS // (2 * COPIED)


@dataclass(frozen=True)
class Documents:
    split: Split
    docs: np.ndarray  # ascending, none empty

    @cached_property
    def _points(self) -> np.ndarray:
        """How many tokens of each are looked at."""
        sizes = self.split.starts[self.docs + 1] - self.split.starts[self.docs]
        return np.where(sizes <= JUDGED_TOKENS, sizes, POINTS)

    @cached_property
    def passages(self) -> Passages:
        points, starts = self._points, self.split.starts
        first, size, count = (
            np.repeat(each, points)
            for each in (starts[self.docs], starts[self.docs + 1] - starts[self.docs], points)
        )
        number = np.arange(points.sum()) - np.repeat(np.cumsum(points) - points, points)
        return Passages.of(self.split, first + (2 * number + 1) * size // (2 * count), lead=COPIED)

    def shares(self, longest: np.ndarray) -> np.ndarray:
        """`longest` is of the passages' text."""
        doc = np.repeat(np.arange(len(self.docs)), self._points)
        return np.bincount(doc, self.passages.copied(longest), len(self.docs)) / self._points
