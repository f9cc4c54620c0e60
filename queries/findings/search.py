"""Whether a search over learning rates was wide enough."""

from collections import Counter
from collections.abc import Sequence

from ..database import Database
from ..wording import listed

TUNED = {"backbone": "the control", "memory": "the memory", "params": "the rival params"}


def search_remark(database: Database, runs: Sequence[str]) -> str | None:
    """`runs` has one run of each design. A side whose best rate may lie outside the search is undertuned."""
    records = database.catalog.records
    designs = Counter(each for run in runs for each in records[run].get("search_ends", {}).items())
    choices = []
    for (rate, end), count in sorted(designs.items()):
        where = f" in {count} of {len(runs)} designs" if len(runs) > 1 else ""
        choices.append(f"its {end} factor for {TUNED[rate]}{where}")
    if not choices:
        return None
    return f"The search chose {listed(choices)}. A better rate may lie beyond its range."
