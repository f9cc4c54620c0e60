"""Curriculum runs, taken together with their other seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ..database import Database


@dataclass(frozen=True)
class Seeded:
    """One network, under the name of the first of its runs that was asked for."""

    run: str
    runs: list[str]  # of its seeds, one name each
    failed: list[str]  # those of them whose training failed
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
        seeds = sorted(one_each.values(), key=lambda name: catalog.runs[name]["seed"])
        failed = [name for name in seeds if catalog.runs[name]["state"] == "failed"]
        found.setdefault(variants[run], Seeded(run, seeds, failed, rows.filter(variant=variants[run])))
    return list(found.values())


def side_by_side(networks: Sequence[Seeded], labels: Mapping[str, str]) -> pl.DataFrame:
    """A row for each that has been tested."""
    rows = [
        {
            "run": labels.get(each.run, each.run),
            "network": network_name(first["network"]),
            "seeds": each.seeds,
            "parameters": first["parameters"],
            "seconds": first["seconds"] and round(first["seconds"]),
            "dev_accuracy": first["dev_accuracy"],
            "criteria_passed": each.criteria["passed"].sum(),
        }
        for each in networks
        for first in each.criteria.head(1).iter_rows(named=True)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def network_name(use: str) -> str:
    """A user's class, without the path of its file."""
    return use.rpartition(":")[2]
