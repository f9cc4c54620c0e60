"""Rebuild tables and reports from stored rows alone. Nothing here loads torch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...kernels.errors import GramgapError
from ...queries.database import Database, definitions
from ...warehouse.catalog import Catalog
from ...warehouse.corpus import Corpus
from ...warehouse.files import checksum, fingerprint, read_json, replacing, write_json
from ...warehouse.frequencies import store_frequencies
from ...warehouse.jobs import Jobs
from ...warehouse.relations import with_controls, with_related
from ...warehouse.store import Warehouse, WarehouseLike, package_version
from ...warehouse.vocabulary import store_vocabulary
from ..studies.analysis import analyse_run, match_run, sum_run
from ..studies.graph import IN_PROCESS, Runner, Step
from ..studies.jobs import MEMORY, jobs_within, shown
from ..studies.reports import report, report_name

TABLES = {
    "curriculum": ["stages", "audits", "readouts"],
    None: [
        "outcomes",
        "gap_by_bin",
        "gap_by_frequency",
        "versus_control",
        "versus_counts",
        "verdicts",
        "costs",
        "leakage",
        "audits",
    ],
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
    keep_leaked: bool = False,
    memory: str | int = MEMORY,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> list[Rebuilt]:
    """Each run's tables and report, then the result of each `.sql` file in the folder `sql`.

    By default, of every finished run that is no other's rival, baseline or search. A run that lacks its
    matches or its count baseline gets them first, in jobs of at most `memory`. What has not changed is
    left alone.
    """
    warehouse = Warehouse(warehouse)
    warehouse.require()
    queries = _read_queries(Path(sql)) if sql else {}
    everything = Catalog(warehouse)
    finished = [
        name
        for name, run in everything.runs.items()
        if run["state"] == "finished" and run["study"] != "counts"
    ]
    serving = everything.rivals | {
        name for name, record in everything.records.items() if "search_of" in record
    }
    names = list(runs) or [name for name in finished if name not in serving]
    scope = with_controls(warehouse, names) if runs else None
    reported = [name for name in names if name in finished and name not in serving]
    catalog = Catalog(warehouse, scope, order)
    jobs = jobs_within(memory, runner.map)
    probe = Step("probe", "what is missing", partial(_add_missing, catalog, reported, jobs))

    rebuilder = _Rebuilder(warehouse, order, bins, keep_leaked)
    reports = [
        *(Step("report", name, partial(rebuilder.run, name), [probe]) for name in names),
        *(
            Step("report", path.name, partial(rebuilder.query, path, text, scope), [probe])
            for path, text in queries.items()
        ),
    ]
    outcomes = runner.run([probe, *reports])
    return [outcomes[step]() for step in reports]


def _add_missing(catalog: Catalog, reported: Sequence[str], jobs: Jobs) -> None:
    """Whatever the corpus knows of these runs, and another order or an earlier gramgap left out."""
    warehouse = catalog.warehouse
    for name, id in catalog.corpora.items():
        store_vocabulary(warehouse, Corpus(name, catalog.get("corpora", id)))
    related = catalog.widened(with_related)
    uses = related.uses(False) | catalog.uses(True)
    for order in sorted({use.order for use in uses if use.order}):
        samples = [catalog.get("samples", use.sample) for use in uses if use.order == order]
        store_frequencies(warehouse, samples, order, shown(jobs, "contexts"))
    for name, run in related.runs.items():
        if catalog.order(run) and name in reported:
            analyse_run(warehouse, name, jobs, named=True)
        elif catalog.order(run):
            match_run(warehouse, name, jobs)
    for name, run in catalog.runs.items():
        if order := catalog.order(run):
            sum_run(warehouse, name, jobs, order)


@dataclass(frozen=True)
class _Rebuilder:
    warehouse: Warehouse
    order: int | None
    bins: Sequence[int] | None
    keep_leaked: bool

    def run(self, name: str) -> Rebuilt:
        """Its main views as Parquet, and its report."""
        warehouse, folder = self.warehouse, self._folder(name)

        def write() -> list[Path]:
            database = self._database(with_controls(warehouse, [name]))
            views = TABLES.get(database.catalog.runs[name]["study"], TABLES[None])
            tables = [_write(database, _marked(view), folder / f"{view}.parquet") for view in views]
            page = report(
                name, order=self.order, bins=self.bins, keep_leaked=self.keep_leaked, warehouse=warehouse
            )
            return [*tables, page]

        inputs = self._stored(with_related(warehouse, [name]))
        changed, paths = self._unless_current(folder, inputs, write)
        return Rebuilt(name, changed, paths[-1], paths[0])

    def query(self, file: Path, text: str, scope: list[str] | None) -> Rebuilt:
        """The result of a user's query, over the runs in `scope` or else over everything."""
        warehouse = self.warehouse
        folder = self._folder(f"sql.{file.stem if file.stem.isidentifier() else fingerprint(file.name)[:6]}")

        def write() -> list[Path]:
            try:
                return [_write(self._database(scope), text, folder / f"{file.stem}.parquet")]
            except GramgapError as error:
                raise GramgapError(f"{file}: {error}") from error

        read = scope and with_related(warehouse, scope)
        inputs = [text, scope, self._stored(read), warehouse.ids("counts"), warehouse.names("corpora")]
        changed, (path,) = self._unless_current(folder, inputs, write)
        return Rebuilt(file.name, changed, path, None)

    def _folder(self, name: str) -> Path:
        return self.warehouse.tables_folder(report_name(name, self.order, self.bins, self.keep_leaked))

    def _database(self, runs: Sequence[str] | None) -> Database:
        return Database(self.warehouse, runs, order=self.order, bins=self.bins, keep_leaked=self.keep_leaked)

    def _stored(self, runs: Sequence[str] | None) -> list[Any]:
        catalog = Catalog(self.warehouse, runs)
        sealed = [
            [name, catalog.records[name], run["seal"], catalog.leaks(run), bool(catalog.baseline(name))]
            for name, run in catalog.runs.items()
        ]
        return [sealed, [audit.id for _, _, audit in catalog.audits]]

    def _unless_current(
        self, folder: Path, inputs: Any, write: Callable[[], list[Path]]
    ) -> tuple[bool, list[Path]]:
        """Write the files unless they are whole and from these inputs. Says if it did, and lists them."""
        root, stamp = self.warehouse.root, folder / ".made-from.json"
        key = fingerprint(inputs, definitions(), package_version())
        made = read_json(stamp) if stamp.exists() else {}
        files = {root / name: sha256 for name, sha256 in made.get("files", {}).items()}
        if made.get("inputs") == key and all(
            path.exists() and checksum(path) == files[path] for path in files
        ):
            return False, list(files)
        paths = write()
        write_json(
            stamp, {"inputs": key, "files": {str(path.relative_to(root)): checksum(path) for path in paths}}
        )
        return True, paths


def _marked(view: str) -> str:
    """A table is read apart from its warehouse, so each row must say whether its gap can be trusted."""
    if view == "gap_by_frequency":
        return (
            f"select gaps.*, old_probe, leaks from {view} as gaps join runs using (run) order by run, step, r"
        )
    return f"from {view}"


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
