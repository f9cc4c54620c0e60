"""Jobs over a whole corpus, as a user asks for them and sees them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ..kernels.errors import GramgapError
from ..warehouse.jobs import Jobs, Map
from .progress import bar

LEAST_MEMORY = 1_000_000
PHASES = {"count_whole": "count", "spill_chunk": "spill", "merge_ranges": "merge", "match_stretch": "match"}


def shown_jobs(what: str, memory: str | int = "4GB", map: Map = map) -> Jobs:
    """Each round of jobs has a progress bar."""

    def shown(work: Callable[[Any], Any], jobs: list[Any]) -> Iterator[Any]:
        with bar(f"{PHASES[work.__name__]} {what}", len(jobs)) as update:
            for done, result in enumerate(map(work, jobs), 1):
                update(done)
                yield result

    return Jobs(_bytes(memory), shown)


def _bytes(memory: str | int) -> int:
    size = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not size:
        raise GramgapError(f"{memory!r} is not an amount of memory. Write it as 4GB, 1.5GiB or 800MB.")
    number, prefix, binary = size.groups()
    total = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    if total < LEAST_MEMORY:
        raise GramgapError(f"Counting needs at least 1MB of memory, not {total:,} bytes. Write it as 4GB.")
    return total
