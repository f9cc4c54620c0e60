"""Which members of a study have failed, and why."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from .. import progress
from ..sweep import Member
from .graph import reason


@dataclass
class Failures:
    keep_going: bool  # whether the others go on when one member fails
    reasons: dict[str, str] = field(default_factory=dict)  # by member

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.keep_going:
                raise
            self.reasons.setdefault(name, reason(error))

    def add(self, refused: Mapping[str, str]) -> None:
        """Those of a planning step, which may have run on another machine."""
        for name, why in refused.items():
            progress.note(f"plan {name} failed: {why}")
        self.reasons |= refused

    def spared(self, members: Iterable[Member]) -> list[Member]:
        return [member for member in members if member.name not in self.reasons]
