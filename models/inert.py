"""Which settings others switch off. Changing one is refused, and a run's fingerprint ignores it."""

from dataclasses import fields, replace

from .settings import Settings


def inert_settings(settings: Settings) -> dict[str, str]:
    """Each key that has no effect, with the reason."""
    tables, matrices, probe = settings.tables, settings.matrices, settings.probe

    def section(name: str, *but: str) -> list[str]:
        return [f"{name}.{each.name}" for each in fields(getattr(settings, name)) if each.name not in but]

    rules = [
        (settings.corpus is not None, section("builtin"), "the run has a corpus of its own"),
        (settings.data.layout != "blocks", section("blocks"), 'data.layout is not "blocks"'),
        (tables.addressing == "exact", ["tables.rows", "tables.hashes"], "exact addressing sizes the tables"),
        (tables.injection == "input", ["tables.layer"], 'tables.injection is "input"'),
        (
            tables.optimizer != "adamw",
            ["tables.beta1", "tables.weight_decay"],
            'tables.optimizer is not "adamw"',
        ),
        (tables.optimizer == "sgd", ["tables.beta2"], 'tables.optimizer is "sgd"'),
        (not tables.orders, section("tables", "orders"), "tables.orders is empty"),
        (not matrices.c, ["matrices.candidates"], "matrices.c is false"),
        (
            not (matrices.d or matrices.c),
            section("matrices", "d", "c"),
            "matrices.d and matrices.c are false",
        ),
        (settings.train.steps is not None, ["train.epochs"], "train.steps sets the length"),
        (bool(probe.steps), ["probe.per_epoch"], "probe.steps lists the steps"),
        (not probe.trace, ["probe.trace_batches"], "probe.trace is false"),
    ]
    return {key: reason for applies, keys, reason in rules if applies for key in keys}


def essentials(settings: Settings) -> Settings:
    """With every inert setting at its default, so that runs which cannot differ are one run."""
    for key in inert_settings(settings):
        name, setting = key.split(".")
        section = getattr(settings, name)
        settings = replace(
            settings, **{name: replace(section, **{setting: getattr(type(section)(), setting)})}
        )
    return settings
