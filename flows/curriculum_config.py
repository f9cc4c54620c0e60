"""A curriculum's settings: from a preset, a TOML file and `--set` pairs, and as a run stores them."""

import json
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..kernels.errors import require
from ..models.curriculum.settings import CurriculumSettings
from ..models.designs import Part
from ..warehouse.configs import dotted
from .config import Find, beside, choose_preset, read_toml, with_fields
from .presets import CURRICULA
from .sections import anchored, changed_part, nested, section_of


def configure_curriculum(
    preset: str | None = None, changes: Mapping[str, Any] | None = None, *, file: str | Path | None = None
) -> CurriculumSettings:
    """The preset (`full` unless named here or in the file), then the file, then `changes` by dotted key."""
    from_file = beside(file, read_toml(file)) if file else {}
    named_in_file = from_file.pop("preset", "full")
    return with_changes(choose_preset(preset or named_in_file, CURRICULA), from_file, changes or {})


def with_changes(base: CurriculumSettings, *layers: Mapping[str, Any]) -> CurriculumSettings:
    """`network` and `network.use` both name the network. Any other `network.KEY` is one of its settings."""
    core, of_network = {}, {}
    for key, value in (each for layer in layers for each in dotted(layer)):
        section, _, inner = key.partition(".")
        if section != "network":
            core[key] = value
        elif inner or value != {}:
            of_network[inner or "use"] = value
    network = base.network
    if (use := of_network.pop("use", None)) is not None:
        require(isinstance(use, str), "network must be text, such as general or my_network.py:MyNetwork.")
        network = Part.find(anchored(use, Path()), "networks")
    return replace(with_fields(base, core), network=changed_part("network", network, nested(of_network)))


def as_config(settings: CurriculumSettings) -> dict[str, Any]:
    own = section_of("network", settings.network)
    config = {each.name: getattr(settings, each.name) for each in fields(settings)}
    return json.loads(json.dumps(config | {"network": own.pop("use"), "network_settings": own}))


def from_config(config: Mapping[str, Any], find: Find) -> CurriculumSettings:
    core = dict(config)
    network = find("network", core.pop("network"), "networks")
    own = core.pop("network_settings")
    return replace(with_fields(CurriculumSettings(), core), network=changed_part("network", network, own))
