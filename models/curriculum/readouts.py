"""What a state holds: how well a linear map reads each digit and carry from it, tick by tick.

The trials are three-digit sums and differences with one delay, so that a tick means the same in all of them.
A map is fitted on training pairs, its ridge is chosen on development pairs, and it is scored on test pairs.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ...kernels.arithmetic import divide_up
from .network import Frames, Network
from .problems import Calculation, digits_of
from .scoring import score
from .screen import Script
from .stages import THREE_DIGIT, Split, Trial, draw_trial

MOST_FITTED = 2000  # trials; half as many choose the ridge, and half as many are scored
SILENCE = WRITING = 3  # ticks
PHASES = ["reading"] * len("123+456=") + ["silence"] * SILENCE + ["writing"] * WRITING
PLACES = "hundreds", "tens", "units"
QUANTITIES = [f"{what} {place}" for what in ("left", "right", "carry from") for place in PLACES]
_RIDGES = 1e-4, 1e-2, 1.0  # for features scaled so that a trial's squared length is about 1
_VALUES = 10


class Readout(NamedTuple):
    tick: int  # from 0; the state is that after the tick's frame
    phase: str
    quantity: str
    n_trials: int
    n_right: int
    n_right_untrained: int  # from the same network before training
    n_commonest: int  # right by always giving the value that is commonest in the fitted trials


def read_out(network: Network, untrained: Network, fitted: int) -> Iterator[Readout]:
    fitted = min(fitted, MOST_FITTED)
    sizes: dict[Split, int] = {"train": fitted, "dev": divide_up(fitted, 2), "test": divide_up(fitted, 2)}
    trials = [trial for split, size in sizes.items() for trial in _trials(split, size)]
    values = torch.tensor([_values(cast(Calculation, trial.problem)) for trial in trials])
    of_train, _, of_test = values.split(list(sizes.values()))
    commonest = (of_test == of_train.mode(0).values).sum(0).tolist()

    states = zip(_states(network, trials), _states(untrained, trials), strict=True)
    for tick, (phase, both) in enumerate(zip(PHASES, states, strict=True)):
        right = [_count_right(features, values, list(sizes.values())) for features in both]
        for quantity, *counts in zip(QUANTITIES, *right, commonest, strict=True):
            yield Readout(tick, phase, quantity, sizes["test"], *counts)


def _trials(split: Split, count: int) -> list[Trial]:
    rng = Random(f"readout {split}")
    return [draw_trial(rng, THREE_DIGIT, split)._replace(delay=SILENCE) for _ in range(count)]


def _values(problem: Calculation) -> list[int]:
    """In the order of QUANTITIES."""
    by_place = digits_of(problem.left), digits_of(problem.right), problem.column_carries
    return [int(units_first[place]) for units_first in by_place for place in (2, 1, 0)]


@torch.no_grad()
def _states(network: Network, trials: list[Trial]) -> Iterator[Tensor]:
    """(trial, feature) at each tick. It sees what it wrote itself, and never the right answer."""
    script, written = Script.of(trials), score(network, trials).written
    state = network.initial_state(len(trials))
    for tick in range(len(PHASES)):
        _, state = network(Frames(script.film(written, range(tick, tick + 1))[0]), state)
        parts = [part.reshape(len(trials), -1).float() for part in state]
        yield torch.cat([torch.zeros(len(trials), 0), *parts], 1).nan_to_num(0, 0, 0)


def _count_right(features: Tensor, values: Tensor, sizes: list[int]) -> list[int]:
    """For each quantity, by ridge regression on its one-hot value. A state may outnumber the trials, so it
    is solved over pairs of trials."""
    train = features[: sizes[0]]
    spread = train.std(0, correction=0)
    varies = spread > 1e-6
    features = ((features - train.mean(0)) / spread)[:, varies] / max(int(varies.sum()), 1) ** 0.5
    likeness, *likeness_of_others = (features @ features[: sizes[0]].T).double().split(sizes)
    of_train, *of_others = values.split(sizes)
    wanted = F.one_hot(of_train, _VALUES).flatten(1).double()
    mean, right = wanted.mean(0), []
    for ridge in _RIDGES:
        weights = torch.linalg.solve(likeness + ridge * torch.eye(sizes[0]), wanted - mean)
        guesses = [(each @ weights + mean).unflatten(1, (-1, _VALUES)) for each in likeness_of_others]
        pairs = zip(guesses, of_others, strict=True)
        right.append(torch.stack([(guess.argmax(-1) == truth).sum(0) for guess, truth in pairs]))
    on_dev, on_test = torch.stack(right).unbind(1)  # each (ridge, quantity)
    return on_test.take_along_dim(on_dev.argmax(0, keepdim=True), 0)[0].tolist()
