"""Do the same work on batch after batch: eagerly at first, then as a graph that was seen to agree."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ..kernels.errors import first_line
from .devices import Graphs
from .side_effects import Buffers, HostState

# As shares of a tensor's norm. Sums of gradients are rounded in another order each time.
RESULT_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 0.05


@dataclass
class Workplace:
    """Where a model's work is done. Once one piece cannot be captured, none is."""

    model: nn.Module
    device: torch.device
    graphs: Graphs | None
    notify: Callable[[str], None]

    def give_up(self, reason: str) -> None:
        self.graphs = None
        self.notify(f"Steps are not replayed as CUDA graphs, which is slower: {reason}")


class Replayed:
    """`work` takes nested tensors of fixed shapes, changes no weight, and gives a result and any gradients.

    `then` takes the same inputs and those outputs, and may change weights. It has a graph of its own, so
    that a replay is compared with an eager pass before anything has changed.
    """

    def __init__(
        self,
        workplace: Workplace,
        work: Callable[[Any], tuple[Any, Any]],
        then: Callable[[Any, Any], None] | None = None,
    ) -> None:
        self.workplace, self.work, self.then = workplace, work, then
        self.replays: list[Callable[[], None]] = []
        self.is_rehearsed = False

    def __call__(self, inputs: Any) -> Any:
        """The result, which the next call overwrites."""
        if self.workplace.graphs is None:
            self.replays = []  # a graph that was discarded may have freed a workspace that these use
        if self.replays:
            for fixed, given in zip(self.fixed, _tensors(inputs), strict=True):
                fixed.copy_(given, non_blocking=True)
            for replay in self.replays:
                replay()
            return self.result
        graphs, device = self.workplace.graphs, self.workplace.device
        if graphs or device.type != "cpu":
            inputs = tree_map_only(Tensor, lambda each: each.to(device, non_blocking=True, copy=True), inputs)
        if graphs is None:
            return self._finished(inputs, self.work(inputs))
        if not self.is_rehearsed:
            self.is_rehearsed = True
            with graphs.rehearsing():
                return self._finished(inputs, self.work(inputs))
        return self._captured(graphs, inputs)

    def _finished(self, inputs: Any, outputs: tuple[Any, Any]) -> Any:
        if self.then:
            self.then(inputs, outputs[1])
        return outputs[0]

    def _captured(self, graphs: Graphs, inputs: Any) -> Any:
        model = self.workplace.model
        host, buffers = HostState(model), Buffers(model)
        with graphs.same_draws(), graphs.rehearsing(), graphs.host_reads() as host_reads:
            expected = self.work(inputs)
            has_drawn = host.has_drawn()
        if host_reads:
            self.workplace.give_up(f"{host_reads[0]} makes the host wait for the device.")
        elif changed := host.changed():
            self.workplace.give_up(
                f"a pass changes {changed[0]}, and a replay would not. Use batch.kept, or change a buffer "
                "in place."
            )
        elif has_drawn:
            self.workplace.give_up("a pass draws random numbers on the host, and a replay would not.")
        else:
            self._try_capture(graphs, inputs, expected, buffers)
        return self._finished(inputs, expected)

    def _try_capture(self, graphs: Graphs, inputs: Any, expected: tuple[Any, Any], before: Buffers) -> None:
        after, then = Buffers(self.workplace.model), self.then
        try:
            replay, (result, gradients) = graphs.capture(lambda: self.work(inputs))
            replays = [replay, graphs.capture(lambda: then(inputs, gradients))[0]] if then else [replay]
            before.put_back()
            replay()
        except Exception as error:  # whatever it was, the same work has just been done eagerly
            return self.workplace.give_up(
                f"capturing failed with {type(error).__name__}: {first_line(error)}"
            )
        finally:
            after.put_back()
        if not (
            _agree(result, expected[0], RESULT_TOLERANCE)
            and _agree(gradients, expected[1], GRADIENT_TOLERANCE)
        ):
            return self.workplace.give_up("a replay gave other numbers than an eager pass.")
        self.replays = replays
        self.fixed = _tensors(inputs)
        self.result = result
        self.gradients = gradients


def _tensors(nested: Any) -> list[Tensor]:
    return [each for each in tree_leaves(nested) if isinstance(each, Tensor)]


def _agree(found: Any, expected: Any, tolerance: float) -> bool:
    pairs = zip(_tensors(found), _tensors(expected), strict=True)
    return all(
        (ours - theirs).float().norm() <= tolerance * theirs.float().norm() + 1e-6 for ours, theirs in pairs
    )
