"""The frequency study: a run, its control and their report."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...models.settings import Settings
from ...warehouse.files import fingerprint
from ...warehouse.store import WarehouseLike
from ..presets import PRESETS
from .training import prepare, train


def default_name(settings: Settings) -> str:
    """An unchanged preset's own name; otherwise one that other settings will not ask for."""
    presets = [name for name, preset in PRESETS.items() if preset() == settings]
    return presets[0] if presets else f"run-{fingerprint(asdict(settings))[:6]}"


def check_study(
    settings: Settings, name: str, control: str | None = None, *, warehouse: WarehouseLike = None
) -> str | None:
    """Refuse what cannot be done, and name the control. A run with no memory has none."""
    prepare(settings, name, warehouse=warehouse)
    if not settings.memories:
        return None
    prepare(settings.without_memory(), control := control or f"{name}-control", warehouse=warehouse)
    return control


def train_with_control(
    settings: Settings,
    name: str,
    control: str | None = None,
    axes: Mapping[str, Any] | None = None,
    *,
    warehouse: WarehouseLike = None,
) -> str:
    control = check_study(settings, name, control, warehouse=warehouse)
    train(settings, name, control=control, axes=axes, warehouse=warehouse)
    if control:
        train(settings.without_memory(), control, warehouse=warehouse)
    return name


def run(settings: Settings, name: str | None = None, *, warehouse: WarehouseLike = None) -> Path:
    """What `gramgap run` does, without Prefect. Returns the report's path."""
    from .reports import report

    name = train_with_control(settings, name or default_name(settings), warehouse=warehouse)
    return report(name, warehouse=warehouse)
