"""Everything that decides a run's result. Each memory's own settings are in its file.

The text under each field is its row in the manual: `make docs` copies it there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Literal

from ..kernels.errors import require
from ..kernels.limits import MAX_ORDER
from .designs import Part
from .sections import Section, within

ORDER_ACTIONS = ("reshuffle", "replay")
ROW_ACTIONS = ("freeze_tables", "reset_tables")  # on the rows of every memory
MEMORY_ACTIONS = (*ROW_ACTIONS, "reseed_hash", "mask_rows")
USUAL_MEMORIES = {"tables": Part("tables"), "matrices": Part("matrices")}


@dataclass(frozen=True)
class Builtin(Section):
    vocab_size: int = within(256, 1 << 16, 2048)
    """The vocabulary of the built-in corpus, which is Python's standard library."""
    documents: int | None = within(2, 10**6, None)
    """How many of its documents are used. With `none`, all are."""


@dataclass(frozen=True)
class Data(Section):
    layout: Literal["text", "blocks"] = "text"
    """`text` trains on running text. `blocks` trains on shuffled n-grams, each with its next token."""
    tokens: int | None = within(1, 1 << 50, None)
    """The most train tokens that the run takes from the corpus. With `none`, it takes all."""
    seed: int = within(0, 1 << 32, 0)
    """Which documents are probed and which blocks are drawn. It is apart from `seed`, so that the seeds of a
    design are scored on the same targets."""


@dataclass(frozen=True)
class Blocks(Section):
    count: int | None = within(1, 1 << 32, None)
    """Blocks in an epoch. With `none`, there is one for each occurrence of a context."""
    loss: Literal["all", "next"] = "all"
    """`all` trains on every position of a block, and `next` on its next token alone."""
    val: Literal["held-out", "resampled"] = "held-out"
    """`held-out` takes val blocks from val text. `resampled` makes an independent draw from train text."""
    flatten: float = within(0, 1, 0.0)
    """α, from 0 to 1. Occurrences are drawn in proportion to (median r / r)^α, which favours rare
    contexts."""


@dataclass(frozen=True)
class Model(Section):
    layers: int = within(1, 256, 2)
    """Transformer layers."""
    heads: int = within(1, 256, 2)
    """Attention heads. The width must be a multiple of it."""
    width: int = within(2, 1 << 15, 64)
    """The width of the residual stream."""
    length: int = within(4, 1 << 17, 128)
    """Tokens in a window, which is what the model reads at a time."""
    backbone: Part = field(default_factory=lambda: Part("gpt2", kind="backbones"))
    """`gpt2`, `modern`, or a class of your own as `FILE.py:Class`."""


@dataclass(frozen=True)
class Train(Section):
    epochs: int = within(1, 10**6, 4)
    """Passes over the train text."""
    steps: int | None = within(1, 10**8, None)
    """The length of the run in steps, in place of `train.epochs`."""
    batch: int = within(1, 1 << 20, 32)
    """Windows in a step."""
    accumulation: int = within(1, 1 << 20, 1)
    """How many parts a batch is cut into, to save memory."""
    shuffle: bool = True
    """Whether each epoch has a new order. If not, each repeats the first one's."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`adamw`, or `muon` for every linear layer but the head. A memory's rows have an optimiser of their
    own."""
    lr: float = within(0, 10**6, 3e-3)
    """AdamW's learning rate."""
    muon_lr: float = within(0, 10**6, 0.02)
    """Muon's learning rate."""
    memory_rate: float = within(0, 10**6, 1.0)
    """A factor on every learning rate of every memory, for rows and for dense weights."""
    betas: tuple[float, float] = within(0, 0.999999, (0.9, 0.95))
    """AdamW's two decay rates."""
    weight_decay: float = within(0, 10, 0.1)
    """Weight decay, for AdamW and for Muon."""
    warmup: int = within(0, 10**8, 0)
    """Steps over which all rates rise from zero."""
    decay: tuple[int, int] | None = within(0, 10**8, None)
    """`[first, last]`: the steps between which all rates fall to a tenth. A longer run does not stretch
    them."""
    cooldown: float = within(0, 1, 0.0)
    """The share of the run, at its end, over which all rates fall to zero."""
    clip: float | None = within(1e-6, 10**6, None)
    """The most that the gradient's norm may be. Rows are left out of it, so they never scale the backbone's
    step."""
    device: str = "auto"
    """`cpu`, `cuda` or `cuda:N`. `auto` takes a GPU if there is one."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`float32` or `bfloat16`. `auto` takes `bfloat16` where the processor has it."""
    compile: bool | None = None
    """Whether to use `torch.compile`. With `none`, it is used on a GPU if the run is long enough to repay
    it."""
    deterministic: bool = False
    """Whether a GPU must give the same losses every time. That is slower."""
    threads: int | None = within(1, 1024, None)
    """CPU threads. With `none`, there is one for each core."""
    checkpoints: tuple[int, ...] = within(1, 10**8, ())
    """Steps whose checkpoints are kept, for forks and audits. The last step's always is."""


@dataclass(frozen=True)
class Probe(Section):
    steps: tuple[int, ...] = within(1, 10**8, ())
    """The steps at which to probe, in place of `probe.per_epoch`. The last step is always probed."""
    per_epoch: int = within(1, 10**4, 1)
    """Probes in each epoch."""
    sequences: int = within(1, 1 << 24, 512)
    """The size of each split's probe: it has about as many targets as this many windows hold."""
    trace: bool = False
    """Whether to store the trace: the loss of every target of every step, and of some val batches."""
    trace_batches: int = within(1, 1024, 1)
    """How many val batches the trace scores at each step."""
    for_search: bool = False
    """Whether to probe val documents that the usual probe leaves alone. A sweep's search sets it."""


@dataclass(frozen=True)
class Intervention(Section):
    """Takes hold once `step` steps, or `epoch` epochs, are done and probed."""

    action: Literal[
        "freeze_tables", "freeze_backbone", "reset_tables", "reseed_hash", "mask_rows", "reshuffle", "replay"
    ]
    step: int | None = within(0, 10**8, None)
    epoch: int | None = within(0, 10**6, None)
    every_epoch: bool = False
    r: tuple[int, int] | None = within(0, 1 << 50, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            (self.step is not None) + (self.epoch is not None) + self.every_epoch == 1,
            f"The intervention {self.action} needs exactly one of step, epoch and every_epoch.",
        )
        require(
            not self.every_epoch or self.action in ("reset_tables", "reseed_hash"),
            f"{self.action} lasts once it starts: give it a step or an epoch, not every_epoch.",
        )
        require(
            (self.r is not None and self.r[0] <= self.r[1]) if self.action == "mask_rows" else self.r is None,
            "mask_rows, and no other intervention, takes an inclusive range such as r = [1, 4].",
        )


@dataclass(frozen=True)
class Fork(Section):
    run: str
    step: int = within(1, 10**8, 0)


@dataclass(frozen=True)
class Settings(Section):
    corpus: str | None = None
    """The name of an ingested corpus. With `none`, the built-in one is used."""
    order: int = within(1, MAX_ORDER, 3)
    """How many tokens before a target make up the context that r counts, from 1 to 9."""
    seed: int = within(0, 1 << 32, 0)
    """The seed of the initial weights, the hashes and the order of the data."""
    builtin: Builtin = field(default_factory=Builtin)
    data: Data = field(default_factory=Data)
    blocks: Blocks = field(default_factory=Blocks)
    model: Model = field(default_factory=Model)
    memories: Mapping[str, Part] = field(default_factory=USUAL_MEMORIES.copy, hash=False)  # by section
    train: Train = field(default_factory=Train)
    probe: Probe = field(default_factory=Probe)
    interventions: tuple[Intervention, ...] = ()
    fork: Fork | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        model, train = self.model, self.train
        require(model.width % model.heads == 0, "model.width must be a multiple of model.heads.")
        require(
            train.accumulation <= train.batch, "train.accumulation cuts train.batch, so cannot exceed it."
        )
        require(not train.decay or train.decay[0] < train.decay[1], "train.decay is [first step, last step].")
        require(
            self.data.layout == "text" or model.length >= self.order + 2,
            f"model.length must hold one block of {self.order + 2} tokens.",
        )
        require(
            self.data.layout == "text" or not self.probe.for_search,
            "Blocks are drawn from every val document, so none is left for a search.",
        )

    if not TYPE_CHECKING:  # which would take any misspelt name for a memory's

        def __getattr__(self, name: str) -> object:
            """A memory's section reads as the others do: `settings.tables.rows`."""
            if part := self.__dict__.get("memories", {}).get(name):
                return part.settings if part.design.section else SimpleNamespace(**part.values)
            raise AttributeError(f"Settings have no {name!r}.")

    @property
    def active(self) -> dict[str, Part]:
        """The memories that are switched on, in the order that their reads are summed."""
        names = sorted(self.memories, key=lambda name: ([*USUAL_MEMORIES, name].index(name), name))
        return {name: self.memories[name] for name in names if self.memories[name].settings.parts() != []}

    @property
    def parts(self) -> dict[str, Part]:
        return {"backbone": self.model.backbone} | self.active

    @property
    def pathways(self) -> list[str]:
        """What the model can be retrained without: a memory's parts, or the whole of one that has none."""
        return [each for name, part in self.active.items() for each in _own_parts(name, part) or [name]]

    def without(self, *pathways: str) -> "Settings":
        """The same data, order, seed and backbone, less the named memories or parts."""
        memories = {}
        for name, part in self.memories.items():
            if own := _own_parts(name, part):
                memories[name] = part.changed(part.settings.without(own if name in pathways else pathways))
            elif name not in pathways:
                memories[name] = part
        less = replace(self, memories=memories, fork=None)
        if less.active:
            return less
        return replace(less, train=replace(less.train, memory_rate=1.0)).without_actions(*MEMORY_ACTIONS)

    def without_memory(self) -> "Settings":
        return self.without(*self.active)

    def without_actions(self, *actions: str) -> "Settings":
        return replace(
            self, interventions=tuple(each for each in self.interventions if each.action not in actions)
        )


def _own_parts(name: str, part: Part) -> list[str] | None:
    return part.settings.parts() if name == part.use else None
