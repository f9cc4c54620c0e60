"""Which settings others switch off. Changing one is refused, and a run's fingerprint ignores it."""

from dataclasses import fields, replace

from .settings import Settings


def inert_settings(settings: Settings) -> dict[str, str]:
    """Each key that has no effect, with the reason."""
    of_parts = {
        f"{name}.{key}": reason.replace("{}", name)
        for name, part in settings.memories.items()
        for key, reason in part.settings.inert().items()
    }
    return _inert_beside_memories(settings) | of_parts


def _inert_beside_memories(settings: Settings) -> dict[str, str]:
    train, probe = settings.train, settings.probe

    def section(name: str) -> list[str]:
        return [f"{name}.{each.name}" for each in fields(getattr(settings, name))]

    rules = [
        (settings.corpus is not None, section("builtin"), "the run has a corpus of its own"),
        (settings.data.layout != "blocks", section("blocks"), 'data.layout is not "blocks"'),
        (train.steps is not None, ["train.epochs"], "train.steps sets the length"),
        (train.optimizer != "muon", ["train.muon_lr"], 'train.optimizer is not "muon"'),
        (not settings.active, ["train.memory_rate"], "the run has no memory"),
        (bool(probe.steps), ["probe.per_epoch"], "probe.steps lists the steps"),
        (not probe.trace, ["probe.trace_batches"], "probe.trace is false"),
    ]
    return {key: reason for applies, keys, reason in rules if applies for key in keys}


def essentials(settings: Settings) -> Settings:
    """With every inert setting at its default, so that runs which cannot differ are one run."""
    for key in _inert_beside_memories(settings):
        name, setting = key.split(".")
        section = getattr(settings, name)
        settings = replace(
            settings, **{name: replace(section, **{setting: getattr(type(section)(), setting)})}
        )
    memories = {name: part.reset(part.settings.inert()) for name, part in settings.active.items()}
    return replace(settings, memories=memories)
