"""Jobs over a whole corpus, as a user asks for them and sees them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ...kernels.errors import GramgapError
from ...warehouse.jobs import Jobs, Map
from ..progress import bar

MEMORY = "4GB"
LEAST_MEMORY = 1_000_000
PHASES = {"count_whole": "count", "spill_chunk": "spill", "merge_ranges": "merge", "match_stretch": "match"}


def jobs_within(memory: str | int = MEMORY, map: Map = map) -> Jobs:
    return Jobs(_bytes(memory), map)


def shown(jobs: Jobs, what: str) -> Jobs:
    """Each round of jobs has a progress bar."""

    def with_bar(work: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        with bar(f"{PHASES[work.__name__]} {what}", len(items)) as update:
            for done, result in enumerate(jobs.map(work, items), 1):
                update(done)
                yield result

    return Jobs(jobs.memory, with_bar)


def _bytes(memory: str | int) -> int:
    size = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not size:
        raise GramgapError(f"{memory!r} is not an amount of memory. Write it as 4GB, 1.5GiB or 800MB.")
    number, prefix, binary = size.groups()
    total = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    if total < LEAST_MEMORY:
        raise GramgapError(f"Counting needs at least 1MB of memory, not {total:,} bytes. Write it as 4GB.")
    return total
