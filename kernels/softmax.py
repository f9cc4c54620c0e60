"""Passes over the logits: cross-entropy with its gradient in place, and the top candidates.

Logits are float32, or bfloat16 seen as uint16, which numpy and numba have no type for.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .compiled import kernel

FAST = {"reassoc", "contract", "nsz"}  # never "nnan": a run that diverges must show it
STRETCH = 64
MOST_CAP = 20  # beyond it, e^(-2 cap) is below what `_exp` gives
LOG2_E = np.float32(1.4426950408889634)
ROUND = np.float32(1.5 * 2**23)  # adding it leaves a float's nearest integer in the low bits


def _load(value: Any) -> Any: ...
def _store(like: Any, value: Any) -> Any: ...


@overload(_load, strict=False)
def _load_for(value: Any) -> Any:
    if value == types.uint16:
        return lambda value: np.uint32(np.uint32(value) << np.uint32(16)).view(np.float32)
    return lambda value: value


@overload(_store, strict=False)
def _store_for(like: Any, value: Any) -> Any:
    if like.dtype == types.uint16:
        return lambda like, value: np.uint16(
            np.uint32(np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> 16
        )
    return lambda like, value: value


@kernel(fastmath={"contract"})
def _exp(x: np.float32) -> np.float32:
    """e^x for x <= 0, within 3e-7 of itself, in operations that vectorise."""
    power = x * LOG2_E
    power = np.float32(-60) if power < np.float32(-60) else power  # products of it stay clear of denormals
    rounded = np.float32(power + ROUND)
    f = power - (rounded - ROUND)
    series = np.float32(1.3276472e-3) * f + np.float32(9.6755413e-3)
    series = (series * f + np.float32(5.5507133e-2)) * f + np.float32(0.24022120)
    series = (series * f + np.float32(0.69314697)) * f + np.float32(1.0000001)
    return series * np.uint32(np.uint32(rounded.view(np.uint32) + np.uint32(127)) << np.uint32(23)).view(
        np.float32
    )


@kernel(fastmath={"contract"}, inline="always")
def _capped(logit: np.float32, cap: np.float32) -> tuple[np.float32, np.float32]:
    """cap * tanh(logit / cap), and its slope."""
    small = _exp(np.abs(logit) * (np.float32(-2) / cap))
    tanh = (np.float32(1) - small) / (np.float32(1) + small)
    return np.copysign(cap * tanh, logit), np.float32(1) - tanh * tanh


@kernel()
def _largest(row: np.ndarray) -> np.float32:
    """Compared as integers, because a float maximum does not vectorise unless NaN is ruled out."""
    best = np.int32(-(2**31))
    for j in range(len(row)):
        bits = np.float32(_load(row[j])).view(np.int32)
        best = max(best, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return np.int32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel(fastmath=FAST)
def softmax_in_place(logits: np.ndarray, targets: np.ndarray, losses: np.ndarray, totals: np.ndarray) -> None:
    """Fill `losses` and `totals`, and leave in each row of `logits` its loss's gradient times its total."""
    for i in range(len(logits)):
        row = logits[i]
        top, chosen = _largest(row), _load(row[targets[i]])
        total = np.float32(0)
        for j in range(len(row)):
            weight = _exp(_load(row[j]) - top)
            total += weight
            row[j] = _store(row, weight)
        row[targets[i]] = _store(row, _exp(chosen - top) - total)
        losses[i], totals[i] = np.log(total) + (top - chosen), total


@kernel(fastmath=FAST)
def capped_softmax_in_place(
    logits: np.ndarray, targets: np.ndarray, losses: np.ndarray, totals: np.ndarray, cap: np.float32
) -> None:
    """The same for cap * tanh(logits / cap). They are bounded, so no pass need find the largest."""
    for i in range(len(logits)):
        row = logits[i]
        chosen, chosen_slope = _capped(_load(row[targets[i]]), cap)
        total = np.float32(0)
        for j in range(len(row)):
            logit, slope = _capped(_load(row[j]), cap)
            weight = _exp(logit - cap)
            total += weight
            row[j] = _store(row, weight * slope)
        row[targets[i]] = _store(row, (_exp(chosen - cap) - total) * chosen_slope)
        losses[i], totals[i] = np.log(total) + (cap - chosen), total


@kernel()
def largest_ids(logits: np.ndarray, count: int) -> np.ndarray:
    """[rows, count], largest first. Most stretches of a row hold no candidate, and one maximum says so."""
    ids, best = np.zeros((len(logits), count), np.int64), np.empty(count, np.float32)
    for i in range(len(logits)):
        best[:] = -np.inf
        for first in range(0, logits.shape[1], STRETCH):
            stretch = logits[i, first : first + STRETCH]
            if _largest(stretch) <= best[count - 1]:
                continue
            for j in range(len(stretch)):
                value, rank = _load(stretch[j]), count - 1
                if value > best[rank]:
                    while rank and value > best[rank - 1]:
                        best[rank], ids[i, rank] = best[rank - 1], ids[i, rank - 1]
                        rank -= 1
                    best[rank], ids[i, rank] = value, first + j
    return ids
