"""A network whose structure is made for this task."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..curriculum.gate import Gate, indecision
from ..curriculum.glyphs import CHARACTERS
from ..curriculum.network import Frames, Network, Response, State
from ..curriculum.problems import MAX_PROMPT
from ..curriculum.retina import GLIMPSE, Retina
from ..curriculum.screen import MAX_WRITING, cursor_at_start_of_output
from ..curriculum.worksheet import Worksheet


class StackNetwork(Network):
    """The state is a stack of what was seen and a queue of what is to be written.

    A learned gate decides at each tick whether to push the glimpse. When the cursor enters the output
    row, the worksheet turns the stack into a queue, which then advances by one character a tick.
    """

    def __init__(self) -> None:
        super().__init__()
        self.retina = Retina(GLIMPSE)
        self.gate = Gate(GLIMPSE)
        self.worksheet = Worksheet(GLIMPSE)

    def initial_state(self, trials: int) -> State:
        return torch.zeros(trials, MAX_PROMPT, GLIMPSE), torch.zeros(trials, MAX_WRITING, len(CHARACTERS))

    def watch(self, film: Frames, state: State) -> Response:
        stack, queue = state
        glimpses = self.retina(film)[:, :, None]  # (tick, trial, 1, GLIMPSE)
        gates = self.gate(glimpses)
        cues = torch.from_numpy(cursor_at_start_of_output(film.packed))  # at most one for each trial

        stack_at_cue = stack
        for glimpse, gate, cue in zip(glimpses, gates, cues, strict=True):
            if cue.any():
                stack_at_cue = torch.where(cue[:, None, None], stack, stack_at_cue)
            stack = stack.lerp(torch.cat([glimpse, stack[:, :-1]], 1), gate)

        cued = cues.any(0)
        if cued.any():
            queue = queue.index_put((cued,), self.worksheet(stack_at_cue[cued]))
        timeline = _play_out(queue, starts=cues.byte().argmax(0), ticks=len(film) + MAX_WRITING)
        logits, queue = timeline.split([len(film), MAX_WRITING], 1)
        return Response(logits.transpose(0, 1), (stack, queue), indecision(gates))


def _play_out(queue: Tensor, starts: Tensor, ticks: int) -> Tensor:
    """(trial, ticks, character): each trial's queue from its start on, and zeros before and after."""
    place = (torch.arange(ticks) - starts[:, None]).clamp(-1, MAX_WRITING) + 1
    return F.pad(queue, (0, 0, 1, 1)).take_along_dim(place[..., None], 1)
