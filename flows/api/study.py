"""The frequency study: a run, its control and their report."""

from dataclasses import asdict
from pathlib import Path

from ...models.settings import Settings
from ...warehouse.files import fingerprint
from ...warehouse.store import WarehouseLike
from ..presets import PRESETS
from .reports import report
from .training import prepare, train


def default_name(settings: Settings) -> str:
    """An unchanged preset's own name; otherwise one that other settings will not ask for."""
    presets = [name for name, preset in PRESETS.items() if preset() == settings]
    return presets[0] if presets else f"run-{fingerprint(asdict(settings))[:6]}"


def control_name(settings: Settings, name: str) -> str | None:
    """A run with no memory is its own control."""
    return f"{name}-control" if settings.memories else None


def check_study(settings: Settings, name: str, *, warehouse: WarehouseLike = None) -> None:
    prepare(settings, name, warehouse=warehouse)
    if control := control_name(settings, name):
        prepare(settings.without_memory(), control, warehouse=warehouse)


def train_with_control(settings: Settings, name: str, *, warehouse: WarehouseLike = None) -> str:
    check_study(settings, name, warehouse=warehouse)
    control = control_name(settings, name)
    train(settings, name, control=control, warehouse=warehouse)
    if control:
        train(settings.without_memory(), control, warehouse=warehouse)
    return name


def run(settings: Settings, name: str | None = None, *, warehouse: WarehouseLike = None) -> Path:
    """What `gramgap run` does, without Prefect. Returns the report's path."""
    name = train_with_control(settings, name or default_name(settings), warehouse=warehouse)
    return report(name, warehouse=warehouse)
