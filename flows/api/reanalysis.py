"""Rebuild tables and reports from stored rows alone. Nothing here loads torch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...kernels.errors import GramgapError
from ...queries.database import Database, definitions
from ...warehouse.catalog import Catalog, with_controls, with_retrains
from ...warehouse.files import checksum, fingerprint, read_json, replacing, write_json
from ...warehouse.samples import store_frequencies
from ...warehouse.store import Warehouse, WarehouseLike, package_version
from .reports import report, report_name

TABLES = {
    "curriculum": ["stages", "audits"],
    None: ["outcomes", "gap_by_bin", "gap_by_frequency", "versus_control", "audits"],
}


@dataclass(frozen=True)
class Rebuilt:
    name: str  # of a run, or of a user's query
    changed: bool
    path: Path
    headline: Path | None  # a run's first table


def reanalyze(
    *runs: str,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    sql: str | os.PathLike[str] | None = None,
    warehouse: WarehouseLike = None,
) -> list[Rebuilt]:
    """Each run's tables and report, then the result of each `.sql` file in the folder `sql`.

    By default, of every finished run that is no other's control. What has not changed is left alone.
    """
    warehouse = Warehouse(warehouse)
    warehouse.require()
    queries = _read_queries(Path(sql)) if sql else {}
    everything = Catalog(warehouse)
    finished = [name for name, run in everything.runs.items() if run["state"] == "finished"]
    controls = {record.get("control") for record in everything.records.values()}
    names = list(runs) or [name for name in finished if name not in controls]
    for sample, at in _samples(Catalog(warehouse, with_controls(warehouse, names) if runs else None, order)):
        store_frequencies(warehouse, warehouse.get("samples", sample), at)

    def refresh(
        name: str, folder: str, about: Sequence[str], text: str, write: Callable[[Database, Path], list[Path]]
    ) -> Rebuilt:
        catalog, tables = Catalog(warehouse, about), warehouse.tables_folder(report_name(folder, order, bins))
        stored = [[each, catalog.records[each], run["seal"]] for each, run in catalog.runs.items()]
        audits = [audit.id for _, _, audit in catalog.audits]
        corpora = [warehouse.ids("counts"), warehouse.names("corpora")] if text else []
        inputs = fingerprint(
            bool(text and runs), stored, audits, corpora, text, definitions(), package_version()
        )
        stamp = tables / ".made-from.json"
        made: dict[str, Any] = read_json(stamp) if stamp.exists() else {}
        paths = [warehouse.root / path for path in made.get("files", {})]
        if (
            made.get("inputs") == inputs
            and all(path.exists() for path in paths)
            and list(map(checksum, paths)) == list(made["files"].values())
        ):
            return Rebuilt(name, False, paths[-1], None if text else paths[0])
        scope = (about if runs else None) if text else with_controls(warehouse, about[:1])
        paths = write(Database(warehouse, scope, order=order, bins=bins), tables)
        write_json(
            stamp,
            {
                "inputs": inputs,
                "files": {str(path.relative_to(warehouse.root)): checksum(path) for path in paths},
            },
        )
        return Rebuilt(name, True, paths[-1], None if text else paths[0])

    def of_run(name: str) -> Rebuilt:
        def write(database: Database, folder: Path) -> list[Path]:
            views = TABLES.get(database.catalog.runs[name]["study"], TABLES[None])
            tables = [_write(database, f"from {view}", folder / f"{view}.parquet") for view in views]
            return [*tables, report(name, order=order, bins=bins, warehouse=warehouse)]

        return refresh(name, name, with_controls(warehouse, with_retrains(warehouse, name)), "", write)

    def of_query(path: Path, text: str) -> Rebuilt:
        def write(database: Database, folder: Path) -> list[Path]:
            try:
                return [_write(database, text, folder / f"{path.stem}.parquet")]
            except GramgapError as error:
                raise GramgapError(f"{path}: {error}") from error

        about = with_controls(warehouse, names) if runs else list(everything.records)
        return refresh(
            path.name,
            f"sql.{path.stem}" if path.stem.isidentifier() else f"sql.{fingerprint(path.name)[:6]}",
            about,
            text,
            write,
        )

    return [*map(of_run, names), *(of_query(path, text) for path, text in queries.items())]


def _samples(catalog: Catalog) -> list[tuple[str, int]]:
    return [(sample, order) for sample, order in catalog.used(False) | catalog.used(True) if order]


def _write(database: Database, query: str, path: Path) -> Path:
    rows = database.frame(query)
    with replacing(path) as draft:
        rows.write_parquet(draft)
    return path


def _read_queries(folder: Path) -> dict[Path, str]:
    paths = sorted(folder.glob("*.[sS][qQ][lL]"))
    if not paths:
        raise GramgapError(f"{folder} is not a folder that holds .sql files.")
    queries = {}
    for path in paths:
        try:
            queries[path] = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise GramgapError(f"{path} is not UTF-8: {error.reason}. Save it as UTF-8.") from error
    return {path: text for path, text in queries.items() if text.strip()}
