"""Test that a model is causal: change the tokens from some cut on, and no output before it may move.

Honest outputs do move a little. A mixture of experts, say, rounds a token otherwise when its expert has
more tokens to serve. So each call holds the row twice, and only the first copy is changed. The second is
a witness: it suffers the same rounding, and has nothing new to see.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...kernels.errors import GramgapError

BUDGET = 1 << 19  # tokens: enough to cut a row of 512 at every position
SHORT = 32  # so many first positions are all tried, whatever the budget
REPEATS, CONVINCING = 8, 3  # a suspect cut is tried again with other tokens, and must fail this often

# Shares of a typical output's size.
NEGLIGIBLE = 1e-4
MOST_ROUNDING, MOST_HALF_ROUNDING = 0.01, 0.5


def require_causal(
    model: Callable[[Tensor], Tensor],
    ids: Tensor,
    what: str = "The model",
    budget: int = BUDGET,
    half: bool = False,
) -> None:
    if leak := first_leak(model, ids, budget, half):
        raise GramgapError(
            f"{what} is not causal: its output before position {leak.cut} changes with the tokens from there "
            "on, so it can see its targets. A position may depend only on itself and on those before it."
        )


class Leak(NamedTuple):
    cut: int  # the tokens from here on were changed
    first: int  # of the positions that moved
    last: int


def first_leak(model: Callable[[Tensor], Tensor], ids: Tensor, budget: int, half: bool) -> Leak | None:
    """Where a `model`, from [2, T] ids to [2, T, ...], has an output that depends on a later id.

    `ids` is [T], and best real text. Every position is tried if that takes at most `budget` tokens;
    otherwise the first ones, the powers of two and a sample. `half` says that it computes in 16 bits.
    """
    rng, length = np.random.default_rng(0), len(ids)
    if length < 2:
        return None
    drawn = rng.permutation(np.arange(1, length))[: max(2, budget // (2 * length))].tolist()
    cuts = {*drawn, length - 1, *(1 << power for power in range(5, length.bit_length()))} - {length}
    trials = [(ids, sorted(cuts))]
    if len(cuts) < length - 1:
        trials.insert(0, (ids[:SHORT], list(range(1, min(SHORT, length)))))
    return next(filter(None, (_Trial(model, row, rng, half).first_leak(cuts) for row, cuts in trials)), None)


class _Moves(NamedTuple):
    """How far the outputs before a cut moved, as shares of a typical output."""

    changed: Tensor  # at each position of the changed row
    witness: float  # the most, in the witness
    shared: float  # at the witness's median position


class _Trial:
    def __init__(
        self, model: Callable[[Tensor], Tensor], ids: Tensor, rng: np.random.Generator, half: bool
    ) -> None:
        self.model, self.ids, self.rng = model, ids, rng
        self.pool = ids.unique() if len(ids.unique()) > 1 else torch.arange(2).to(ids)
        self.before = self._outputs(ids)
        sample = self.before[0, :: 1 + len(ids) // SHORT].float()
        sizes = sample[sample.isfinite() & (sample != 0)].abs()
        self.typical = float(sizes.median()) if len(sizes) else 1.0
        half = half or any(sizes.equal(sizes.to(kind).float()) for kind in (torch.bfloat16, torch.float16))
        self.most_rounding = MOST_HALF_ROUNDING if half else MOST_ROUNDING

    def first_leak(self, cuts: list[int]) -> Leak | None:
        tried = {cut: self._moves(cut) for cut in cuts}
        noise = float(np.median([moves.witness for moves in tried.values() if moves.witness] or [0]))

        def moved(moves: _Moves) -> list[int]:
            if moves.shared > self.most_rounding:  # a statistic of the whole batch reaches the witness too
                return list(range(len(moves.changed)))
            return (moves.changed > NEGLIGIBLE + 2 * (noise + moves.witness)).nonzero()[:, 0].tolist()

        for cut, moves in tried.items():
            if moved(moves) and sum(bool(moved(self._moves(cut))) for _ in range(REPEATS)) >= CONVINCING:
                # The last cut that leaks shows how far ahead the model sees.
                cut = max(each for each in tried if moved(tried[each]))
                return Leak(cut, moved(tried[cut])[0], moved(tried[cut])[-1])
        return None

    def _moves(self, cut: int) -> _Moves:
        later = self.ids[cut:]
        shifts = torch.from_numpy(self.rng.integers(1, len(self.pool), len(later))).to(later.device)
        others = self.pool[(torch.searchsorted(self.pool, later) + shifts) % len(self.pool)]
        after = self._outputs(torch.cat([self.ids[:cut], others]))
        changed, witness = (
            (new[:cut] - old[:cut]).abs_().nan_to_num_(0).amax(1).float() / self.typical  # [cut]
            for new, old in zip(after, self.before, strict=True)
        )
        return _Moves(changed, float(witness.max()), float(witness.median()))

    def _outputs(self, row: Tensor) -> Tensor:
        """[2, T, values]. Every call draws the same random numbers, and leaves the generators alone."""
        devices = [] if row.device.type == "cpu" else [row.device]
        with torch.no_grad(), torch.random.fork_rng(devices, device_type=row.device.type):
            return self.model(torch.stack([row, self.ids])).reshape(2, len(row), -1)
