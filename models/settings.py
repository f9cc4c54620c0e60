"""Everything that decides a run's result. Plain dataclasses: reading them loads no torch."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from ..kernels.errors import GramgapError
from ..kernels.limits import MAX_ORDER

ORDER_NAMES = {1: "unigram", 2: "bigram", 3: "trigram"}
ORDER_ACTIONS = ("reshuffle", "replay")
TABLE_ACTIONS = ("freeze_tables", "reset_tables", "reseed_hash", "mask_rows")


def within(low: float, high: float, default: Any) -> Any:
    """A field whose value, or each of whose values, must lie in [low, high]."""
    return field(default=default, metadata={"range": (low, high)})


def require(condition: bool, message: str) -> None:
    if not condition:
        raise GramgapError(message)


class Section:
    """Checks the ranges that `within` declares."""

    def __post_init__(self) -> None:
        section = "" if isinstance(self, Settings) else f"{type(self).__name__.lower()}."
        for setting in fields(self):  # type: ignore[arg-type]
            value = getattr(self, setting.name)
            if value is not None and (limits := setting.metadata.get("range")):
                low, high = limits
                values = value if isinstance(value, tuple) else [value]
                require(
                    all(low <= each <= high for each in values),
                    f"{section}{setting.name} must be from {low:,} to {high:,}, not {value}.",
                )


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


@dataclass(frozen=True)
class Tables(Section):
    orders: tuple[int, ...] = within(1, MAX_ORDER, (2, 3))  # a table for each entry; an order may repeat
    rows: int = within(1, 1 << 31, 1 << 19)
    hashes: int = within(1, 64, 1)
    addressing: Literal["hashed", "exact"] = "hashed"
    min_r: int = within(0, 1 << 50, 0)
    injection: Literal["input", "values", "after_attention"] = "input"
    layer: int = within(0, 255, 0)
    init: Literal["uniform", "zero"] = "uniform"
    optimizer: Literal["rmsprop", "adamw", "sgd"] = "rmsprop"
    lr: float = within(0, 10**6, 0.05)
    beta1: float = within(0, 0.999999, 0.9)
    beta2: float = within(0, 0.999999, 0.99)
    weight_decay: float = within(0, 10, 0.0)

    @property
    def names(self) -> list[str]:
        """`bigram` for the only table of its order; `bigram.0`, `bigram.1` where there are several."""
        return [
            order_name(order) + (f".{self.orders[:i].count(order)}" if self.orders.count(order) > 1 else "")
            for i, order in enumerate(self.orders)
        ]


@dataclass(frozen=True)
class Matrices(Section):
    d: bool = False
    c: bool = False
    gate: bool = False
    qk_norm: bool = False
    value_projection: bool = False
    candidates: int = within(1, 256, 8)


@dataclass(frozen=True)
class Train(Section):
    epochs: int = within(1, 10**6, 4)
    steps: int | None = within(1, 10**8, None)
    batch: int = within(1, 1 << 20, 32)
    accumulation: int = within(1, 1 << 20, 1)
    shuffle: bool = True
    lr: float = within(0, 10**6, 3e-3)
    betas: tuple[float, float] = within(0, 0.999999, (0.9, 0.95))
    weight_decay: float = within(0, 10, 0.1)
    warmup: int = within(0, 10**8, 0)
    decay: tuple[int, int] | None = within(0, 10**8, None)  # steps, never fractions of the run's length
    clip: float | None = within(1e-6, 10**6, None)
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    threads: int | None = within(1, 1024, None)
    checkpoints: tuple[int, ...] = within(1, 10**8, ())


@dataclass(frozen=True)
class Probe(Section):
    steps: tuple[int, ...] = within(1, 10**8, ())
    per_epoch: int = within(1, 10**4, 1)
    sequences: int = within(1, 1 << 24, 512)
    trace: bool = False
    trace_batches: int = within(1, 1024, 1)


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
    tables: Tables = field(default_factory=Tables)
    matrices: Matrices = field(default_factory=Matrices)
    train: Train = field(default_factory=Train)
    probe: Probe = field(default_factory=Probe)
    interventions: tuple[Intervention, ...] = ()
    fork: Fork | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        model, tables, train = self.model, self.tables, self.train
        require(model.width % model.heads == 0, "model.width must be a multiple of model.heads.")
        require(model.width % tables.hashes == 0, "model.width must be a multiple of tables.hashes.")
        require(tables.layer < model.layers, "tables.layer counts from 0 and must be below model.layers.")
        require(len(tables.orders) <= 64, "tables.orders can list at most 64 tables.")
        require(tables.lr * tables.weight_decay < 1, "tables.lr x tables.weight_decay must be below 1.")
        require(
            train.accumulation <= train.batch, "train.accumulation cuts train.batch, so cannot exceed it."
        )
        require(not train.decay or train.decay[0] < train.decay[1], "train.decay is [first step, last step].")
        require(
            self.data.layout == "text" or model.length >= self.order + 2,
            f"model.length must hold one block of {self.order + 2} tokens.",
        )
        for intervention in self.interventions:
            action = intervention.action
            require(action not in TABLE_ACTIONS or bool(tables.orders), f"{action} needs tables.orders.")
            require(
                action != "reseed_hash" or tables.addressing == "hashed", "Exact rows have no hash to reseed."
            )

    @property
    def memories(self) -> list[str]:
        """The pathways that a model can be retrained without."""
        return self.tables.names + ["D"] * self.matrices.d + ["C"] * self.matrices.c

    def without(self, *pathways: str) -> "Settings":
        """The same data, order, seed and backbone, less the named memories."""
        tables, matrices = self.tables, self.matrices
        kept = tuple(
            order
            for order, name in zip(tables.orders, tables.names, strict=True)
            if name not in pathways and order_name(order) not in pathways
        )
        return replace(
            self,
            tables=replace(tables, orders=kept),
            matrices=replace(
                matrices, d=matrices.d and "D" not in pathways, c=matrices.c and "C" not in pathways
            ),
            interventions=tuple(
                each for each in self.interventions if kept or each.action not in TABLE_ACTIONS
            ),
            fork=None,
        )

    def without_memory(self) -> "Settings":
        return self.without(*self.memories)

    @property
    def counted_orders(self) -> set[int]:
        """The orders whose exact counts the tables consult."""
        masks = any(each.action == "mask_rows" for each in self.interventions)
        return (
            set(self.tables.orders)
            if masks or self.tables.min_r or self.tables.addressing == "exact"
            else set()
        )


def order_name(order: int) -> str:
    return ORDER_NAMES.get(order, f"{order}gram")
