"""What every section of settings is made of. Reading them loads no torch."""

import re
from collections.abc import Collection
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any

from ..kernels.errors import require


def within(low: float, high: float, default: Any) -> Any:
    """A field whose number, or each of whose numbers, must lie in [low, high]."""
    return field(default=default, metadata={"range": (low, high)})


def default_of(setting: Field[Any]) -> Any:
    return setting.default if setting.default_factory is MISSING else setting.default_factory()


@dataclass(frozen=True)
class Section:
    """Checks the ranges that `within` declares."""

    def __post_init__(self) -> None:
        words = re.findall("[A-Z][a-z]*", type(self).__name__.removesuffix("Settings"))
        prefix = f"{'_'.join(words).lower()}." if words else ""
        for setting in fields(self):
            value = getattr(self, setting.name)
            if limits := setting.metadata.get("range"):
                low, high = limits
                values = value if isinstance(value, tuple) else [value]
                require(
                    all(low <= each <= high for each in values if isinstance(each, int | float)),
                    f"{prefix}{setting.name} must be from {low:,} to {high:,}, not {value}.",
                )


@dataclass(frozen=True)
class MemorySettings(Section):
    """A memory with many settings takes them as one of these, in place of keywords."""

    def inert(self) -> dict[str, str]:
        """Each setting that the others switch off, with the reason. `{}` stands for the section's name."""
        return {}

    def parts(self) -> list[str] | None:
        """The pathways that it can be retrained without, one by one. With none left, it is switched off."""
        return None

    def without(self, parts: Collection[str]) -> dict[str, Any]:
        """The settings that leave these parts out."""
        return {}

    def all_but(self, *names: str) -> list[str]:
        return [each.name for each in fields(self) if each.name not in names]
