"""Exact counts in memory: deal the keys into buckets by their leading bits, sort each, and count the runs."""

from itertools import pairwise

import numpy as np

from .compiled import kernel
from .errors import GramgapError
from .keys import Packing, read_only
from .limits import MAX_ORDER
from .lookup import Counts
from .threads import cores, on_all_cores

DENSE_BITS = 18  # keys this short get a bucket each, and need no sort
FEW_BITS, MANY_BITS = 12, 16  # of a bucket's number; more buckets than this outgrow the cache
SMALL = 48  # so few keys are sorted in less time than a call from Python takes
GROUP = 1 << 18  # keys that a thread takes at a time
TALLY, LAST_WORDS, PLACES = range(3)  # what `_deal` leaves in the buckets


def count(
    tokens: np.ndarray, borders: np.ndarray, order: int, vocab_size: int, *, with_target: bool = False
) -> Counts:
    """Count the `order` tokens before each target that has so many since the last border."""
    packing = Packing(order, vocab_size, with_target)
    buckets = _Buckets(tokens, borders, packing)
    if buckets.holding == TALLY:
        seen = np.flatnonzero(buckets.sizes)
        return Counts(packing, seen.astype(np.uint64)[:, None], buckets.sizes[seen])
    return _count_narrow(buckets) if buckets.holding == LAST_WORDS else _count_wide(buckets)


def bytes_per_token(packing: Packing) -> int:
    """The most memory that `count` takes, whatever the skew: for when all keys differ or share a bucket."""
    _, holding, dtype = _plan(packing)
    counted = 8 * packing.words + 8
    return dtype.itemsize + (2 * counted + 24 if holding == PLACES else counted)


def window(borders: np.ndarray, start: int, stop: int, order: int) -> tuple[slice, np.ndarray]:
    """The stretch of tokens, and its own borders, in which just the targets from `start` to `stop` count."""
    start = max(start - order, 0)
    inner = borders[np.searchsorted(borders, start, "right") : np.searchsorted(borders, stop)]
    return slice(start, stop), np.concatenate([[start], inner, [stop]]).astype(np.int64) - start


def backward(
    tokens: np.ndarray, borders: np.ndarray, start: int, stop: int, order: int, mark: int
) -> tuple[np.ndarray, np.ndarray]:
    """Tokens and borders whose keys are the targets from `start` to `stop` with contexts, newest first.

    `mark` fills a context that reaches the start of its document.
    """
    firsts = start + window(borders, start, stop, 0)[1][:-1]
    floors = borders[np.searchsorted(borders[:-1], firsts, "right") - 1]
    before = firsts[:, None] - np.arange(order, 0, -1)
    dtype = np.promote_types(tokens.dtype, np.min_scalar_type(mark))
    leads = np.where(before < floors[:, None], dtype.type(mark), tokens[np.maximum(before, 0)])
    led = np.insert(
        tokens[start:stop].astype(dtype, copy=False), np.repeat(firsts - start, order), leads.ravel()
    )
    led_borders = np.append(firsts - start + order * np.arange(len(firsts)), len(led))
    return led[::-1].copy(), len(led) - led_borders[::-1]


def _plan(packing: Packing, tokens: int = 1 << 40) -> tuple[int, int, np.dtype]:
    """How many leading bits choose a bucket, what it holds for each key, and in which type."""
    first = packing.bits * int(packing.widths[0])
    # Each bucket costs a call, so none should be tiny.
    few = min(FEW_BITS, max((tokens >> 13).bit_length(), 1))
    if packing.words == 1 and first <= DENSE_BITS:
        return first, TALLY, np.dtype(np.uint32)
    if packing.words == 1 and first <= MANY_BITS + 32:  # 32-bit words sort twice as fast
        return max(few, first - 32), LAST_WORDS, np.dtype(np.uint32)
    if packing.words == 1:
        return few, LAST_WORDS, np.dtype(np.uint64)
    if packing.words == 2 and first <= MANY_BITS:
        return first, LAST_WORDS, np.dtype(np.uint64)
    return min(first, MANY_BITS), PLACES, np.dtype(np.uint64)


class _Buckets:
    """Bucket b is `items[starts[b] : starts[b + 1]]`: the keys whose first word, less `shift` bits, is b."""

    def __init__(self, tokens: np.ndarray, borders: np.ndarray, packing: Packing) -> None:
        leading, self.holding, dtype = _plan(packing, len(tokens))
        self.packing, self.tokens = packing, read_only(tokens)
        self.shift = packing.bits * int(packing.widths[0]) - leading
        shares = np.linspace(0, len(tokens), min(cores(), len(tokens) // GROUP + 1) + 1, dtype=np.int64)
        self._windows = [window(borders, *share, packing.order) for share in pairwise(shares.tolist())]

        self.items = np.empty(0, dtype)
        cursors = np.zeros((len(self._windows), 1 << leading), np.int64)
        self._deal(TALLY, cursors)
        self.sizes = cursors.sum(axis=0)
        self.starts = np.append(0, np.cumsum(self.sizes))
        if self.holding != TALLY:
            self.items = np.empty(self.starts[-1], dtype)
            self._deal(self.holding, self.starts[:-1] + np.cumsum(cursors, axis=0) - cursors)

    def _deal(self, what: int, cursors: np.ndarray) -> None:
        packing = self.packing
        shape = (packing.length, int(packing.widths[0]), int(packing.widths[-1]), packing.bits, self.shift)

        def deal(share: int) -> None:
            stretch, borders = self._windows[share]
            tokens = self.tokens[stretch]
            if what == TALLY:
                _check_ids(tokens, packing.vocab_size)
            spare = int(not packing.with_target)
            _deal(tokens, borders, int(stretch.start), spare, shape, what, cursors[share], self.items)

        on_all_cores(deal, range(len(cursors)))

    def groups(self) -> list[tuple[int, int]]:
        """Ranges of buckets that hold about GROUP keys each, or one larger bucket."""
        cuts = np.searchsorted(self.starts, np.arange(0, len(self.items), GROUP))
        return list(pairwise(sorted({0, *cuts.tolist(), len(self.sizes)})))


def _check_ids(tokens: np.ndarray, vocab_size: int) -> None:
    if len(tokens) and (tokens.max() >= vocab_size or (tokens.dtype.kind != "u" and tokens.min() < 0)):
        raise GramgapError(
            f"Token ids from {tokens.min():,} to {tokens.max():,} do not fit a vocabulary of {vocab_size:,}. "
            "Check the vocabulary size; for an ingested corpus, run `gramgap verify`."
        )


@kernel()
def _deal(
    tokens: np.ndarray,
    borders: np.ndarray,
    offset: int,
    spare: int,
    shape: tuple[int, int, int, int, int],
    what: int,
    cursors: np.ndarray,
    items: np.ndarray,
) -> None:
    """Advance each key's cursor, leaving `what` there. No key holds a document's last `spare` tokens."""
    length, first_width, last_width, bits, shift = shape
    by, ones = np.uint64(bits), ~np.uint64(0)
    first_mask = ones >> np.uint64(64 - bits * first_width)
    last_mask = ones >> np.uint64(64 - bits * last_width)
    for doc in range(len(borders) - 1):
        start, keys = borders[doc], borders[doc + 1] - borders[doc] - spare - length + 1
        if keys <= 0:
            continue
        first = last = np.uint64(0)
        for place in range(start, start + first_width - 1):
            first = first << by | np.uint64(tokens[np.uint64(place)])
        for place in range(start + length - last_width, start + length - 1):
            last = last << by | np.uint64(tokens[np.uint64(place)])
        for place in range(start, start + keys):
            first = first << by | np.uint64(tokens[np.uint64(place + first_width - 1)])
            bucket = (first & first_mask) >> np.uint64(shift)
            cursor = np.uint64(cursors[bucket])
            cursors[bucket] = cursor + np.uint64(1)
            if what == LAST_WORDS:
                last = last << by | np.uint64(tokens[np.uint64(place + length - 1)])
                items[cursor] = last & last_mask
            elif what == PLACES:
                items[cursor] = offset + place + length


def _count_narrow(buckets: _Buckets) -> Counts:
    """For keys that a bucket's number and one item spell in full."""
    items, starts, groups = buckets.items, buckets.starts, buckets.groups()

    def sort(group: tuple[int, int]) -> int:
        edges = starts[group[0] : group[1] + 1]
        _sort_small(items, edges)
        crowded = np.flatnonzero(np.diff(edges) > SMALL)
        for start, stop in zip(edges[crowded].tolist(), edges[crowded + 1].tolist(), strict=True):
            if buckets.packing.words == 1 and 1 << buckets.shift <= 2 * (stop - start):
                _sort_by_tally(items[start:stop], buckets.shift)
            else:
                items[start:stop].sort()  # numpy's is vectorised, and releases the GIL
        return _distinct(items, edges)

    rows = np.cumsum([0, *on_all_cores(sort, groups)])
    keys, r = np.empty((rows[-1], buckets.packing.words), np.uint64), np.empty(rows[-1], np.int64)

    def fill(i: int) -> None:
        ours = slice(rows[i], rows[i + 1])
        _runs(items, starts, *groups[i], buckets.shift, keys[ours], r[ours])

    on_all_cores(fill, range(len(groups)))
    return Counts(buckets.packing, keys, r)


@kernel()
def _sort_small(items: np.ndarray, edges: np.ndarray) -> None:
    """An insertion sort of each small bucket."""
    for bucket in range(len(edges) - 1):
        start, stop = edges[bucket], edges[bucket + 1]
        if stop - start <= SMALL:
            for i in range(start + 1, stop):
                item, place = items[i], i
                while place > start and items[place - 1] > item:
                    items[place] = items[place - 1]
                    place -= 1
                items[place] = item


@kernel()
def _sort_by_tally(items: np.ndarray, bits: int) -> None:
    """For items that differ only in their last few bits."""
    mask = np.uint64((1 << bits) - 1)
    tally, shared, start = np.zeros(1 << bits, np.int64), np.uint64(items[0]) & ~mask, 0
    for item in items:
        tally[np.uint64(item) & mask] += 1
    for value in range(len(tally)):
        if tally[value]:
            items[start : start + tally[value]] = shared | np.uint64(value)
            start += tally[value]


@kernel()
def _distinct(items: np.ndarray, edges: np.ndarray) -> int:
    total = 0
    for bucket in range(len(edges) - 1):
        total += edges[bucket] < edges[bucket + 1]
        for i in range(edges[bucket] + 1, edges[bucket + 1]):
            total += items[np.uint64(i)] != items[np.uint64(i - 1)]
    return total


@kernel()
def _runs(
    items: np.ndarray, starts: np.ndarray, low: int, high: int, shift: int, keys: np.ndarray, r: np.ndarray
) -> None:
    """Write each run of equal items as a key and its length."""
    row = 0
    for bucket in range(low, high):
        start, stop, first_row = starts[bucket], starts[bucket + 1], row
        if start == stop:
            continue
        for i in range(start + 1, stop):  # r holds where each run ends, found without a branch
            r[np.uint64(row)] = i
            row += items[np.uint64(i)] != items[np.uint64(i - 1)]
        r[row] = stop
        row += 1
        for i in range(first_row, row):
            end = r[np.uint64(i)]
            keys[np.uint64(i), 0] = 0
            keys[np.uint64(i), keys.shape[1] - 1] = items[np.uint64(start)]
            keys[np.uint64(i), 0] |= np.uint64(bucket) << np.uint64(shift)
            r[np.uint64(i)], start = end - start, end


def _count_wide(buckets: _Buckets) -> Counts:
    """For longer keys: a stable sort of their places on a few tokens at a time, the last ones first."""
    packing, tokens = buckets.packing, buckets.tokens

    def count_group(group: tuple[int, int]) -> Counts:
        places = buckets.items[buckets.starts[group[0]] : buckets.starts[group[1]]].view(np.int64)
        rank_bits = len(places).bit_length()
        step = min((64 - rank_bits) // packing.bits, MAX_ORDER)
        for done in range(0, packing.length, step):
            digits = Packing(min(step, packing.length - done), packing.vocab_size)
            ranked = digits.pack(tokens, places - done)[0][:, 0]
            ranked <<= rank_bits
            ranked |= np.arange(len(places), dtype=np.uint64)
            ranked.sort()
            ranked &= (1 << rank_bits) - 1
            places = places[ranked.view(np.int64)]
        keys, _ = packing.pack(tokens, places)
        new = np.arange(len(keys)) == 0
        for word in keys.T:
            new[1:] |= word[1:] != word[:-1]
        firsts = np.flatnonzero(new)
        return Counts(packing, keys.take(firsts, axis=0), np.diff(firsts, append=len(keys)))

    return Counts.joined(packing, on_all_cores(count_group, buckets.groups()))
