"""A check that a network carries nothing from tick to tick but the state that it declares.

It watches a film, and then every tick again, last first, from a copy of that tick's state. Whatever it kept
elsewhere, in an attribute, a buffer or a global, is by then of another tick, and changes what it gives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...kernels.errors import require
from ..designs import Part
from ..side_effects import Buffers, HostState
from .checks import CheckResult
from .glyphs import CHARACTERS
from .network import Frames, Network, State, build_network
from .screen import Script
from .stages import held_out_trials

CHECK = "nothing but the state is carried between ticks"
_SHAKE = 0.02  # added to new weights, since one that starts at zero could hide a path

Forward = Callable[[Frames, State], tuple[Tensor, State]]


class _Tick(NamedTuple):
    before: State
    logits: Tensor
    after: State


@torch.no_grad()
def check_design(part: Part, seed: int) -> CheckResult:
    """Before training, on a network of its own. The check must also catch a cheat that is planted in it."""
    network, film = build_network(part, seed).eval(), _film()
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight += _SHAKE * torch.randn(weight.shape, generator=generator)
    require(
        any(weight.requires_grad for weight in network.parameters()),
        f"{type(network).__name__} has no parameters to train.",
    )
    ticks, trials = check_isolated(part, network), len(film[0])

    at_once = network.watch(film, network.initial_state(trials))[0]
    one_by_one = torch.stack([tick.logits for tick in ticks])
    if at_once.shape != one_by_one.shape or not at_once.allclose(one_by_one, rtol=1e-2, atol=1e-3):
        cause = "watch gives other logits for a whole film than for one tick at a time. Does it look ahead?"
        raise part.fault(type(network).watch, cause)

    cheat = _with_an_echo(network)
    is_caught = not _replays(cheat, film, _watched(part, cheat, network.initial_state(trials), film))
    return CheckResult(CHECK, trials, violations=0, planted=1, caught=int(is_caught))


@torch.no_grad()
def check_isolated(part: Part, network: Network) -> list[_Tick]:
    film = _film()
    host, buffers = HostState(network), Buffers(network)
    ticks = _watched(part, network, network.initial_state(len(film[0])), film)
    if not _replays(network, film, ticks):
        name = type(network).__name__
        changed = list(dict.fromkeys(host.changed() + buffers.changed()))
        if changed:
            how = f"It changes {', '.join(changed)}. Return that in the state."
        elif host.has_drawn():
            how = "It draws random numbers. Do that only if self.training."
        else:
            how = "Return in the state whatever it keeps, as in a global or on its class."
        cause = f"{name} carries more than its state: the same frame and state gave two results. {how}"
        raise part.fault(_own_method(part), cause)
    return ticks


def _film() -> Frames:
    return Frames(Script.of(held_out_trials("dev", 2)).film())


def _own_method(part: Part) -> Callable[..., Any]:
    module = part.design.module
    return module.watch if module.forward is Network.forward else module.forward


def _watched(part: Part, forward: Forward, state: State, film: Frames) -> list[_Tick]:
    ticks, trials = [], len(film[0])
    _check_state(part, part.design.module.initial_state, state, trials)
    for tick in range(len(film)):
        before, given = _copy(state), forward(film[tick], state)
        is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Tensor)
        if not is_pair or given[0].shape != (trials, len(CHARACTERS)):
            cause = f"A tick must give (logits, state), with logits of shape (trials, {len(CHARACTERS)})."
            raise part.fault(_own_method(part), cause)
        logits, state = given
        _check_state(part, _own_method(part), state, trials)
        ticks.append(_Tick(before, logits.clone(), _copy(state)))
    return ticks


def _check_state(part: Part, giver: Callable[..., Any], state: object, trials: int) -> None:
    is_tuple = isinstance(state, tuple)
    if not (is_tuple and all(isinstance(each, Tensor) and each.shape[:1] == (trials,) for each in state)):
        raise part.fault(giver, "A state must be a tuple of tensors, each with the trials on its first axis.")


def _replays(forward: Forward, film: Frames, ticks: list[_Tick]) -> bool:
    for number, tick in reversed(list(enumerate(ticks))):
        logits, state = forward(film[number], _copy(tick.before))
        pairs = zip((logits, *state), (tick.logits, *tick.after), strict=False)
        if len(state) != len(tick.after) or not all(_same(*pair) for pair in pairs):
            return False
    return True


def _same(first: Tensor, second: Tensor) -> bool:
    """But for rounding, which a copy's layout in memory can change."""
    return first.shape == second.shape and first.allclose(second, rtol=1e-4, atol=1e-4, equal_nan=True)


def _copy(state: State) -> State:
    return tuple(each.clone() for each in state)


def _with_an_echo(network: Network) -> Forward:
    """The cheat: the ink of the frame before, kept outside the state, is added to the logits."""
    ink = torch.zeros(())

    def forward(frame: Frames, state: State) -> tuple[Tensor, State]:
        nonlocal ink
        logits, state = network(frame, state)
        echo, ink = ink, frame.pixels.flatten(1).mean(1, keepdim=True)
        return logits + echo, state

    return forward
