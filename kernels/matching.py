"""The longest runs of some passages that a long text holds, on all cores and a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .automaton import BEST, LONGEST, Automaton, TextBlock, add_found
from .sieve import STRIDE, sift
from .threads import cores, on_all_cores

BORDER = -1  # stands before and after each document, so that a whole one is a run too
COPIED = 2 * STRIDE  # a run this long, found in another train document, is copied text
BLOCK = 1 << 20  # tokens that a thread reads at a time


@dataclass(frozen=True)
class Stretch:
    """The places from `start` to `stop` of a long text, which `read(start, stop)` gives a part of."""

    read: Callable[[int, int], np.ndarray]
    start: int
    stop: int
    starts: np.ndarray  # of its documents, ascending. Up to LONGEST tokens before `start` are read too.
    borders: np.ndarray  # those of them that no run crosses, without repeats


def search(
    automaton: Automaton, stretch: Stretch, by_document: bool, sieve: np.ndarray | None = None
) -> np.ndarray:
    """What the stretch holds, for each end of the automaton's text.

    With that text's `sieve`, it is far faster, but sure only of COPIED runs and whole documents.
    """
    starts = range(stretch.start, stretch.stop, BLOCK)
    waiting = iter(starts)

    def take_blocks(_: int) -> np.ndarray:
        found = automaton.nothing_found()
        for start in waiting:
            automaton.walk(_block(stretch, start, sieve), by_document, found)
        return found

    found, *others = on_all_cores(take_blocks, range(max(min(cores(), len(starts)), 1)))
    for more in others:
        add_found(found, more)
    return automaton.by_end(found)


def _block(stretch: Stretch, start: int, sieve: np.ndarray | None) -> TextBlock:
    start, stop = max(start - LONGEST, int(stretch.starts[0])), min(start + BLOCK, stretch.stop)
    borders = stretch.borders[slice(*np.searchsorted(stretch.borders, [start, stop + 1]))]
    places = around(stretch.starts, start, stop)
    text = np.insert(stretch.read(start, stop).astype(np.int32), borders - start, BORDER)
    spans = np.array([[0, len(text)]])
    if sieve is not None:
        marks = borders - start + np.arange(len(borders))
        wanted = sift(sieve, text, also=marks[:-1][np.diff(borders) < COPIED])
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        spans = np.minimum(edges * STRIDE, len(text)).reshape(-1, 2)
    return TextBlock(text, spans, places - start + np.searchsorted(borders, places, side="right"), places)


def around(places: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Those from `start` through `stop`, and the one before."""
    first, last = np.searchsorted(places, [start, stop + 1])
    return places[max(first - 1, 0) : last]


def repeats(tokens: np.ndarray, firsts: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each ascending place: the longest run that ends there, and also earlier since its `first`."""
    starts = firsts + np.maximum(places - firsts - 1, 0) // BLOCK * BLOCK  # a long document goes by blocks
    leads = np.maximum(starts - LONGEST, firsts)
    automaton, lengths = Automaton(int((places - leads).max(initial=0))), np.empty(len(places), np.int64)
    for low, high in pairwise([*np.flatnonzero(np.diff(starts, prepend=-1)).tolist(), len(places)]):
        first, start, lead = int(firsts[low]), int(starts[low]), int(leads[low])
        longest = automaton.fill(tokens[lead : places[high - 1]])
        if start > first:
            whole = np.array([first])
            before = Stretch(lambda start, stop: tokens[start:stop], first, start, whole, whole)
            longest = np.maximum(longest, search(automaton, before, True)[:, BEST])
        lengths[low:high] = longest[places[low:high] - lead]
    return np.minimum(lengths, LONGEST)
