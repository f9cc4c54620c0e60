"""Check a model of ours, with whatever backbone and memories, before it trains."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointError

from ..batch import Examples, make_examples
from ..building import rows_in
from ..forward_pass import ForwardPass
from ..interface import CorpusText
from ..model import LanguageModel
from ..optimizers import declared_groups
from ..rows import taping
from ..runtime import Runtime, torch_threads
from ..seeding import seeded
from ..sequences import Trainable
from ..settings import Settings
from ..side_effects import Buffers
from . import checks
from .alone import Alone, collecting_reads
from .checks import Faults
from .misuse import first_misuse

HELD_ROWS = 4099  # a prime, so that indices of any pattern spread over them
CUTS, WINDOWS = 8, 32


def check_model(
    settings: Settings, vocab_size: int, text: CorpusText | None, windows: Trainable, runtime: Runtime
) -> list[str]:
    """The checks that it has passed, on these windows of train text. One that fails is an error."""
    with torch_threads(runtime.threads):
        model = LanguageModel.reduced(settings, vocab_size, text, HELD_ROWS).to(runtime.device)
        declared_groups(model)
        with checks.zeros_stirred(model), seeded(settings.seed, "check", runtime.device):
            faults = _Checker(model, windows, runtime).faults()
    return checks.passed(faults, f"The model with {', '.join(model.by_name) or 'no memory'}")


def check_trained(model: LanguageModel, windows: Trainable, runtime: Runtime) -> None:
    """What a model has learnt or stored may open a path that was shut at first."""
    checker = _Checker(model.eval(), windows, runtime)
    checks.passed(checker.dependence(checker.outputs), "Now that it is trained, the model")


class _Checker:
    def __init__(self, model: LanguageModel, windows: Trainable, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.windows, self.device = windows, torch.device(runtime.device)
        drawn = np.random.default_rng(0).choice(len(windows), min(len(windows), WINDOWS), replace=False)
        self.picked = np.resize(drawn, WINDOWS)
        self.ids = self._examples(self.picked).inputs
        self.ids[0, model.shape.length // 3] = model.start  # so that later resets change too
        self.sizes: dict[nn.Module, float] = {}

    @torch.no_grad()
    def faults(self) -> Faults:
        """A fault that would spoil the later checks is given alone."""
        model = self.model
        if misuse := first_misuse(model, lambda: model.score(self._examples(self.picked[:2]))):
            return {checks.INTERFACE: misuse}
        in_training = self._as_in_training(self.ids[:2])
        if checks.moves(in_training, self._as_in_training(self.ids[:2])):
            return {checks.INTERFACE: "training changes state that no checkpoint holds. Keep it in a buffer."}
        model.eval()
        if fault := checks.sees_earlier_calls(self.outputs, self.ids):
            return {checks.EARLIER_CALL: fault}

        alone = Alone(model, self.ids[1:])
        faults = self.dependence(self.outputs)
        faults |= {checks.EARLIER_CALL: None, **alone.sees_the_document_before(), checks.SUM: self._sum()}
        faults[checks.INTERFACE] = alone.returns_the_stream()
        trains_otherwise = not self.outputs(self.ids[:2]).equal(in_training)
        model.train()
        if trains_otherwise:
            faults = checks.first_of(faults, self.dependence(self._as_in_training))
        return faults | {checks.GRADIENT: self._backward()}

    def _examples(self, rows: np.ndarray) -> Examples:
        return make_examples(self.windows, rows, self.model.needs)[1].to(self.device)

    def dependence(self, outputs: checks.Outputs) -> Faults:
        ahead = checks.sees_ahead(outputs, self.ids[0], 2 * CUTS * self.model.shape.length)
        return ahead | {checks.OTHER_ROW: checks.sees_other_rows(outputs, self.ids)}

    def _as_in_training(self, ids: Tensor) -> Tensor:
        """Each call starts from the same buffers and random numbers."""
        buffers = Buffers(self.model)
        with seeded(0, "check", self.device), _WithoutDropout():
            outputs = self.outputs(ids)
        buffers.put_back()
        return outputs

    def outputs(self, ids: Tensor) -> Tensor:
        """The last states, and each read at unit size, so that a gate that is nearly shut hides nothing."""
        with collecting_reads(self.model) as reads:
            states = self.model.states(ids)
        for tap, read in reads.items():
            self.sizes.setdefault(tap, float(read.detach().square().mean().sqrt()) or 1.0)
        return torch.cat(
            [states, *(read[:, : ids.shape[1]] / self.sizes[tap] for tap, read in reads.items())], -1
        )

    def _sum(self) -> str | None:
        """The losses that are stored must be those of a distribution over the head's tokens."""
        model = self.model
        examples = self._examples(self.picked[:1])
        states = examples.pick(ForwardPass(model, examples).last_states())[:64]
        expected = F.cross_entropy(model.logits(states), examples.targets[:64], reduction="none")
        losses = model.score(examples).losses
        if not losses.isfinite().all():
            return "a loss is not a number."
        if not torch.allclose(losses[:64], expected, atol=1e-3, rtol=1e-4):
            return "the losses are not a softmax's."
        return None

    @torch.enable_grad()
    def _backward(self) -> str | None:
        """An error in torch's own backward pass runs through no line of the user's."""
        try:
            return self._direct_use() or self._gradients()
        except CheckpointError:
            return "torch.utils.checkpoint cannot repeat a read of Rows. Call rows, and sites, outside it."
        except RuntimeError as error:
            return f"the backward pass fails: {error}"

    def _direct_use(self) -> str | None:
        """One pass as the trainer makes it, where the gradient stops at the rows that were read."""
        model = self.model
        examples = self._examples(self.picked[:1])
        with self.runtime.autocast(), taping(1):
            loss = model.score(examples).loss
        with model.blaming():
            if loss.requires_grad:
                loss.backward()
        names = {each: name for name, each in model.named_modules()}
        used = [names[rows] for rows in rows_in(model) if rows.weight.grad is not None]
        return (
            f"{used[0]}.weight is used directly, and rows learn only where they are called." if used else None
        )

    def _gradients(self) -> str | None:
        model, idle = self.model, set(rows_in(self.model))

        def note_reading(rows: nn.Module, index: tuple[Tensor], _: Tensor) -> None:
            if not index or (index[0] >= 0).any():
                idle.discard(rows)  # type: ignore[arg-type]

        def losses() -> Iterator[Tensor]:
            for some in self.picked.reshape(-1, 2):
                yield model.score(self._examples(some)).loss

        for rows in idle:
            rows.register_forward_hook(note_reading)
        weights = {name: each for name, each in model.named_parameters() if each.requires_grad}
        with model.blaming():  # a threshold may leave this little text with no row to read
            return checks.lacks_gradient(weights, losses(), may_be_zero=lambda: bool(idle))


class _WithoutDropout(TorchFunctionMode):
    """Where tokens are routed, one token's change would shift the draws of all others."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return args[0] if func is F.dropout else func(*args, **(kwargs or {}))
