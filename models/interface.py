"""What a memory or a backbone is given, and what it must give. The built-in ones use nothing else."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from ..kernels.arithmetic import divide_up
from ..kernels.errors import require

if TYPE_CHECKING:
    from ..kernels.lookup import Counts
    from .settings import Intervention

LAYER_SITES = ("values", "after_attention", "output")
Layers = int | tuple[int, ...] | Literal["all", "alternate"]


class CorpusText(Protocol):
    """The run's train text, for a memory whose rows depend on it."""

    def counts(self, order: int) -> "Counts":
        """Its exact contexts of this order, all in memory."""
        ...

    def counts_in_parts(self, order: int) -> "Iterator[Counts]": ...

    def spellings(self) -> list[bytes] | None:
        """What each token stands for; None if the corpus came as ids alone."""
        ...


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    length: int
    vocab_size: int  # with the start token, so every input is below it
    seed: int = 0  # torch's generator is seeded already; this is for hashes and generators of your own
    text: CorpusText | None = None

    @property
    def start(self) -> int:
        """The input at a document's first position, and what fills a context before the document begins."""
        return self.vocab_size - 1

    @property
    def sites(self) -> list[str]:
        return ["input", *(f"{layer}.{site}" for layer in range(self.layers) for site in LAYER_SITES)]

    def choose(self, layers: Layers, key: str) -> list[int]:
        """The layers that a setting names, in order. `alternate` includes the last."""
        if isinstance(layers, str):
            return list(
                range(self.layers) if layers == "all" else range((self.layers - 1) % 2, self.layers, 2)
            )
        chosen = [layers] if isinstance(layers, int) else sorted({*layers})
        require(
            bool(chosen) and 0 <= chosen[0] <= chosen[-1] < self.layers,
            f"{key} counts from 0 and must be below model.layers.",
        )
        return chosen

    def site_before(self, layer: int) -> str:
        return f"{layer - 1}.output" if layer else "input"


class Head(NamedTuple):
    """A state's logits are `norm(state) @ weight.T`, before any cap."""

    norm: Callable[[Tensor], Tensor]
    weight: Tensor


@dataclass(frozen=True)
class Batch:
    """Tensors on the device. It holds no target."""

    inputs: Tensor  # [batch, length]: the token before each target
    resets: Tensor  # [batch, length]: true where a document, block or window starts
    contexts: Tensor  # [batch, length, order]: the tokens before each target, oldest first
    hidden: dict[str, Tensor] = field(default_factory=dict)  # at each site so far, before any read is added
    kept: dict[str, Any] = field(default_factory=dict)  # the memory's own, from site to site of one pass
    head: Head | None = None
    watch: Callable[[str, Tensor], None] = lambda pathway, read: None  # logs the RMS of a finer pathway


@dataclass(frozen=True)
class Group:
    """Dense parameters that learn otherwise than the rest."""

    parameters: Iterable[Tensor]
    rate: float = 1.0  # times `train.lr`, or for Muon `train.muon_lr`
    weight_decay: float | None = None  # in place of `train.weight_decay`
    muon: bool = True  # false keeps its matrices with AdamW, whatever `train.optimizer` is


class Module(nn.Module):
    """Its constructor takes a `Shape`, and then its settings as keywords."""

    # True promises that `forward` writes nothing to the module and draws no random numbers.
    # Parts of a batch then run side by side on a CPU.
    stateless: bool = False

    def parameter_groups(self) -> list[Group]:
        return []


class Memory(Module):
    sites: Sequence[str] = ()
    order: int = 3  # how many tokens `batch.contexts` holds
    resets: bool | None = None  # whether it forgets at `batch.resets`; by default, if it heeds them at all
    actions: Sequence[str] = ()  # the interventions that `intervene` carries out
    activations: int | None = None  # numbers that it keeps for each token, if far more than a layer does

    def forward(self, site: str, hidden: Tensor, batch: Batch) -> Tensor:
        """The read, [batch, length, width], which is added at the site. `hidden` is the residual stream."""
        raise NotImplementedError

    def pathways(self) -> dict[str, list[nn.Module]]:
        """Parts that an audit can disable, each with the modules whose outputs are its reads."""
        return {}

    def look_up(self, contexts: np.ndarray) -> dict[str, np.ndarray]:
        """Work on the host, ahead of the step. What it gives is in `batch.kept`, as tensors."""
        return {}

    def intervene(self, past: "Sequence[Intervention]") -> None:
        """Become what these interventions, in order, have made of it."""

    def occupancy(self) -> dict[str, np.ndarray]:
        """For each hashed pathway: how many distinct train contexts share each bucket."""
        return {}


class Read(Protocol):
    def __call__(self, site: str, hidden: Tensor, onto: Tensor | None = None) -> Tensor:
        """`hidden`, or else `onto`, plus what the memories read at this site."""
        ...


class Backbone(Module):
    """It has a `head`, whose `weight` is [at least vocab_size, width], and may have a `norm` before it."""

    logit_cap: float | None = None  # logits become cap * tanh(logits / cap)

    def forward(self, batch: Batch, read: Read) -> Tensor:
        """The last state, [batch, length, width]. It passes each site that it offers through `read`."""
        raise NotImplementedError


def padded_vocabulary(vocab_size: int) -> int:
    """Rounded up to a size that matrix units are fast at."""
    return divide_up(vocab_size, 16) * 16
