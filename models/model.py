"""A language model: a backbone, and the memories that add their reads at its sites."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels.errors import require
from .batch import Examples, LookedUp, Needs, Output, contexts_of
from .building import build_backbone, build_memory, reduced, rows_in
from .designs import sources_of
from .forward_pass import ForwardPass
from .head import capped, head_losses
from .interface import CorpusText, Head, Memory, Shape
from .settings import ROW_ACTIONS, Intervention, Settings
from .sources import blaming


class LanguageModel(nn.Module):
    """Call it on [batch, length] ids for logits. `start` is the id that stands before a document."""

    def __init__(self, settings: Settings, vocab_size: int, text: CorpusText | None = None) -> None:
        super().__init__()
        size, self.settings, self.start = settings.model, settings, vocab_size
        self.shape = Shape(
            size.width, size.layers, size.heads, size.length, vocab_size + 1, settings.seed, text
        )
        self.backbone = build_backbone(size.backbone, self.shape)
        self.memories = nn.Module()  # a ModuleDict would refuse a section that is called `values` or `keys`
        for name, part in settings.active.items():
            self.memories._modules[name] = build_memory(name, part, self.shape)
        # An audit hooks these, to take a memory's read away at one site or at all.
        self.taps = {
            name: {site: nn.Identity() for site in each.sites} for name, each in self.by_name.items()
        }
        self.sources = sources_of(settings.parts.values())
        self.order = max((each.order for each in self.by_name.values()), default=1)
        self.stateless = all(each.stateless for each in (self.backbone, *self.by_name.values()))

    @classmethod
    def reduced(
        cls, settings: Settings, vocab_size: int, text: CorpusText | None, rows: int | None = None
    ) -> "LanguageModel":
        """One that holds so few rows, for a check; or else a sketch, with its sizes and no weights."""
        has_own_code = bool(sources_of(settings.parts.values()))
        return reduced(partial(cls, settings, vocab_size, text), has_own_code, rows or 1, weightless=not rows)

    @property
    def by_name(self) -> dict[str, Memory]:
        return self.memories._modules  # type: ignore[return-value]

    @property
    def needs(self) -> Needs:
        return Needs(self.order, self._look_up)

    @property
    def head(self) -> Head:
        return Head(getattr(self.backbone, "norm", _unchanged), self.backbone.head.weight)  # type: ignore

    @property
    def actions(self) -> set[str]:
        """The interventions on memories that it can carry out."""
        own = {action for memory in self.by_name.values() for action in memory.actions}
        return own | set(ROW_ACTIONS if rows_in(self.memories) else ())

    def blaming(self) -> AbstractContextManager[None]:
        return nullcontext() if torch.compiler.is_compiling() else blaming(self.sources)

    def pathway_name(self, memory: str, part: str) -> str:
        """The parts of a built-in memory, in the section of its own name, go by their bare names."""
        return part if self.settings.memories[memory].use == memory else f"{memory}.{part}"

    def pathways(self) -> dict[str, list[nn.Module]]:
        """Each name that an audit can disable, with the modules whose outputs are its reads."""
        named: dict[str, list[nn.Module]] = {}
        for name, memory in self.by_name.items():
            named |= {
                self.pathway_name(name, part): [each] if isinstance(each, nn.Module) else list(each)
                for part, each in memory.pathways().items()
            }
            named[name] = list(self.taps[name].values())
            named |= {f"{name}.{site}": [tap] for site, tap in self.taps[name].items()}
        return named

    def usual_pathways(self) -> list[str]:
        """Each memory, its parts or else its sites, and all memories together. None has two names."""
        named, usual, wholes = self.pathways(), [], []
        for name, memory in self.by_name.items():
            parts = [self.pathway_name(name, part) for part in memory.pathways()]
            bare = [each for each in parts if "." not in each]  # such as D and C, which make up the whole
            if bare:
                usual += parts
                wholes += bare
            else:
                sites = [f"{name}.{site}" for site in memory.sites]
                usual += [name, *(parts or sites)]
                wholes.append(name)
        first_names = {tuple(named[name]): name for name in reversed(usual)}.values()
        return list(dict.fromkeys([*(name for name in usual if name in first_names), "+".join(wholes)]))

    def intervene(self, past: Sequence[Intervention]) -> None:
        with self.blaming():
            for memory in self.by_name.values():
                memory.intervene(past)

    def reset_rows(self) -> None:
        """To what each memory's constructor made of them."""
        for name, memory in self.by_name.items():
            if rows_in(memory):
                fresh = build_memory(name, self.settings.memories[name], self.shape)
                for ours, initial in zip(rows_in(memory), rows_in(fresh), strict=True):
                    ours.weight.detach().copy_(initial.weight.detach())

    def score(self, examples: Examples, guess: bool = False) -> Output:
        forward_pass, head = ForwardPass(self, examples), self.head
        states = examples.pick(forward_pass.last_states())
        loss, losses, guessed = head_losses(
            states, head.weight, examples.targets, self.backbone.logit_cap, guess, examples.counted
        )
        return Output(loss, losses, forward_pass.norms.squares, guessed)

    def forward(self, inputs: Tensor) -> Tensor:
        """Logits of the token after each input, [batch, length, ids]. Ids from `start` on are no text."""
        return self.logits(self.states(inputs))

    def states(self, inputs: Tensor) -> Tensor:
        """What the head reads."""
        return ForwardPass(self, self.examples_of(inputs)).last_states()[:, : inputs.shape[1]]

    def examples_of(self, inputs: Tensor) -> Examples:
        """Padded, so that every module sees whole windows, as in training. Their targets mean nothing."""
        length = self.shape.length
        require(
            inputs.dim() == 2 and 0 < inputs.shape[1] <= length,
            f"This model reads [batch, length] ids, at most {length:,} at a time, not {list(inputs.shape)}.",
        )
        padded = F.pad(inputs.long(), (0, length - inputs.shape[1]), value=self.start)
        contexts = contexts_of(padded, self.order, self.start, self.start)
        resets = padded == self.start
        resets[:, 0] = True
        looked_up = self._look_up(contexts.cpu().numpy().astype(np.int32))
        return Examples(contexts, resets, padded.flatten(), looked_up).map(
            lambda each: each.to(inputs.device)
        )

    def logits(self, states: Tensor) -> Tensor:
        return capped(F.linear(states, self.head.weight), self.backbone.logit_cap)

    def _look_up(self, contexts: np.ndarray) -> LookedUp:
        with self.blaming():
            found = {name: each.look_up(contexts[..., -each.order :]) for name, each in self.by_name.items()}
        return {
            name: {key: torch.from_numpy(np.ascontiguousarray(each)) for key, each in found[name].items()}
            for name in found
        }


def _unchanged(state: Tensor) -> Tensor:
    return state
