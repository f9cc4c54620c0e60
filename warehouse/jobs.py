"""How work over a whole corpus is done: in jobs that each fit some memory, and can run anywhere."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

INTERPRETER = 300_000_000  # bytes that Python, numba, pyarrow and their buffers take


@dataclass(frozen=True)
class Jobs:
    """`map(function, jobs)` runs them, and gives their results in order."""

    memory: int = 4_000_000_000
    map: Map = map

    @property
    def budget(self) -> int:
        """The bytes that are left for a job's own arrays."""
        return max(self.memory - INTERPRETER, self.memory // 4)


HERE = Jobs()
