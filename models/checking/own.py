"""Check a model of ours, with whatever backbone and memories, before it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..audit import replaced
from ..batch import make_examples
from ..building import rows_in
from ..interface import Text
from ..model import LanguageModel, Reading
from ..optimizers import declared_groups
from ..rows import holding_at_most, taping
from ..runtime import Runtime, torch_threads
from ..seeding import seeded
from ..sequences import Trainable
from ..settings import Settings
from . import checks
from .checks import Faults

HELD_ROWS = 4099  # a prime, so that indices of any pattern spread over them
CUTS, WINDOWS = 8, 32


def check_model(
    settings: Settings, vocab_size: int, text: Text | None, windows: Trainable, runtime: Runtime
) -> list[str]:
    """The checks that it has passed, on these windows of train text. One that fails is an error."""
    with holding_at_most(HELD_ROWS), torch_threads(runtime.threads):
        model = LanguageModel(settings, vocab_size, text).to(runtime.device)
        declared_groups(model)
        with checks.zeros_stirred(model), seeded(settings.seed, "check", runtime.device):
            faults = _Checker(model, windows, runtime).faults()
    return checks.passed(faults, f"The model with {', '.join(model.by_name) or 'no memory'}")


class _Checker:
    def __init__(self, model: LanguageModel, windows: Trainable, runtime: Runtime) -> None:
        self.model, self.runtime = model, runtime
        self.windows, self.device = windows, torch.device(runtime.device)
        self.picked = np.resize(
            np.random.default_rng(0).choice(len(windows), min(len(windows), WINDOWS), False), WINDOWS
        )
        self.ids = make_examples(windows, self.picked, self.device).inputs
        self.ids[0, model.shape.length // 3] = model.start  # so that later resets change too
        self.sizes: dict[nn.Module, float] = {}

    def faults(self) -> Faults:
        model, budget = self.model, 2 * CUTS * self.model.shape.length
        in_training = checks.with_buffers_kept(model, self._drawn_alike)
        model.eval()
        if fault := checks.sees_earlier_calls(self._outputs, self.ids):
            return {checks.EARLIER_CALL: fault}  # no two passes can be compared
        found = [self._dependence(self._outputs, budget)]
        found[0] |= {checks.EARLIER_CALL: None, **self._resets(), checks.SUM: self._sum()}
        with torch.no_grad():
            scored = self._outputs(self.ids[:2])
            model.train()
            if not scored.equal(in_training(self.ids[:2])):
                found.append(self._dependence(in_training, budget))
        return checks.first_of(*found, {checks.GRADIENT: self._direct_use() or self._gradients()})

    def _dependence(self, outputs: checks.Outputs, budget: int) -> Faults:
        other_row = checks.sees_other_rows(outputs, self.ids)
        return checks.sees_ahead(outputs, self.ids[0], budget) | {checks.OTHER_ROW: other_row}

    def _drawn_alike(self, ids: Tensor) -> Tensor:
        with seeded(0, "check", self.device):
            return self._outputs(ids)

    def _outputs(self, ids: Tensor) -> Tensor:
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
        examples = make_examples(self.windows, self.picked[:1], self.device, model.needs)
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
        reading = Reading(self.model, examples if resets is None else replace(examples, resets=resets))
        with self._reads() as reads, self.model.blaming():
            for site, state in zip(self._sites, states, strict=True):
                reading(site, state)
        return reads

    def _direct_use(self) -> str | None:
        """One pass as the trainer makes it, where the gradient stops at the rows that were read."""
        model = self.model
        examples = make_examples(self.windows, self.picked[:1], self.device, model.needs)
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
                yield model.score(make_examples(self.windows, some, self.device, model.needs)).loss

        for rows in idle:
            rows.register_forward_hook(note_reading)
        weights = {name: each for name, each in model.named_parameters() if each.requires_grad}
        with model.blaming():  # a threshold may leave this little text with no row to read
            return checks.lacks_gradient(weights, losses(), may_be_zero=lambda: bool(idle))
