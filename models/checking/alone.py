"""Try each memory alone, on made-up states. In the whole model, attention would blur what it does."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..audit import replaced
from ..forward_pass import ForwardPass
from ..model import LanguageModel
from .checks import DOCUMENT_BEFORE, Faults, moves

Reads = dict[nn.Module, Tensor]  # by tap


@contextmanager
def collecting_reads(model: LanguageModel) -> Iterator[Reads]:
    reads: Reads = {}
    with replaced([tap for taps in model.taps.values() for tap in taps.values()], reads.setdefault):
        yield reads


class Alone:
    """`ids` is [at least 6, length]."""

    def __init__(self, model: LanguageModel, ids: Tensor) -> None:
        self.model, self.ids = model, ids
        forward_pass = ForwardPass(model, model.examples_of(ids[:1]))
        forward_pass.last_states()
        self.sites = list(forward_pass.batch.hidden)  # those that the backbone offers, in its order
        self.states, self.other_states = torch.randn(
            2, len(self.sites), 3, ids.shape[1], model.shape.width
        ).to(ids.device)

    def sees_the_document_before(self) -> Faults:
        """There is no entry if no memory resets."""
        length, start = self.ids.shape[1], self.model.start
        column = torch.arange(length, device=self.ids.device)
        borders = column[[min(5, length - 2), length // 2, length // 2 + 1], None]
        ids, other_ids = self.ids[:6].masked_fill(self.ids[:6] == start, 0).chunk(2)
        ids = ids.masked_fill(column == borders, start)
        is_after = column >= borders
        usual = self._reads(ids, self.states)
        unreset = self._reads(ids, self.states, resets=(column == 0).repeat(3, 1))
        changed = self._reads(
            ids.where(is_after, other_ids), self.states.where(is_after[..., None], self.other_states)
        )

        faults: Faults = {}
        for name, memory in self.model.by_name.items():
            taps = self.model.taps[name]
            heeds_resets = any(moves(usual[tap], unreset[tap]) for tap in taps.values())
            if not (heeds_resets if memory.resets is None else memory.resets):
                continue
            faults.setdefault(DOCUMENT_BEFORE, None)
            for site, tap in taps.items():
                if moves(usual[tap][is_after], changed[tap][is_after]):
                    faults[DOCUMENT_BEFORE] = (
                        f"what {name} reads at {site} changes with the document before. If it is meant to, "
                        "set its resets to False."
                    )
        return faults

    def returns_the_stream(self) -> str | None:
        """`return hidden + read` would double the stream, and an audit would take the copy for the read."""
        large, other_large = 4 * self.states, 4 * self.other_states  # so that a norm is not taken for a copy
        one, other = self._reads(self.ids[:3], large), self._reads(self.ids[:3], other_large)
        for name, taps in self.model.taps.items():
            for site, tap in taps.items():
                change = (large - other_large)[self.sites.index(site)]
                slope = ((one[tap] - other[tap]) * change).sum() / change.square().sum()
                if abs(slope - 1) < 0.05:
                    return f"{name} gives `hidden` back at {site}. Give the read alone; it is added for you."
        return None

    def _reads(self, ids: Tensor, states: Tensor, resets: Tensor | None = None) -> Reads:
        examples = self.model.examples_of(ids)
        forward_pass = ForwardPass(
            self.model, examples if resets is None else examples._replace(resets=resets)
        )
        with collecting_reads(self.model) as reads, self.model.blaming():
            for site, state in zip(self.sites, states, strict=True):
                forward_pass(site, state)
        return reads
