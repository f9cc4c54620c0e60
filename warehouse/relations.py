"""How runs belong together: a run and its control, its retrains, and the seeds of one design."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..kernels.errors import GramgapError
from .configs import split_differences, split_seeds
from .files import differing, fingerprint
from .outdated import MEMORIES_BEFORE_3, full_config
from .store import Artefact, Warehouse, check_name

# What decides no loss, or is compared by what it resolves to.
BOOKKEEPING = ("corpus", "builtin.", "data.tokens", "fork", "probe.", "train.checkpoints", "train.precision")


def check_control(name: str, control: str | None) -> None:
    if control is not None and check_name(control) == name:
        raise GramgapError(f"{name} cannot be its own control. Name the run that has no memory.")


def with_controls(warehouse: Warehouse, runs: Sequence[str]) -> list[str]:
    """The runs, then those of their controls that exist."""
    controls = [warehouse.record("runs", run).get("control") for run in runs]
    return list(
        dict.fromkeys([*runs, *(each for each in controls if each and warehouse.has_name("runs", each))])
    )


def probes_of(run: Artefact) -> list[str]:
    """The samples that its gaps are of."""
    return sorted({file["sample"] for file in run["files"].values() if file["table"] == "scores"})


def baseline_of(warehouse: Warehouse, name: str) -> str | None:
    """The name of the run `RUN-counts`, if there is one."""
    counts = warehouse.record("runs", name).get("counts")
    is_there = counts and warehouse.has_name("runs", counts)
    return counts if is_there and warehouse.record("runs", str(counts)).get("baseline_of") == name else None


def retrains_of(run: Artefact, record: Mapping[str, Any]) -> dict[str, str]:
    """By pathway, the variant that lacks it."""
    return run.manifest.get("retrains", {}) | record.get("retrains", {})


def note_retrain(warehouse: Warehouse, name: str, pathway: str, variant: str) -> None:
    """A manifest foresees every set of whole memories, but not every mix of one order's several tables."""
    record, run = warehouse.record("runs", name), warehouse.named("runs", name)
    if variant not in retrains_of(run, record).values():
        warehouse.give_name("runs", name, run.id, retrains=record.get("retrains", {}) | {pathway: variant})


def with_retrains(warehouse: Warehouse, names: Sequence[str]) -> list[str]:
    """The runs, and all that differ from one of them only in their seed or in lacking some pathways."""
    variants = set()
    for name in names:
        run, record = warehouse.named("runs", name), warehouse.record("runs", name)
        variants |= {run.manifest.get("variant"), *retrains_of(run, record).values()} - {None}
    related = [name for name, _, run in _whole_runs(warehouse) if run.manifest.get("variant") in variants]
    return list(dict.fromkeys([*names, *related]))


def _whole_runs(warehouse: Warehouse) -> Iterator[tuple[str, dict[str, Any], Artefact]]:
    for name in warehouse.name_list("runs"):
        with suppress(GramgapError):  # damage to an unrelated run is no reason to fail
            record = warehouse.record("runs", name)
            yield name, record, warehouse.get("runs", record["id"])


def recorded_variants(warehouse: Warehouse) -> dict[str, str]:
    """By name, what recorded runs whose configs differ only in their seed have in common.

    Two that state the very same seed too must differ in something unstated. Then only their names can tell.
    """
    designs: dict[str, dict[str, list[Any]]] = defaultdict(dict)
    for name, record, run in _whole_runs(warehouse):
        if run.manifest.get("study") == "recorded":
            design, seeds = split_seeds(run["config"])
            if seeds:
                designs[fingerprint(run["corpus_id"], run["order"], design, "control" in record)][name] = (
                    seeds
                )
    variants = {}
    for design, runs in designs.items():
        repeated = len(set(map(fingerprint, runs.values()))) < len(runs)
        for name, seeds in runs.items():
            stem = [part if part not in map(str, seeds) else None for part in re.split(r"(\d+)", name)]
            variants[name] = fingerprint(design, stem if repeated else None)
    return variants


class Differences(NamedTuple):
    switches: list[str]  # the keys of a user's config that stand for the memory
    confounds: list[str]  # all else that differs, and would be credited to the memory


def differences(run: Artefact, record: Mapping[str, Any], control: Artefact) -> Differences:
    """What sets a run apart from its control."""
    others = ["corpus"] if run.manifest.get("corpus_id") != control.manifest.get("corpus_id") else []
    if run["study"] != control["study"]:
        return Differences([], others)
    if run["study"] == "frequency":
        return Differences([], others + _trained_apart(run, control))
    switches, rest = split_differences(run["config"], control["config"], record.get("memory_keys", ()))
    return Differences(switches, others + rest)


def _trained_apart(run: Artefact, control: Artefact) -> list[str]:
    resolved = [
        {"precision": each["runtime"]["precision"], "code": each.manifest.get("code")}
        for each in (run, control)
    ]
    if control["variant"] in run["retrains"].values() and control["seed"] == run["seed"]:
        return differing(*resolved)
    memories = [name for each in (run, control) for name in each.manifest.get("memories", MEMORIES_BEFORE_3)]
    ignored = BOOKKEEPING if control["retrains"] else (*BOOKKEEPING, *(f"{name}." for name in memories))
    keys = differing(deciding_config(run), deciding_config(control))
    return [key for key in keys if not key.startswith(ignored)] + differing(*resolved)


def deciding_config(run: Artefact) -> dict[str, Any]:
    return with_code(full_config(run), run.manifest.get("sources", {}))


def with_code(config: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, Any]:
    """With what a user's code does in place of where it lies."""
    config = dict(config)
    for section, code in sources.items():
        if section == "backbone":
            config["model"] = config["model"] | {"backbone": code}
        else:
            config[section] = {key: value for key, value in config[section].items() if key != "use"} | {
                "code": code
            }
    return config
