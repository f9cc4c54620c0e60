"""One forward pass: the memories' reads at each site that the backbone reaches, and their norms."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .batch import Examples
from .designs import Part
from .interface import Batch

if TYPE_CHECKING:
    from .model import LanguageModel

TOTAL, EMBEDDING = "total", "embedding"  # in the norms, beside the pathways


@dataclass
class Norms:
    """Apart from `ForwardPass`, which would else hold itself and its states until a garbage collection."""

    model: "LanguageModel"
    examples: Examples
    squares: dict[str, Tensor]
    has_parts: set[str]

    def watch_part(self, memory: str, part: str, read: Tensor) -> None:
        self.has_parts.add(memory)
        self.watch(self.model.pathway_name(memory, part), read)

    def watch(self, pathway: str, read: Tensor) -> None:
        """Mean squares at several sites add up."""
        picked = self.examples.pick(read.detach()).float()
        counted = self.examples.counted
        if counted is None:
            square = picked.flatten().dot(picked.flatten()) / read.shape[-1]
        else:
            square = (torch.linalg.vector_norm(picked, dim=-1).square() * counted).sum() / read.shape[-1]
        self.squares[pathway] = self.squares[pathway] + square if pathway in self.squares else square


class ForwardPass:
    """It is the `read` that the backbone calls at each site."""

    def __init__(self, model: "LanguageModel", examples: Examples) -> None:
        self.model, self.norms = model, Norms(model, examples, {}, set())
        inputs, resets, contexts = examples.inputs, examples.resets, examples.contexts
        hidden, head = {}, model.head
        self.batch = Batch(inputs, resets, contexts[..., -1:], hidden, {}, head)
        self.batches = {
            name: Batch(
                inputs,
                resets,
                contexts[..., -memory.order :],
                hidden,
                dict(examples.looked_up.get(name, {})),
                head,
                partial(self.norms.watch_part, name),
            )
            for name, memory in model.by_name.items()
        }

    def last_states(self) -> Tensor:
        model, part = self.model, self.model.settings.model.backbone
        with model.blaming():
            states = model.head.norm(self._checked(part, "", model.backbone(self.batch, self)))
        for name, taps in model.taps.items():
            if missed := [site for site in taps if site not in self.batch.hidden]:
                cause = f"The backbone never calls read({missed[0]!r}, ...), where {name} adds its read."
                raise part.fault(part.design.module.forward, cause)
        return states

    def __call__(self, site: str, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        self.batch.hidden[site], reads = hidden, []
        if site == "input":
            self.norms.watch(EMBEDDING, hidden)
        for name, memory in self.model.by_name.items():
            if site in self.model.taps[name]:
                tap = self.model.taps[name][site]
                read = memory(site, hidden, self.batches[name])
                reads.append(tap(self._checked(self.model.settings.memories[name], f" at {site}", read)))
                if name not in self.norms.has_parts:
                    self.norms.watch(name, reads[-1])
        if not reads:
            return hidden if onto is None else onto
        self.norms.watch(TOTAL, total := sum(reads[1:], reads[0]))
        return hidden + total if onto is None else onto + total.to(onto.dtype)

    def _checked(self, part: Part, where: str, given: object) -> Tensor:
        wanted = [*self.batch.inputs.shape, self.model.shape.width]
        if isinstance(given, Tensor) and list(given.shape) == wanted and given.is_floating_point():
            return given
        what = (
            f"{given.dtype} of shape {list(given.shape)}" if isinstance(given, Tensor) else repr(type(given))
        )
        module = part.design.module
        cause = (
            f"{module.__name__} gave {what}{where}. It must give floats of [batch, length, width]: {wanted}."
        )
        raise part.fault(module.forward, cause)
