"""Check a model of ours, with whatever backbone and memories, before it trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..audit import replaced
from ..batch import Examples, make_examples
from ..building import rows_in
from ..interface import Text
from ..model import LanguageModel
from ..optimizers import declared_groups
from ..reading import Reading
from ..rows import taping
from ..runtime import Runtime, torch_threads
from ..seeding import seeded
from ..sequences import Trainable
from ..settings import Settings
from ..side_effects import Buffers
from . import checks
from .checks import Faults
from .misuse import first_misuse

HELD_ROWS = 4099  # a prime, so that indices of any pattern spread over them
CUTS, WINDOWS = 8, 32


def check_model(
    settings: Settings, vocab_size: int, text: Text | None, windows: Trainable, runtime: Runtime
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
        self.picked = np.resize(
            np.random.default_rng(0).choice(len(windows), min(len(windows), WINDOWS), False), WINDOWS
        )
        self.ids = self._examples(self.picked).inputs
        self.ids[0, model.shape.length // 3] = model.start  # so that later resets change too
        self.sizes: dict[nn.Module, float] = {}

    def faults(self) -> Faults:
        model = self.model
        misuse = first_misuse(model, lambda: model.score(self._examples(self.picked[:2])))
        model.eval()
        if misuse:
            return {checks.INTERFACE: misuse}
        if fault := checks.sees_earlier_calls(self.outputs, self.ids):
            return {checks.EARLIER_CALL: fault}  # no two passes can be compared
        faults = self.dependence(self.outputs) | {
            checks.EARLIER_CALL: None,
            **self._resets(),
            checks.SUM: self._sum(),
        }
        faults[checks.INTERFACE] = self._returns_the_stream()
        with torch.no_grad():
            scored = self.outputs(self.ids[:2])
            model.train()
            once, again = (self._as_in_training(self.ids[:2]) for _ in range(2))
            if checks.moves(once, again):
                return {
                    checks.INTERFACE: "training changes state that no checkpoint holds. Keep it in a buffer."
                }
            if not scored.equal(once):
                faults = checks.first_of(faults, self.dependence(self._as_in_training))
        return faults | {checks.GRADIENT: self._direct_use() or self._gradients()}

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
        with self._reads() as reads:
            states = self.model.states(ids)
        for tap, read in reads.items():
            self.sizes.setdefault(tap, float(read.detach().square().mean().sqrt()) or 1.0)
        return torch.cat(
            [states, *(read[:, : ids.shape[1]] / self.sizes[tap] for tap, read in reads.items())], -1
        )

    @contextmanager
    def _reads(self) -> Iterator[dict[nn.Module, Tensor]]:
        """What each memory reads at each site, by tap."""
        reads: dict[nn.Module, Tensor] = {}
        with replaced([tap for taps in self.model.taps.values() for tap in taps.values()], reads.setdefault):
            yield reads

    @torch.no_grad()
    def _sum(self) -> str | None:
        """The losses that are stored must be those of a distribution over the head's tokens."""
        model = self.model
        examples = self._examples(self.picked[:1])
        states = examples.pick(Reading(model, examples).last_states())[:64]
        expected = F.cross_entropy(model.logits(states), examples.targets[:64], reduction="none")
        losses = model.score(examples).losses
        if not losses.isfinite().all():
            return "a loss is not a number."
        return (
            None
            if torch.allclose(losses[:64], expected, atol=1e-3, rtol=1e-4)
            else "the losses are not a softmax's."
        )

    @torch.no_grad()
    def _resets(self) -> Faults:
        """Attention sees the document before, so each memory is tried alone, on states that do not."""
        model, length = self.model, self.model.shape.length
        borders = torch.tensor([min(5, length - 2), length // 2, length // 2 + 1], device=self.device)
        column = torch.arange(length, device=self.device)
        is_after, at_border = column >= borders[:, None], column == borders[:, None]
        ids = (
            self.ids[1:7]
            .masked_fill(self.ids[1:7] == model.start, 0)
            .masked_fill(at_border.repeat(2, 1), model.start)
        )
        states = torch.randn(2, len(self._sites), 3, length, model.shape.width).to(self.device)
        ours = self._reads_alone(ids[:3], states[0])
        unreset = self._reads_alone(ids[:3], states[0], resets=(column == 0).repeat(3, 1))
        other = self._reads_alone(
            ids[:3].where(is_after, ids[3:]), states[0].where(is_after[..., None], states[1])
        )
        faults: Faults = {}
        for name, memory in model.by_name.items():
            taps = model.taps[name]
            heeds_resets = any(checks.moves(ours[tap], unreset[tap]) for tap in taps.values())
            if heeds_resets if memory.resets is None else memory.resets:
                faults.setdefault(checks.DOCUMENT_BEFORE, None)
                for site in (
                    site
                    for site, tap in taps.items()
                    if checks.moves(ours[tap][is_after], other[tap][is_after])
                ):
                    faults[checks.DOCUMENT_BEFORE] = (
                        f"what {name} reads at {site} changes with the document before. If it is meant to, "
                        "set its resets to False."
                    )
        return faults

    @torch.no_grad()
    def _returns_the_stream(self) -> str | None:
        """`return hidden + read` would double the stream, and an audit would take the copy for the read."""
        shape = self.model.shape
        states = 4 * torch.randn(2, len(self._sites), 2, shape.length, shape.width).to(self.device)
        one, other = (self._reads_alone(self.ids[:2], each) for each in states)
        for name, taps in self.model.taps.items():
            for site, tap in taps.items():
                change = (states[0] - states[1])[self._sites.index(site)]
                if abs(((one[tap] - other[tap]) * change).sum() / change.square().sum() - 1) < 0.05:
                    return f"{name} gives `hidden` back at {site}. Give the read alone; it is added for you."
        return None

    @cached_property
    def _sites(self) -> list[str]:
        """Those that the backbone offers, in its order."""
        reading = Reading(self.model, self.model.examples_of(self.ids[:1]))
        reading.last_states()
        return list(reading.batch.hidden)

    def _reads_alone(
        self, ids: Tensor, states: Tensor, resets: Tensor | None = None
    ) -> dict[nn.Module, Tensor]:
        examples = self.model.examples_of(ids)
        reading = Reading(self.model, examples if resets is None else examples._replace(resets=resets))
        with self._reads() as reads, self.model.blaming():
            for site, state in zip(self._sites, states, strict=True):
                reading(site, state)
        return reads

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
