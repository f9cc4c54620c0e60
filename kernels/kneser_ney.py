"""Interpolated modified Kneser-Ney at some targets, from one pass over exact counts of the highest order.

A *gram* is a target and then its context, newest token first. Sorted so, all grams that share a shorter one
are neighbours, so the counts of every lower order come by in the same pass. Only the targets' own are kept.
"""

from collections.abc import Iterable

import numpy as np

from .compiled import Int, kernel
from .lookup import Counts

ORDER = 5
NONE = -1  # in a gram: from here on, the context is unknown or lies before the document's start
FALLBACK = 0.5, 1.0, 1.5  # the discounts where too little text gives none between 0 and the count
BYTES_PER_TARGET = 800

PARENT, TOKEN, NODE = range(3)  # of a branch of the tree that holds the targets' contexts and grams
COUNT, CONTEXT = 0, 2  # of a gram that is still being counted, beside its oldest TOKEN


def losses(grams: np.ndarray, left_out: np.ndarray, counted: Iterable[Counts], vocab_size: int) -> np.ndarray:
    """In nats, for `grams` of int32 [targets, ORDER]. The id `vocab_size` stands for a document's start.

    Where `left_out`, the target is one of those `counted`, and is scored as if it had not been.
    """
    tree = np.full((3 * grams.size + 8, 3), NONE, np.int32)
    contexts, targets = np.full_like(grams, NONE), np.full_like(grams, NONE)
    # By node: a gram's count; or a context's total, and how many tokens follow it once, twice and more often.
    sums = np.zeros((_plant(grams, tree, contexts, targets) + 1, 4), np.int64)  # the last, for NONE, stays 0
    spectra, unfinished = np.zeros((ORDER, 6), np.int64), np.full((ORDER, 3), NONE, np.int64)
    for part in counted:
        _tally(part.packing.to_columns(part.keys), part.r.copy(), vocab_size, tree, sums, spectra, unfinished)
    past_all = np.full((ORDER, 1), vocab_size, np.int32)
    _tally(past_all, np.zeros(1, np.int64), vocab_size, tree, sums, spectra, unfinished)

    counts = sums[targets, 0]
    # A shorter gram counts the longer ones that it ends, so it loses one only if all those are gone.
    is_rare = np.column_stack([counts[:, 1:] <= 1, left_out])
    loses_one = np.logical_and.accumulate(is_rare[:, ::-1], axis=1)[:, ::-1] & (counts > 0)

    chance = np.full(len(grams), 1 / vocab_size)
    for level in range(ORDER):
        count, (total, *kinds) = counts[:, level], sums[contexts[:, level]].T
        kept, total = count - loses_one[:, level], total - loses_one[:, level]
        discounts = discounts_of(spectra[level])
        own, own_before = discounts[np.minimum(kept, 3)], discounts[np.minimum(count, 3)]
        freed = sum(discount * each for discount, each in zip(discounts[1:], kinds, strict=True))
        mixed = (kept - own + (freed - own_before + own) * chance) / np.maximum(total, 1)
        chance = np.where(total > 0, mixed, chance)
    return -np.log(chance)


def discounts_of(spectrum: np.ndarray) -> np.ndarray:
    """Chen and Goodman's, for counts of 0, 1, 2 and more. `spectrum[c]` grams have the count c."""
    counts, n = np.arange(1, 4), spectrum.astype(np.float64)
    with np.errstate(divide="ignore", invalid="ignore"):
        discounts = counts - (counts + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:5] / n[1:4]
    return np.append(0, discounts if ((discounts > 0) & (discounts <= counts)).all() else FALLBACK)


@kernel()
def _branch(tree: np.ndarray, parent: Int, token: Int) -> np.uint64:
    """Where it is, or would go. A context branches by an older token, and by ~token to a gram."""
    slots, half = np.uint64(len(tree)), np.uint64(32)
    mixed = (np.uint64(parent) << half ^ np.uint64(token)) * np.uint64(0x9E3779B97F4A7C15)
    slot = (mixed >> half) * slots >> half
    while tree[slot, NODE] != NONE and (tree[slot, PARENT] != parent or tree[slot, TOKEN] != token):
        slot = (slot + np.uint64(1)) * np.uint64(slot + np.uint64(1) < slots)
    return slot


@kernel()
def _plant(grams: np.ndarray, tree: np.ndarray, contexts: np.ndarray, targets: np.ndarray) -> int:
    """Fills in the nodes of each target's contexts and grams, shortest first. Says how many there are."""
    nodes = 1  # 0 is the empty context
    for row in range(len(grams)):
        context = np.int64(0)
        for level in range(ORDER):
            if grams[row, level] == NONE:
                break
            for is_gram in range(level == 0, 2):
                token = np.int64(~grams[row, 0] if is_gram else grams[row, level])
                slot = _branch(tree, context, token)
                if tree[slot, NODE] == NONE:
                    tree[slot, PARENT], tree[slot, TOKEN], tree[slot, NODE] = context, token, nodes
                    nodes += 1
                if is_gram:
                    contexts[row, level], targets[row, level] = context, tree[slot, NODE]
                else:
                    context = np.int64(tree[slot, NODE])
    return nodes


@kernel()
def _tally(
    columns: np.ndarray,
    r: np.ndarray,
    start: int,
    tree: np.ndarray,
    sums: np.ndarray,
    spectra: np.ndarray,
    unfinished: np.ndarray,
) -> None:
    """A gram that is longest, or reaches its document's start, counts its occurrences. Any other counts the
    distinct tokens that stand before it."""
    for row in range(len(r)):
        shared = 0
        while columns[shared, row] == unfinished[shared, TOKEN]:
            shared += 1
        for level in range(shared, ORDER):
            count, context = unfinished[level, COUNT], unfinished[level, CONTEXT]
            spectra[level, min(max(count, 0), 5)] += 1
            if count > 0 and context != NONE:
                sums[context, 0] += count
                sums[context, min(count, 3)] += 1
                gram = tree[_branch(tree, context, ~unfinished[0, TOKEN]), NODE]
                if gram != NONE:
                    sums[gram, 0] = count
        if shared:
            unfinished[shared - 1, COUNT] += 1
        for level in range(shared, ORDER):
            token, context = np.int64(columns[level, row]), unfinished[level - 1, CONTEXT] if level else 0
            if level and context != NONE:
                context = np.int64(tree[_branch(tree, context, token), NODE])
            count = r[row] if level == ORDER - 1 or token == start else 1
            if level and columns[level - 1, row] == start:
                count = 0
            unfinished[level, COUNT] = count
            unfinished[level, TOKEN] = token
            unfinished[level, CONTEXT] = context
