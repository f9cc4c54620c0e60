"""A network that is told nothing of the task: attention over its own past, on clocks that it learns.

At every tick the same layers read the glimpse and their past. A gate decides how much of the tick is
remembered, and a tick that it shuts out costs nothing. Each head has a clock, which the tick advances by a
learned amount, and attends by how far that clock has moved since. So a head can learn to count whichever
ticks matter to it, and to ignore the rest.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.errors import require
from ..curriculum.gate import GAIN, indecision
from ..curriculum.glyphs import CHARACTERS
from ..curriculum.network import Frames, Network, Response, State
from ..curriculum.retina import GLIMPSE, Retina
from ..sections import Section, within

_OVERSHOOT = 0.01  # of the gate, past 0 and 1, so that it can shut wholly and long silences add up to nothing
_FASTEST, _SLOWEST = 1.5, 0.1  # radians that a clock's hands turn for each unit of it
_FORGETTING_BIAS = -2.0  # at first a remembered tick fades the past by an eighth
_UNSEEN = -1e9


@dataclass(frozen=True)
class General(Section):
    layers: int = within(1, 32, 3)
    """Layers, each of attention and an MLP."""
    width: int = within(4, 2048, 64)
    """It must be a multiple of twice the heads."""
    heads: int = within(1, 64, 4)
    """Attention heads, each with its own clock."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.width % (2 * self.heads) == 0, "network.width must be a multiple of twice network.heads."
        )


class _Past(NamedTuple):
    """One layer's, with an entry for each tick that was let in. Trials are filled out with unseen entries."""

    keys: Tensor  # (trial, head, entry, size), turned by the clock
    values: Tensor
    stamps: Tensor  # (trial, head, entry): how much had been forgotten when it was written
    clocks: Tensor  # (trial, head, 2): the time, and how much has been forgotten


class _OpenTicks:
    """The ticks whose gate is not shut: as rows, to compute on, and as each trial's entries, to attend to."""

    def __init__(self, gates: Tensor) -> None:
        """gates: (trial, tick)."""
        is_open = gates > 0
        self.trial, self.tick = is_open.nonzero().unbind(1)
        self.shape = len(gates), int(is_open.sum(1).max())
        self._places = self.trial * self.shape[1] + is_open.cumsum(1)[self.trial, self.tick] - 1

    def as_entries(self, rows: Tensor) -> Tensor:
        """(row, ...) -> (trial, entry, ...), with zeros after a trial's last."""
        entries = rows.new_zeros(math.prod(self.shape), *rows.shape[1:])
        return entries.index_copy_(0, self._places, rows).unflatten(0, self.shape)

    def as_rows(self, entries: Tensor) -> Tensor:
        return entries.flatten(0, 1).index_select(0, self._places)


class GeneralNetwork(Network):
    skips_empty_frames = True
    weight_decay = 0.3  # chosen on the development trials

    def __init__(self, settings: General) -> None:
        super().__init__()
        self.retina, self.gate = Retina(GLIMPSE), _Wakefulness()
        self.entrance = nn.Linear(GLIMPSE, settings.width)
        self.attentions = nn.ModuleList(_Attention(settings) for _ in range(settings.layers))
        self.mlps = nn.ModuleList(_Mlp(settings.width) for _ in range(settings.layers))
        self.head = nn.Linear(settings.width, len(CHARACTERS))
        self.settings = settings

    def undecayed_parameters(self) -> list[Tensor]:
        """A shut gate gets no gradient, so decay would open it again."""
        return [self.gate.levels]

    def initial_state(self, trials: int) -> State:
        """The gate of each entry, then each layer's past."""
        heads, width = self.settings.heads, self.settings.width
        empty = torch.zeros(trials, heads, 0, width // heads)
        past = _Past(empty, empty, torch.zeros(trials, heads, 0), torch.zeros(trials, heads, 2))
        return torch.zeros(trials, 0), *past * self.settings.layers

    def watch(self, film: Frames, state: State) -> Response:
        glimpses = self.retina(film)
        gates = self.gate(glimpses)
        logits = torch.zeros(*gates.shape, len(CHARACTERS))
        ticks = _OpenTicks(gates.T)
        if gates.any():
            at = ticks.tick, ticks.trial
            hidden, state = self._think(glimpses[at], ticks.as_entries(gates[at]), ticks, state)
            logits = logits.index_put(at, self.head(_normed(hidden)))
        return Response(logits, state, indecision(gates))

    def _think(
        self, glimpses: Tensor, gates: Tensor, ticks: _OpenTicks, state: State
    ) -> tuple[Tensor, State]:
        """glimpses: (row, GLIMPSE). gates: (trial, entry)."""
        every_gate = torch.cat([state[0], gates], 1)
        visible = _log_visibility(every_gate, gates.shape[1])
        hidden = self.entrance(glimpses)
        after = [every_gate]
        parts = len(_Past._fields)
        for layer, (attention, mlp) in enumerate(zip(self.attentions, self.mlps, strict=True)):
            past = _Past(*state[1 + layer * parts :][:parts])
            read, past = attention(_normed(hidden), ticks, gates, visible, past)
            hidden = hidden + read
            hidden = hidden + mlp(_normed(hidden))
            after += past
        return hidden, tuple(after)


def _log_visibility(gates: Tensor, new: int) -> Tensor:
    """(trial, 1, new entry, entry). Each of the last `new` sees those up to itself, by their gates."""
    entries = gates.shape[1]
    is_later = torch.ones(new, entries, dtype=torch.bool).triu(entries - new + 1)
    logs = (gates + 1e-12).log().masked_fill(gates == 0, _UNSEEN)
    return logs[:, None, None] + _UNSEEN * is_later


class _Wakefulness(nn.Module):
    """The gate. It learns one level for a glimpse of nothing, and one for a glimpse of anything.

    A shut gate gets no gradient, so one that told characters apart could shut on one of them for good.
    """

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.Parameter(torch.tensor([-1.0, 1.0]))

    def forward(self, glimpses: Tensor) -> Tensor:
        is_inked = glimpses.detach().square().mean(-1)  # the retina makes it 0 or 1
        level = self.levels[0].lerp(self.levels[1], is_inked)
        return ((GAIN * level).sigmoid() * (1 + 2 * _OVERSHOOT) - _OVERSHOOT).clamp(0, 1)


class _Attention(nn.Module):
    def __init__(self, settings: General) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, width, bias=False)
        self.pace = nn.Linear(width, 2 * self.heads)
        nn.init.zeros_(self.pace.weight)
        nn.init.zeros_(self.pace.bias)
        self.hands = _FASTEST * (_SLOWEST / _FASTEST) ** torch.linspace(0, 1, width // self.heads // 2)

    def forward(
        self, hidden: Tensor, ticks: _OpenTicks, gates: Tensor, visible: Tensor, past: _Past
    ) -> tuple[Tensor, _Past]:
        """hidden: (row, width). gates: (trial, entry)."""
        pace, fading = ticks.as_entries(self.pace(hidden)).mT.chunk(2, 1)  # each (trial, head, entry)
        moves = torch.stack([2 * pace.sigmoid(), F.softplus(fading + _FORGETTING_BIAS)], 2)
        clocks = past.clocks[..., None] + (moves * gates[:, None, None]).cumsum(-1)
        time, forgotten = clocks.unbind(2)

        angles = ticks.as_rows(time.mT)[..., None] * self.hands
        turn = torch.complex(angles.cos(), angles.sin())
        query, key, value = (
            each(hidden).unflatten(-1, (self.heads, -1)) for each in (self.query, self.key, self.value)
        )
        rows = _turned(query, turn) * query.shape[-1] ** -0.5, _turned(key, turn), value
        query, key, value = (ticks.as_entries(each).transpose(1, 2) for each in rows)
        new = key, value, forgotten
        keys, values, stamps = (torch.cat(pair, 2) for pair in zip(past[:3], new, strict=True))

        scores = query @ keys.mT + visible + stamps[:, :, None] - forgotten[..., None]
        attention = F.pad(scores, (1, 0)).softmax(-1)[..., 1:]  # the extra score lets a head read nothing
        read = ticks.as_rows((attention @ values).transpose(1, 2)).flatten(1)
        return self.out(read), _Past(keys, values, stamps, clocks[..., -1])


class _Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(hidden)) * self.up(hidden))


def _turned(vectors: Tensor, turn: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(vectors.unflatten(-1, (-1, 2))) * turn).flatten(-2)


def _normed(hidden: Tensor) -> Tensor:
    return F.rms_norm(hidden, hidden.shape[-1:], eps=1e-6)
