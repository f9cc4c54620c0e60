"""A named corpus that earlier readers made: kept if today's readers give the same, and refused if not."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ...kernels.errors import GramgapError
from ..files import checksum
from ..store import Artefact, Warehouse
from .request import READERS_VERSION


def standing_id(warehouse: Warehouse, name: str, id: str, write: Callable[[Path], dict[str, Any]]) -> str:
    """The id under which to keep the request `id`: the name's own, if that corpus is what `write` gives.

    Runs and counts refer to the name's id, so it must not change. Its record lists the requests found equal.
    """
    if name not in (path.stem for path in warehouse.name_paths("corpora")):
        return id
    record = warehouse.record("corpora", name)
    known = record.get("same_as", [])
    if id in known:
        return record["id"]
    if not warehouse.has("corpora", record["id"]):
        return id
    stored = warehouse.get("corpora", record["id"])
    if stored.manifest.get("readers_version") == READERS_VERSION:
        return id
    with warehouse.lock(f"corpora-{id}"), warehouse.scratch(f"corpora-{id}") as draft:
        is_same = _is_same(stored, draft, write(draft))
    if not is_same:
        raise GramgapError(
            f"The corpus {name!r} is not what these files give now: it was made from other inputs, or an "
            "earlier gramgap read them differently. Ingest them under another name, or remove it and "
            f"its runs with `gramgap rm {name}` and ingest again. Until then it stays usable as it is."
        )
    warehouse.give_name("corpora", name, stored.id, same_as=[*known, id])
    return stored.id


def _is_same(stored: Artefact, draft: Path, facts: dict[str, Any]) -> bool:
    if any(stored.manifest.get(fact) != facts[fact] for fact in ("vocab_size", "separator")):
        return False
    paths = list(draft.iterdir())
    return {path.name for path in paths} == stored["files"].keys() and all(
        _is_same_file(stored, path) for path in paths
    )


def _is_same_file(stored: Artefact, path: Path) -> bool:
    if path.suffix == ".parquet":  # its bytes depend on the version of pyarrow
        return pq.ParquetFile(path).read().equals(pq.ParquetFile(stored.path(path.name)).read())
    return checksum(path) == stored["files"][path.name]["sha256"]
