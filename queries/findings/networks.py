"""Curriculum runs, taken together with their other seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ..database import Database


@dataclass(frozen=True)
class Seeded:
    """One network, under the name of the first of its runs that was asked for."""

    run: str
    runs: list[str]  # of all its seeds
    criteria: pl.DataFrame  # its rows of the view `networks`; none until a seed has been tested

    @property
    def seeds(self) -> int:
        return self.criteria["seeds"][0] if len(self.criteria) else 0


def networks_of(database: Database, runs: Sequence[str]) -> list[Seeded]:
    """The database holds the runs and their other seeds."""
    catalog, rows = database.catalog, database.frame("from networks")
    variants = {name: catalog.variant(name, run) or run.id for name, run in catalog.runs.items()}
    found: dict[str, Seeded] = {}
    for run in runs:
        names = [name for name in variants if variants[name] == variants[run]]
        one_each = {catalog.runs[name].id: name for name in reversed([run, *names])}
        found.setdefault(variants[run], Seeded(run, [*one_each.values()], rows.filter(variant=variants[run])))
    return list(found.values())
