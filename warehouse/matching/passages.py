"""The text around some targets, laid end to end, and what its longest runs in train say of each target."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.automaton import LONGEST
from ...kernels.matching import BORDER, COPIED
from ..corpus import Split


@dataclass(frozen=True)
class Passages:
    """For each target, by ascending place: the `floor` and `ceiling` that no run around it crosses.

    A target at its ceiling is the separator that ends its document.
    """

    tokens: np.ndarray
    places: np.ndarray
    floors: np.ndarray
    ceilings: np.ndarray
    lead: int = LONGEST  # tokens before each target; COPIED are enough for `copied`

    @classmethod
    def of(cls, split: Split, places: np.ndarray, lead: int = LONGEST) -> "Passages":
        after = np.searchsorted(split.borders, places, side="right")
        return cls(split.tokens, places, split.borders[after - 1], split.borders[after], lead)

    @cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first place and the size of each passage, and the passage of each target."""
        lows = np.maximum(self.floors, self.places - self.lead)
        highs = np.minimum(self.ceilings, self.places + COPIED)
        opens = np.diff(self.floors, prepend=-1) != 0
        opens[1:] |= lows[1:] > highs[:-1]
        return lows[opens], highs[np.roll(opens, -1)] - lows[opens], np.cumsum(opens) - 1

    @cached_property
    def _offsets(self) -> np.ndarray:
        """Where each passage starts in the text, and where one more would."""
        return np.cumsum(np.append(1, self._spans[1] + 1))

    @cached_property
    def text(self) -> np.ndarray:
        text = np.full(self._offsets[-1], BORDER, np.int32)
        firsts, sizes, _ = self._spans
        for offset, first, size in zip(self._offsets.tolist(), firsts.tolist(), sizes.tolist(), strict=False):
            text[offset : offset + size] = self.tokens[first : first + size]
        return text

    @cached_property
    def _ends(self) -> np.ndarray:
        """How many tokens of the text stand before each target."""
        firsts, _, passage = self._spans
        return self._offsets[passage] + self.places - firsts[passage]

    def match(self, longest: np.ndarray) -> np.ndarray:
        """`longest` is of the runs that end at each end of the text, and may cross its borders."""
        return np.minimum(longest[self._ends], np.minimum(self.places - self.floors, LONGEST))

    def copied(self, longest: np.ndarray) -> np.ndarray:
        """Whether each target lies in a copied run, or in an exact copy of a shorter document."""
        sizes, room = self.ceilings - self.floors, self.ceilings - self.places
        copied_ends = np.flatnonzero(longest >= COPIED)
        first = self._ends + np.maximum(np.minimum(room, 1), COPIED - (self.places - self.floors))
        last = self._ends + np.minimum(room, COPIED)
        in_run = np.searchsorted(copied_ends, last, side="right") > np.searchsorted(copied_ends, first)
        return in_run | ((sizes < COPIED) & (longest[last + 1] >= sizes + 2))  # with both of its borders
