"""Check anybody's torch model, and the function that they score it with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...kernels.errors import require
from ..foreign import Foreign
from ..seeding import seeded
from . import checks
from .checks import Faults

Losses = Callable[[Tensor, Tensor], Tensor]  # [B, T] inputs and targets -> [B, T] nats

SWEPT_LENGTH, SWEPT_AT_ONCE = 16, 64
BATCHES = 8


def check_module(
    module: nn.Module, vocab_size: int, length: int, losses: Losses | None, separator: int | None
) -> list[str]:
    """The checks that it has passed. One that fails is an error. The module is left as it was."""
    require(
        vocab_size >= 2 and length >= 4, "A check needs a vocab_size of 2 or more, and a length of 4 or more."
    )
    model = Foreign(module)
    with model.frozen(), checks.zeros_stirred(module), seeded(0, "check", model.device):
        faults = _Checker(
            model, vocab_size, _repetitive_ids(vocab_size, length).to(model.device), losses
        ).faults(separator)
    return checks.passed(faults, type(module).__name__)


def _repetitive_ids(vocab_size: int, length: int) -> Tensor:
    """[rows, length], of a few short phrases, so that a cache or an n-gram table has something to find."""
    phrases = torch.randint(vocab_size, (8, 3))
    return phrases[torch.randint(len(phrases), (2 * BATCHES, length))].flatten(1)[:, :length].contiguous()


@dataclass(frozen=True)
class _Checker:
    model: Foreign
    vocab_size: int
    ids: Tensor
    own_losses: Losses | None

    def faults(self, separator: int | None) -> Faults:
        model, half = self.model, self.model.is_half
        if fault := checks.sees_earlier_calls(self._outputs, self.ids, half):
            return {checks.EARLIER_CALL: fault}  # no two passes can be compared
        faults = checks.sees_ahead(self._outputs, self.ids[0], model.causal_budget(), half)
        if self.own_losses:
            faults = checks.first_of(faults, {checks.LATER_TOKEN: self._later_targets()})
        faults |= {
            checks.OTHER_ROW: checks.sees_other_rows(self._outputs, self.ids, half),
            checks.EARLIER_CALL: None,
        }
        if separator is not None:
            faults[checks.DOCUMENT_BEFORE] = self._document_before(separator)
        faults[checks.SUM] = self._sum()
        weights = {name: each for name, each in model.module.named_parameters() if each.requires_grad}
        # cuDNN's recurrent layers give gradients only in train mode.
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            faults[checks.GRADIENT] = checks.lacks_gradient(weights, self._batches(), lambda: False)
        return faults

    def _losses(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if self.own_losses is None:
            return F.cross_entropy(self.model.logits(inputs).float().mT, targets, reduction="none")
        losses = self.own_losses(inputs, targets)
        require(
            isinstance(losses, Tensor) and losses.numel() == targets.numel(),
            f"losses= must give one loss for each target, {list(targets.shape)}. Use reduction='none'.",
        )
        return losses.view_as(targets)

    def _outputs(self, inputs: Tensor) -> Tensor:
        """A scorer's targets stay those of the first row, so only the inputs can move its losses."""
        if self.own_losses is None:
            return self.model.logits(inputs)
        return self._losses(inputs, self.ids[:1].roll(-1, 1)[:, : inputs.shape[1]].repeat(len(inputs), 1))

    def _later_targets(self) -> str | None:
        def of_targets(targets: Tensor) -> Tensor:
            return self._losses(self.ids[:1, : targets.shape[1]].repeat(len(targets), 1), targets)

        found = checks.sees_ahead(
            of_targets, self.ids[0].roll(-1), self.model.causal_budget(), self.model.is_half
        )
        return "a loss changes with the targets after its own." if any(found.values()) else None

    @torch.no_grad()
    def _document_before(self, separator: int) -> str | None:
        border = self.ids.shape[1] // 2 - 1
        ours, other = self.ids[:2].clone(), self.ids[:2].clone()
        other[:, :border] = self.ids[2:4, :border]
        ours[:, border] = other[:, border] = separator
        before, after = (self._outputs(each)[:, border:] for each in (ours, other))
        moved = checks.moves(before, after, self.model.is_half)
        return "a loss after the separator changes with the document before it." if moved else None

    @torch.no_grad()
    def _sum(self) -> str | None:
        """Each token in turn is the target of one position. A softmax can only fail to be finite."""
        if self.own_losses is None:
            return (
                None
                if self._losses(self.ids[:2], self.ids[2:4]).isfinite().all()
                else "a loss is not a number."
            )
        row, total = self.ids[0, : SWEPT_LENGTH + 1], 0.0
        for tokens in torch.arange(self.vocab_size, device=row.device).split(SWEPT_AT_ONCE):
            inputs = row[:-1].repeat(len(tokens), 1)
            targets = row[1:].repeat(len(tokens), 1)
            targets[:, -1] = tokens
            total += float((-self._losses(inputs, targets)[:, -1].double()).exp().sum())
        if abs(total - 1) <= (0.05 if self.model.is_half else 0.002):
            return None
        cause = "The score sees its target, or is not normalised." if total > 1 else "Is vocab_size too low?"
        return f"over all {self.vocab_size:,} targets of one position they sum to {total:.4g}. {cause}"

    def _batches(self) -> Iterator[Tensor]:
        for inputs in self.ids.split(2):
            yield self._losses(inputs, inputs.roll(-1, 1)).mean()
