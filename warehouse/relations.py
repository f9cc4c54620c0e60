"""How runs belong together: a run and its rivals, its retrains, and the seeds of one design."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..kernels.errors import GramgapError, require
from .configs import split_seeds
from .files import fingerprint
from .store import Artefact, Warehouse, check_name

FROM_ELSEWHERE = "recorded", "imported"  # their configs are the user's own
MOST_SEEDS = 100
BUDGETS = "params", "flops", "time"  # the rivals that are given as much of something as the run had


def check_control(name: str, control: str | None) -> None:
    if control is not None and check_name(control) == name:
        raise GramgapError(f"{name} cannot be its own control. Name the run that has no memory.")


def check_budgets(budgets: Iterable[str]) -> None:
    for budget in budgets:
        require(budget in BUDGETS, f"There is no rival {budget!r}. Choose from {', '.join(BUDGETS)}.")


def rivals_named(record: Mapping[str, Any]) -> dict[str, str]:
    """By kind, the runs that a run's record sets it against. They need not exist yet."""
    named = {"control": record.get("control")} | {each: record.get(f"against_{each}") for each in BUDGETS}
    return {kind: name for kind, name in named.items() if name}


def naming_rivals(name: str, control: str | None, against: Mapping[str, str] | None = None) -> dict[str, str]:
    """What the record of the run `name` says of them."""
    against = against or {}
    check_budgets(against)
    for rival in control, *against.values():
        check_control(name, rival)
    require(bool(control) or not against, f"{name} needs a control before it can have other rivals.")
    return ({"control": control} if control else {}) | {f"against_{kind}": against[kind] for kind in against}


def with_controls(warehouse: Warehouse, runs: Sequence[str]) -> list[str]:
    """The runs, then those of their controls that exist."""
    controls = [warehouse.record("runs", run).get("control") for run in runs]
    return list(
        dict.fromkeys([*runs, *(each for each in controls if each and warehouse.has_name("runs", each))])
    )


def sweep_named(warehouse: Warehouse, names: Sequence[str]) -> list[str]:
    """The runs of a sweep, if `names` is just that sweep's, and no run's. Numbers in them sort by value."""
    if len(names) != 1 or warehouse.has_name("runs", names[0]):
        return []
    members = [
        name for name, record in warehouse.names("runs").items() if _sweep_of(name, record) == names[0]
    ]
    return sorted(members, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _sweep_of(name: str, record: Mapping[str, Any]) -> str | None:
    """A member is named `SWEEP.ARM,KEY=VALUE,...`, or if that is too long, `SWEEP.FINGERPRINT`."""
    if (axes := record.get("axes")) is None:
        return None
    arm = [f"{re.escape(axes['arm'])}(,|$)"] if "arm" in axes else []
    openings = arm or [f"{re.escape(key)}=" for key in [*axes, "seed"]]
    found = re.match(rf"(.+?)\.({'|'.join(openings)}|[0-9a-f]{{8}}$)", name)
    return found[1] if found else None


def probes_of(run: Artefact) -> list[str]:
    """The samples that its gaps are of."""
    return sorted({file["sample"] for file in run.files_of("scores").values()})


def baseline_of(warehouse: Warehouse, name: str) -> str | None:
    """The name of the run `RUN-counts`, if there is one."""
    counts = warehouse.record("runs", name).get("counts")
    is_there = counts and warehouse.has_name("runs", counts)
    return counts if is_there and warehouse.record("runs", str(counts)).get("baseline_of") == name else None


def variant_of(run: Artefact, record: Mapping[str, Any]) -> str | None:
    """A curriculum's is in its record, so that a run from before there were seeds can join its own."""
    return run.manifest.get("variant") or record.get("variant")


def retrains_of(run: Artefact, record: Mapping[str, Any]) -> dict[str, str]:
    """By pathway, the variant that lacks it."""
    return run.manifest.get("retrains", {}) | record.get("retrains", {})


def note_retrain(warehouse: Warehouse, name: str, pathway: str, variant: str) -> None:
    """A manifest foresees every set of whole memories, but not every mix of one order's several tables."""
    record = warehouse.record("runs", name)
    run = warehouse.named("runs", name)
    if variant not in retrains_of(run, record).values():
        warehouse.give_name("runs", name, run.id, retrains=record.get("retrains", {}) | {pathway: variant})


def with_retrains(warehouse: Warehouse, names: Sequence[str]) -> list[str]:
    """The runs, and all that differ from one of them only in their seed or in lacking some pathways."""
    variants = set()
    for name in names:
        run = warehouse.named("runs", name)
        record = warehouse.record("runs", name)
        variants |= {variant_of(run, record), *retrains_of(run, record).values()} - {None}
    related = [name for name, record, run in _whole_runs(warehouse) if variant_of(run, record) in variants]
    return list(dict.fromkeys([*names, *related]))


def with_related(warehouse: Warehouse, names: Sequence[str]) -> list[str]:
    """All that the runs' verdicts and benefits rest on: their seeds, retrains, and the rivals of those."""
    names = with_retrains(warehouse, names)
    variants = stated_variants(warehouse)
    ours = {variants[name] for name in names if name in variants}
    names += [name for name, variant in variants.items() if variant in ours]
    rivals = [rival for name in names for rival in rivals_named(warehouse.record("runs", name)).values()]
    return list(dict.fromkeys([*names, *(each for each in rivals if warehouse.has_name("runs", each))]))


def _whole_runs(warehouse: Warehouse) -> Iterator[tuple[str, dict[str, Any], Artefact]]:
    for name in warehouse.name_list("runs"):
        with suppress(GramgapError):  # damage to an unrelated run is no reason to fail
            record = warehouse.record("runs", name)
            yield name, record, warehouse.get("runs", record["id"])


def stated_variants(warehouse: Warehouse) -> dict[str, str]:
    """By name, what runs from elsewhere whose configs differ only in their seed have in common.

    Two finished ones that state the very same seed too must differ in something unstated. Then only their
    names can tell.
    """
    designs: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    finished = set()
    for name, record, run in _whole_runs(warehouse):
        design, seeds = (
            split_seeds(run["config"]) if run.manifest.get("study") in FROM_ELSEWHERE else ({}, [])
        )
        if seeds:
            designs[fingerprint(run["corpus_id"], run["order"], design, "control" in record)][name] = seeds
            finished |= {name} if run["state"] == "finished" else set()
    variants = {}
    for design, runs in designs.items():
        stated = [fingerprint(seeds) for name, seeds in runs.items() if name in finished]
        for name, seeds in runs.items():
            variants[name] = fingerprint(
                design, _less_seed(name, seeds) if len({*stated}) < len(stated) else None
            )
    return variants


def _less_seed(name: str, seeds: Sequence[Any]) -> list[str]:
    """Its parts, less the last number that is one of its seeds."""
    parts = re.split(r"(\d+)", name)
    places = [at for at, part in enumerate(parts) if part in map(str, seeds)]
    return [part for at, part in enumerate(parts) if at not in places[-1:]]
