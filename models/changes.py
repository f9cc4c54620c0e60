"""What stands for settings in a run's key: those that differ from their defaults, as JSON.

A setting that is added later therefore changes no key.
"""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from .designs import Part
from .sections import default_of
from .settings import USUAL_MEMORIES, Settings


def changes(settings: Any) -> Any:
    if isinstance(settings, Settings):
        return _of_fields(replace(settings, memories=USUAL_MEMORIES)) | _of_memories(settings)
    if isinstance(settings, Part):
        return {"use": settings.code} | changes(settings.changes)
    if isinstance(settings, tuple | list):
        return [changes(each) for each in settings]
    if isinstance(settings, Mapping):
        return {key: changes(value) for key, value in settings.items()}
    if isinstance(settings, os.PathLike):
        return os.fspath(settings)
    if is_dataclass(settings):
        return _of_fields(settings)
    return int(settings) if isinstance(settings, float) and settings.is_integer() else settings


def _of_fields(section: Any) -> dict[str, Any]:
    values = {each: getattr(section, each.name) for each in fields(section)}
    return {each.name: changes(value) for each, value in values.items() if value != default_of(each)}


def _of_memories(settings: Settings) -> dict[str, Any]:
    """A usual memory stands by its changes alone. One that is absent is one that was switched off."""
    usual_but_off, found = Settings().without_memory().memories, {}
    for name, part in {**usual_but_off, **settings.active}.items():
        if name not in USUAL_MEMORIES or part.use != name:
            found[name] = changes(part)
        elif part.changes:
            found[name] = changes(part.changes)
    return found
