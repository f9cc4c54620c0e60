"""Everything that decides a run's result. Each memory's own settings are in its file."""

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
    documents: int | None = within(2, 10**6, None)


@dataclass(frozen=True)
class Data(Section):
    layout: Literal["text", "blocks"] = "text"
    tokens: int | None = within(1, 1 << 50, None)
    seed: int = within(0, 1 << 32, 0)


@dataclass(frozen=True)
class Blocks(Section):
    count: int | None = within(1, 1 << 32, None)
    loss: Literal["all", "next"] = "all"
    val: Literal["held-out", "resampled"] = "held-out"
    flatten: float = within(0, 1, 0.0)


@dataclass(frozen=True)
class Model(Section):
    layers: int = within(1, 256, 2)
    heads: int = within(1, 256, 2)
    width: int = within(2, 1 << 15, 64)
    length: int = within(4, 1 << 17, 128)
    backbone: Part = field(default_factory=lambda: Part("gpt2", kind="backbones"))


@dataclass(frozen=True)
class Train(Section):
    epochs: int = within(1, 10**6, 4)
    steps: int | None = within(1, 10**8, None)
    batch: int = within(1, 1 << 20, 32)
    accumulation: int = within(1, 1 << 20, 1)
    shuffle: bool = True
    optimizer: Literal["adamw", "muon"] = "adamw"
    lr: float = within(0, 10**6, 3e-3)
    muon_lr: float = within(0, 10**6, 0.02)
    memory_rate: float = within(0, 10**6, 1.0)  # times every rate of every memory
    betas: tuple[float, float] = within(0, 0.999999, (0.9, 0.95))
    weight_decay: float = within(0, 10, 0.1)
    warmup: int = within(0, 10**8, 0)
    decay: tuple[int, int] | None = within(0, 10**8, None)  # steps, so a longer run begins alike
    cooldown: float = within(0, 1, 0.0)
    clip: float | None = within(1e-6, 10**6, None)
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool | None = None  # by default, on a GPU where the run is long enough to repay it
    deterministic: bool = False
    threads: int | None = within(1, 1024, None)
    checkpoints: tuple[int, ...] = within(1, 10**8, ())


@dataclass(frozen=True)
class Probe(Section):
    steps: tuple[int, ...] = within(1, 10**8, ())
    per_epoch: int = within(1, 10**4, 1)
    sequences: int = within(1, 1 << 24, 512)
    trace: bool = False
    trace_batches: int = within(1, 1024, 1)
    for_search: bool = False  # probe val documents that the usual probe leaves alone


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
    order: int = within(1, MAX_ORDER, 3)
    seed: int = within(0, 1 << 32, 0)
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
