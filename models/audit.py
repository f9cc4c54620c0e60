"""Score with a pathway's read taken away. A pathway is the outputs of some modules."""

import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from ..kernels.errors import require
from .batch import INPUTS_ALONE, Examples, Needs, Output
from .probe import Scores, probe
from .runtime import Spread, in_turn
from .sequences import Sequences

Mode = Literal["zero", "mean", "resample"]
MODES: tuple[Mode, ...] = get_args(Mode)
POOL = 1 << 15  # reads of each module that `mean` averages and `resample` draws from


@contextmanager
def replaced(modules: Sequence[nn.Module], replace: Callable[[nn.Module, Tensor], Tensor]) -> Iterator[None]:
    """Pass each module's output through `replace`. Of a tuple, the output is the first item."""

    def hook(module: nn.Module, _: Any, output: Any) -> Any:
        read = output[0] if isinstance(output, tuple) else output
        require(
            isinstance(read, Tensor), f"{type(module).__name__} gives no tensor. Name a module inside it."
        )
        return (replace(module, read), *output[1:]) if isinstance(output, tuple) else replace(module, read)

    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(hook))
        yield


@dataclass
class Auditor:
    """`reference` supplies the stand-in reads. It is train text, so that they tell nothing about val."""

    model: Callable[[Examples], Output]
    pathways: Mapping[str, Sequence[nn.Module]]
    sequences: Sequences
    reference: Sequences
    rows_at_once: int
    device: torch.device | str = "cpu"
    spread: Spread = in_turn
    needs: Needs = INPUTS_ALONE
    _pools: dict[nn.Module, Tensor] = field(default_factory=dict)

    def modules(self, pathway: str) -> list[nn.Module]:
        """`+` joins pathways that are disabled together."""
        for name in pathway.split("+"):
            near = get_close_matches(name, list(self.pathways), n=8, cutoff=0)
            require(
                name in self.pathways, f"There is no pathway {name!r}. The nearest are {', '.join(near)}."
            )
        return list(dict.fromkeys(module for name in pathway.split("+") for module in self.pathways[name]))

    def normal(self) -> Scores:
        return self._score(self.sequences, lambda batch: None, self.spread)

    def without(self, pathway: str, mode: Mode) -> Scores:
        modules = self.modules(pathway)
        draws = threading.local()
        called = set()
        pools = {} if mode == "zero" else {module: self._pool(module) for module in modules}
        means = {module: pool.mean(0) for module, pool in pools.items()}

        def seed(batch: Examples) -> None:  # by batch, so that the order in which threads run changes nothing
            draws.generator = torch.Generator().manual_seed(zlib.crc32(batch.inputs.cpu().numpy().tobytes()))

        def stand_in(module: nn.Module, read: Tensor) -> Tensor:
            called.add(module)
            if mode == "zero":
                return torch.zeros_like(read)
            if mode == "mean":
                return means[module].expand_as(read).clone()
            drawn = torch.randint(len(pools[module]), read.shape[:2], generator=draws.generator)
            return pools[module][drawn.to(read.device)]

        with replaced(modules, stand_in):
            scores = self._score(self.sequences, seed, self.spread)
        require(called == set(modules), f"The model never calls {pathway}, so it has no read to disable.")
        return scores

    def _pool(self, module: nn.Module) -> Tensor:
        """[reads, ...]: what the module gives at the reference's targets, with nothing disabled."""
        if module not in self._pools:
            reads, batches = [], []
            share = min(1.0, POOL / (len(self.reference) * self.reference.length))

            def keep(_: nn.Module, read: Tensor) -> Tensor:
                require(
                    read.shape[:2] == batches[-1].inputs.shape,
                    f"mean and resample need reads of [batch, length, ...], not {list(read.shape)}.",
                )
                picked = batches[-1].pick(read)
                order = torch.randperm(len(picked), generator=torch.Generator().manual_seed(len(reads)))
                reads.append(picked[order[: 1 + int(share * len(picked))].to(read.device)])
                return read

            with replaced([module], keep):
                self._score(self.reference, batches.append, in_turn)
            require(bool(reads), f"The model never calls this {type(module).__name__}.")
            self._pools[module] = torch.cat(reads)
        return self._pools[module]

    def _score(self, sequences: Sequences, before: Callable[[Examples], None], spread: Spread) -> Scores:
        def model(batch: Examples) -> Output:
            before(batch)
            return self.model(batch)

        return probe(model, sequences, self.rows_at_once, self.device, spread, needs=self.needs)
