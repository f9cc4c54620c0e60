"""A suffix automaton of a short text, and what a long one shares with it, found in one pass with no index.

A state stands for the runs of the short text that end at the same places: a longest one and its suffixes,
down to those that its `link` stands for. An *end* is the number of tokens up to a run's last.
"""

from typing import NamedTuple

import numpy as np

from .compiled import Int, kernel

LONGEST = 256  # no longer run is told from one of this length
NONE = -1

SOURCE, TOKEN, TARGET, SIBLING = range(4)  # of an edge; SIBLING chains the edges of one state
LINK, LENGTH, FIRST_EDGE, TOKEN_BITS = range(4)  # of a state; a clear bit rules out an edge without a search
# Once it is built, that column holds a runner-up that some thread has found. A lost update only costs time.
TO_BEAT = FIRST_EDGE
BEST, OWNER, RUNNER_UP = range(3)  # found: the longest run, whose it is, and the longest of any other owner


class TextBlock(NamedTuple):
    text: np.ndarray  # int32
    spans: np.ndarray  # [spans, 2]: the parts of it to search
    firsts: np.ndarray  # where its documents start in it
    places: np.ndarray  # and in the whole


class Automaton:
    """Room for a text of so many tokens, which can be filled again and again, and searched once each time."""

    def __init__(self, tokens: int) -> None:
        self._all_edges = np.empty((_slots(tokens), 4), np.int32)
        self._all_states = np.empty((2 * tokens + 1, 4), np.int32)

    def fill(self, text: np.ndarray) -> np.ndarray:
        """For each end of `text`, the longest run that has also ended earlier in it."""
        self._edges, self._ends = self._all_edges[: _slots(len(text))], np.empty(len(text) + 1, np.int32)
        repeated = np.empty(len(text) + 1, np.int32)
        size = _build(text.astype(np.int32), self._edges, self._all_states, self._ends, repeated)
        self._states = self._all_states[:size]
        self._states[:, TO_BEAT] = 0
        return repeated

    def nothing_found(self) -> np.ndarray:
        return np.zeros((len(self._states), 3), np.int64)

    def walk(self, block: TextBlock, by_document: bool, found: np.ndarray) -> None:
        """Add a block of the long text to what was `found`, by state.

        A run's owner is the place of its document or, unless `by_document`, its own.
        """
        _walk(self._edges, self._states, *block, by_document, found)

    def by_end(self, found: np.ndarray) -> np.ndarray:
        """[ends, 3], from what was `found` by state, which it uses up."""
        _share(self._states, np.argsort(self._states[:, LENGTH], kind="stable"), found)
        return found[self._ends]


def _slots(tokens: int) -> int:
    return 4 * tokens + 8  # there are under 3 edges a token, and about 2 in real text


@kernel()
def _slot(edges: np.ndarray, state: Int, token: Int) -> np.uint64:
    """Where that edge is, or would go."""
    slots, half = np.uint64(len(edges)), np.uint64(32)
    mixed = (np.uint64(state) << half ^ np.uint64(token)) * np.uint64(0x9E3779B97F4A7C15)
    slot = (mixed >> half) * slots >> half
    while edges[slot, SOURCE] != NONE and (edges[slot, SOURCE] != state or edges[slot, TOKEN] != token):
        slot = (slot + np.uint64(1)) * np.uint64(slot + np.uint64(1) < slots)
    return slot


@kernel()
def _connect(edges: np.ndarray, states: np.ndarray, state: Int, token: Int, target: Int) -> Int:
    """Add the edge, unless the state has one for this token. Returns that one's slot, or else NONE."""
    slot = np.int64(_slot(edges, state, token))
    if edges[slot, SOURCE] != NONE:
        return slot
    edges[slot, SOURCE], edges[slot, TOKEN], edges[slot, TARGET] = state, token, target
    edges[slot, SIBLING], states[state, FIRST_EDGE] = states[state, FIRST_EDGE], slot
    states[state, TOKEN_BITS] |= 1 << (token & 31)
    return NONE


@kernel()
def _build(
    text: np.ndarray, edges: np.ndarray, states: np.ndarray, ends: np.ndarray, repeated: np.ndarray
) -> Int:
    """Fills in the state of each end, and the longest run that has ended before. Says how many states."""
    for slot in range(len(edges)):
        edges[slot, SOURCE] = NONE
    for state in range(2 * len(text) + 1):
        states[state, LINK] = states[state, LENGTH] = states[state, TOKEN_BITS] = 0
        states[state, FIRST_EDGE] = NONE
    ends[0] = repeated[0] = 0
    size = np.int64(1)
    for i in range(len(text)):
        token, state, new = np.int64(text[i]), np.int64(ends[i]), size
        states[new, LENGTH], size = i + 1, size + 1
        slot = _connect(edges, states, state, token, new)
        while slot == NONE and state != 0:
            state = np.int64(states[state, LINK])
            slot = _connect(edges, states, state, token, new)
        if slot != NONE:
            states[new, LINK] = old = edges[slot, TARGET]
            if states[old, LENGTH] > states[state, LENGTH] + 1:  # only its shorter runs end here too
                split, edge, size = size, states[old, FIRST_EDGE], size + 1
                states[split, LINK], states[split, LENGTH] = states[old, LINK], states[state, LENGTH] + 1
                states[old, LINK] = states[new, LINK] = split
                while edge != NONE:
                    _connect(
                        edges, states, split, np.int64(edges[edge, TOKEN]), np.int64(edges[edge, TARGET])
                    )
                    edge = edges[edge, SIBLING]
                while edges[slot, TARGET] == old:
                    edges[slot, TARGET], state = split, np.int64(states[state, LINK])
                    slot = _connect(edges, states, state, token, new)  # a suffix has the edge already
        ends[i + 1], repeated[i + 1] = new, states[states[new, LINK], LENGTH]
    return size


@kernel()
def _add(found: np.ndarray, row: Int, best: Int, owner: Int, runner_up: Int) -> None:
    if owner != found[row, OWNER]:
        runner_up = max(runner_up, min(best, found[row, BEST]))
    found[row, RUNNER_UP] = max(found[row, RUNNER_UP], runner_up)
    if best > found[row, BEST]:
        found[row, BEST], found[row, OWNER] = best, owner


@kernel()
def add_found(found: np.ndarray, more: np.ndarray) -> None:
    for row in range(len(found)):
        _add(found, row, more[row, BEST], more[row, OWNER], more[row, RUNNER_UP])


@kernel()
def _walk(
    edges: np.ndarray,
    states: np.ndarray,
    text: np.ndarray,
    spans: np.ndarray,
    firsts: np.ndarray,
    places: np.ndarray,
    by_document: bool,
    found: np.ndarray,
) -> None:
    doc = 0
    for span in range(len(spans)):
        state, length = np.uint64(0), 0
        for end in range(spans[span, 0] + 1, spans[span, 1] + 1):
            token = np.int64(text[np.uint64(end - 1)])
            while True:
                if states[state, TOKEN_BITS] >> (token & 31) & 1:
                    slot = _slot(edges, np.int64(state), token)
                    if edges[slot, SOURCE] != NONE:
                        state, length = np.uint64(edges[slot, TARGET]), length + 1
                        break
                if not state:
                    break
                state = np.uint64(states[state, LINK])
                length = states[state, LENGTH]
            if length > states[state, TO_BEAT]:
                while doc + 1 < len(firsts) and firsts[doc + 1] <= end:
                    doc += 1
                owner = places[doc] if by_document else places[doc] + end - firsts[doc]
                _add(found, np.int64(state), length, owner, np.int64(0))
                states[state, TO_BEAT] = max(states[state, TO_BEAT], found[state, RUNNER_UP])


@kernel()
def _share(states: np.ndarray, shortest_first: np.ndarray, found: np.ndarray) -> None:
    """A run's suffixes were found wherever it was. And where none of a state's runs was, its link's count."""
    for i in range(len(states) - 1, 0, -1):
        state = shortest_first[i]
        link = np.int64(states[state, LINK])
        best = min(found[state, BEST], states[link, LENGTH])
        _add(found, link, best, found[state, OWNER], min(found[state, RUNNER_UP], best))
    for state in shortest_first:
        link = states[state, LINK]
        _add(found, state, found[link, BEST], found[link, OWNER], found[link, RUNNER_UP])
