"""Working a problem in columns, as on paper.

The layout is given: two operands aligned on their last digit, digit i of one meeting digit j of the
other in column i + j, and the same weights in every column. That sharing is what carries over to
unseen lengths. The contents are learned from the answers alone: which entry is the operator, what a
digit is worth, the tables, the carries, the sign, and where the answer starts.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .glyphs import CHARACTERS
from .problems import MAX_ANSWER, MAX_DIGITS

_HIDDEN = 128
_VERDICT = 16  # enough to say which operand is larger, too little to smuggle their digits
_PHASES = 48
_REACH = 3  # columns that a pair of digits speaks to: its own and the next two
_INKED = len(CHARACTERS) - 1  # a column cannot write a blank; the answer ends when the columns do


class Worksheet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.divider = nn.Linear(width, 1, bias=False)
        self.left_factor = nn.Linear(width, _HIDDEN)
        self.right_factor = nn.Linear(width, _HIDDEN)
        self.pair_table = nn.Linear(_HIDDEN, _REACH * _PHASES, bias=False)
        self.downward = nn.LSTM(4 * width, _VERDICT)
        self.mix = nn.Linear(4 * width + _VERDICT + 3 * _PHASES, _HIDDEN)
        self.upward = nn.LSTM(_HIDDEN, _HIDDEN)
        self.head = nn.Sequential(nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1 + 2 * _INKED))

        digit = torch.arange(MAX_DIGITS)
        column_of_term = (digit[:, None, None] + digit[:, None] + torch.arange(_REACH)).flatten()
        self.terms_of_column = (column_of_term == torch.arange(MAX_ANSWER)[:, None]).float()

    def forward(self, stack: Tensor) -> Tensor:
        """(trial, entry, width), newest first -> (trial, writing tick, character) log-probabilities."""
        left, operator, right = self._divide(stack)
        # A number to be copied has no "=" after it, so it lies one entry nearer the top than an operand.
        operands = torch.cat([left, right[:, 1:], right[:, :-1]], -1)
        operands = F.pad(operands, (0, 0, 0, MAX_ANSWER - MAX_DIGITS))
        columns = torch.cat([operands, operator.expand(-1, MAX_ANSWER, -1)], -1).transpose(0, 1)

        # From here on, (column, trial, ...) with the units first.
        verdict = self.downward(columns[:MAX_DIGITS].flip(0))[0][-1].expand(MAX_ANSWER, -1, -1)
        columns = self.mix(torch.cat([columns, verdict, self._pair_sums(left, right[:, 1:])], -1)).relu()
        columns = columns + self.upward(columns)[0]
        return _read_from_the_top(self.head(columns).transpose(0, 1))

    def _divide(self, stack: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Attend to one entry. Returns what is under it, the entry, and what is above it, top included."""
        attention = (2 * self.divider(stack[:, 2 : 2 + MAX_DIGITS])).softmax(1)  # (trial, place, 1)
        windows = stack[:, 2:].unfold(1, 1 + MAX_DIGITS, 1)  # (trial, place, width, entry)
        chosen = (attention[..., None] * windows).sum(1).transpose(1, 2)
        above = F.pad(attention.flip(1).cumsum(1).flip(1), (0, 0, 1, 0), value=1.0)
        return chosen[:, 1:], chosen[:, :1], above * stack[:, : 1 + MAX_DIGITS]

    def _pair_sums(self, left: Tensor, right: Tensor) -> Tensor:
        """What all pairs of digits add to each column. Sines make a sum modulo something easy to learn."""
        terms = self.pair_table(self.left_factor(left)[:, :, None] * self.right_factor(right)[:, None])
        sums = (self.terms_of_column @ terms.view(len(left), -1, _PHASES)).transpose(0, 1)
        return torch.cat([sums.sin(), sums.cos(), sums / 10], -1)


def _read_from_the_top(columns: Tensor) -> Tensor:
    """The answer starts at the highest column that claims it, and goes down one column a tick."""
    claim, as_first, character = columns.split([1, _INKED, _INKED], -1)
    claim = claim[..., 0] - 2  # (trial, column); at first the claims are few enough to reach the units
    declined = F.logsigmoid(-claim)
    declined_from_here_up = declined.flip(1).cumsum(1).flip(1)
    start = (F.logsigmoid(claim) + declined_from_here_up - declined).exp()

    column_at_tick = F.pad(start, (0, MAX_ANSWER)).unfold(1, MAX_ANSWER, 1)  # (trial, tick, column)
    # A column may write something else when it comes first: a minus in place of its zero.
    first = column_at_tick[:, :1] @ (character + as_first).softmax(-1)
    later = column_at_tick[:, 1:] @ character.softmax(-1)
    ended = torch.cat([declined_from_here_up[:, :1].exp(), start], 1).cumsum(1)
    return (torch.cat([ended[..., None], torch.cat([first, later], 1)], -1) + 1e-9).log()
