"""Named starting points for a run's settings."""

from collections.abc import Callable

from ..models.curriculum.settings import CurriculumSettings
from ..models.designs import Part
from ..models.settings import USUAL_MEMORIES, Blocks, Builtin, Data, Model, Probe, Settings, Train


def tiny() -> Settings:
    """Seconds: for tests, and for trying a config."""
    return Settings(
        builtin=Builtin(vocab_size=512, documents=600),
        data=Data(tokens=20_000),
        model=Model(layers=1, heads=2, width=32, length=64),
        memories=USUAL_MEMORIES | {"tables": Part("tables", {"rows": 1 << 14})},
        train=Train(epochs=3, batch=16),
        probe=Probe(sequences=128),
    )


def demo() -> Settings:
    """Four epochs of 400k tokens, which the tables have room to learn by heart."""
    return Settings(builtin=Builtin(documents=3000), data=Data(tokens=400_000), probe=Probe(sequences=1024))


def bare() -> Settings:
    """The modern backbone and no memory, for one pass: the base to add a memory to."""
    return Settings(
        data=Data(tokens=2_000_000),
        model=Model(backbone=Part("modern", kind="backbones")),
        memories={},
        train=Train(epochs=1, batch=16, optimizer="muon", lr=0.015, weight_decay=0, cooldown=0.5),
    )


def blocks() -> Settings:
    """The controlled study at a size for two cores, with a full trace."""
    return Settings(
        data=Data(layout="blocks"),
        blocks=Blocks(count=80_000),
        train=Train(epochs=6),
        probe=Probe(sequences=1024, trace=True),
    )


def dc() -> Settings:
    """Matrix memories D and C and no tables, for one pass over 10M tokens. Its val probe is the audit's."""
    return Settings(
        data=Data(tokens=10_000_000),
        model=Model(length=256),
        memories={
            "tables": Part("tables", {"orders": ()}),
            "matrices": Part("matrices", {"d": True, "c": True}),
        },
        train=Train(epochs=1, batch=16, warmup=50),
        probe=Probe(sequences=704, per_epoch=2),
    )


def full() -> Settings:
    """The controlled study for a large GPU: 250 steps' worth of blocks, replayed for 8 epochs."""
    tables = {"orders": (2, 2, 2, 2, 3, 3, 3), "hashes": 2, "lr": 0.004, "beta2": 0.999}
    return Settings(
        seed=42,
        data=Data(layout="blocks", seed=42),
        blocks=Blocks(count=250 * 72 * 409),
        model=Model(layers=8, heads=6, width=768, length=2048),
        memories=USUAL_MEMORIES | {"tables": Part("tables", tables)},
        train=Train(
            epochs=8,
            batch=72,
            accumulation=4,
            lr=0.004,
            betas=(0.8, 0.95),
            warmup=700,
            decay=(700, 2000),
            clip=1.0,
        ),
        probe=Probe(
            steps=(100, 200, 400, 600, 800, 1000, 1500, 2000), sequences=144, trace=True, trace_batches=4
        ),
        builtin=Builtin(vocab_size=8192),
    )


def tiny_curriculum() -> CurriculumSettings:
    """Seconds: enough to learn the first three stages."""
    return CurriculumSettings(
        stage_steps=(120, 30, 150, 50, 50), batch_size=32, dev_every=50, dev_trials=50, test_trials=200
    )


CURRICULA: dict[str, Callable[[], CurriculumSettings]] = {"tiny": tiny_curriculum, "full": CurriculumSettings}
PRESETS: dict[str, Callable[[], Settings]] = {
    each.__name__: each for each in (tiny, demo, bare, blocks, dc, full)
}
