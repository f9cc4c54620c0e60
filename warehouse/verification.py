"""Check every stored file against the manifest that lists it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from ..kernels.errors import GramgapError
from ..kernels.threads import on_all_cores
from .files import checksum, manifest_seal, read_json
from .layout import frequencies_id, matches_id
from .relations import probes_of
from .store import KINDS, MANIFEST, NOUNS, Artefact, Kind, Warehouse

MAKERS: dict[Kind, str] = {
    "corpora": "the `gramgap ingest` or `gramgap run` that made it",
    "vocabularies": "`gramgap reanalyze`",
    "counts": "`gramgap count`, or the command that used it",
    "samples": "the command that made its run",
    "frequencies": "`gramgap reanalyze`",
    "matches": "`gramgap reanalyze`",
    "baselines": "`gramgap reanalyze`",
    "runs": "the command that made it",
    "audits": "`gramgap audit`",
    "sums": "`gramgap reanalyze`",
}


@dataclass(frozen=True)
class Problem:
    path: Path
    fault: str
    remedy: str


def find_problems(warehouse: Warehouse) -> list[Problem]:
    warehouse.require()
    stored = [(kind, id) for kind in KINDS for id in warehouse.ids(kind)]
    found = on_all_cores(lambda each: _check(warehouse, *each), stored)
    return list(dict.fromkeys(chain(*found, _check_names(warehouse))))


def _check(warehouse: Warehouse, kind: Kind, id: str) -> list[Problem]:
    folder = warehouse.folder(kind, id)
    remedy = f"Restore it from a copy, or delete the folder {folder} and repeat {MAKERS[kind]}."
    try:
        artefact = warehouse.get(kind, id)
    except GramgapError:
        return [Problem(folder / MANIFEST, "is missing or unreadable", remedy)]
    if artefact.manifest.get("seal") != manifest_seal(artefact.manifest):
        return [Problem(folder / MANIFEST, "has been altered", remedy)]
    faults = {name: fault for name in artefact["files"] if (fault := _fault(artefact, name))}
    listed = warehouse.get(kind, id)["files"] if faults else {}  # a live run prunes its checkpoints
    problems = [Problem(folder / name, fault, remedy) for name, fault in faults.items() if name in listed]
    needs: list[Any] = artefact.needs
    if kind == "runs" and (order := artefact.manifest.get("order")):
        needs += [("frequencies", frequencies_id(id, order)) for each, id in needs if each == "samples"]
        if artefact.format > 1 and artefact["state"] == "finished":
            needs += [("matches", matches_id(id)) for id in probes_of(artefact)]
    return problems + [_gone(warehouse, *need) for need in needs if not warehouse.folder(*need).exists()]


def _fault(artefact: Artefact, name: str) -> str | None:
    path, entry = artefact.folder / name, artefact["files"][name]
    try:
        if (size := path.stat().st_size) < entry["bytes"]:
            return f"is truncated: it has {size:,} of {entry['bytes']:,} bytes"
        return None if checksum(path) == entry["sha256"] else "has been altered"
    except FileNotFoundError:
        return "is missing"


def _gone(warehouse: Warehouse, kind: Kind, id: str) -> Problem:
    return Problem(
        warehouse.folder(kind, id), "is missing", f"Restore it from a copy, or repeat {MAKERS[kind]}."
    )


def _check_names(warehouse: Warehouse) -> Iterator[Problem]:
    for kind in NOUNS:
        for path in warehouse.name_paths(kind):
            try:
                id = read_json(path, id=str)["id"]
            except GramgapError:
                yield Problem(path, "is unreadable", f"Delete it, and repeat {MAKERS[kind]}.")
                continue
            if not warehouse.folder(kind, id).exists():
                yield _gone(warehouse, kind, id)
