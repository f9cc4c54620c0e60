"""Remove runs and corpora, with whatever was stored for them alone."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from ..kernels.errors import GramgapError
from .catalog import Catalog
from .layout import writer_lock
from .relations import baseline_of, rivals_named
from .store import KINDS, NOUNS, Artefact, Kind, NamedKind, Warehouse

Key = tuple[Kind, str]
Name = tuple[NamedKind, str]

OF_SAMPLES = "frequencies", "matches", "baselines"  # these go with their sample, and never keep it


@dataclass(frozen=True)
class Removal:
    """What would go. Nothing does until `carry_out()`."""

    warehouse: Warehouse
    names: list[Name]
    artefacts: list[Key]  # each before those that it needs
    bytes: int

    def carry_out(self) -> None:
        """Names go first, so that a kill midway leaves nothing half there."""
        warehouse = self.warehouse
        with ExitStack() as locks:
            for id in (id for kind, id in self.artefacts if kind == "runs"):
                locks.enter_context(warehouse.lock(writer_lock(id)))
            for kind, name in self.names:
                warehouse.drop_name(kind, name)
                if kind == "runs":
                    for shown in warehouse.reported_as(name):
                        warehouse.report_path(shown).unlink(missing_ok=True)
                        shutil.rmtree(warehouse.tables_folder(shown), ignore_errors=True)
            for key in self.artefacts:
                warehouse.discard(*key)


def plan_removal(warehouse: Warehouse, names: Sequence[str], kind: NamedKind | None = None) -> Removal:
    warehouse.require()
    records: dict[Name, dict] = {
        (each, name): record for each in NOUNS for name, record in warehouse.names(each).items()
    }
    asked: list[Name] = [(_kind_of(warehouse, records, name, kind), name) for name in dict.fromkeys(names)]
    for counts in [baseline_of(warehouse, name) for each, name in asked if each == "runs"]:
        if counts and ("runs", counts) not in asked:
            asked.append(("runs", counts))
    left: dict[Name, dict] = {key: record for key, record in records.items() if key not in asked}
    stored: dict[Key, Artefact | None] = {(each, id): None for each in KINDS for id in warehouse.ids(each)}
    for key in stored:
        with suppress(GramgapError):  # a damaged artefact can be removed too
            stored[key] = warehouse.get(*key)
    needs = {key: _held_by(artefact) if artefact else set() for key, artefact in stored.items()}

    doomed: set[Key] = {(key[0], records[key]["id"]) for key in asked}
    doomed.difference_update((key[0], record["id"]) for key, record in left.items())  # it has another name
    while more := {key for key in stored if key not in doomed and needs[key] & doomed}:
        doomed |= more
    for (each, name), record in left.items():
        used = [
            *(("runs", rival) for rival in rivals_named(record).values()),
            ("corpora", record.get("corpus")),
        ]
        if each == "runs" and ((each, record["id"]) in doomed or set(used) & set(asked)):
            raise GramgapError(f"The run {name} depends on what you would remove. Name it too, or keep both.")
    for key in doomed:
        if key[0] == "runs" and (run := stored.get(key)) and Catalog(warehouse).state(run) == "running":
            raise GramgapError("That is in use by a run that is still going. Stop it first.")

    wanted = {need for key in stored if key not in doomed and key[0] not in OF_SAMPLES for need in needs[key]}
    doomed |= {need for key in doomed & stored.keys() for need in needs[key] if need[0] == "samples"} - wanted
    doomed |= {key for key in stored if key[0] in OF_SAMPLES and needs[key] & doomed}
    artefacts = sorted(doomed & stored.keys(), key=lambda key: (-KINDS.index(key[0]), -len(needs[key])))
    size = sum(path.stat().st_size for key in artefacts for path in warehouse.folder(*key).iterdir())
    derived: list[Name] = [key for key, record in left.items() if (key[0], record["id"]) in doomed]
    return Removal(warehouse, asked + derived, artefacts, size)


def _held_by(artefact: Artefact) -> set[Key]:
    awaited: list[Key] = [("samples", id) for id in artefact.manifest.get("awaits", ())]
    return {*artefact.needs, *awaited}


def _kind_of(warehouse: Warehouse, records: dict, name: str, kind: NamedKind | None) -> NamedKind:
    kinds: list[NamedKind] = [each for each in NOUNS if (each, name) in records and kind in (None, each)]
    if not kinds:
        warehouse.record(kind or "runs", name)  # which says what names there are
    if len(kinds) > 1:
        raise GramgapError(f"Both a run and a corpus are named {name!r}. Add --only run or --only corpus.")
    return kinds[0]
