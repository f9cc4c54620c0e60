"""Results as one folder, for a reader who does not have gramgap."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...kernels.errors import require
from ...queries.database import Database
from ...warehouse.catalog import Catalog
from ...warehouse.files import filling
from ...warehouse.relations import baseline_of, rivals_named, sweep_named, with_controls, with_related
from ...warehouse.store import Warehouse, WarehouseLike, package_version
from .. import progress
from ..studies.reports import report
from .queries import caveats

# What a row of each is.
VIEWS = {
    "runs": "a run",
    "steps": "a training step, with its online train loss",
    "losses": "a probed target: its context, the context's exact train count `r`, and its loss",
    "vocabulary": "a token of a corpus, with its text",
    "leakage": "a run and split: how many of its documents are copied from train",
    "gap_by_frequency": "an exact r at a probe: val loss less train loss",
    "gap_by_bin": "a bin of r at a probe: that gap, with a 95% interval over documents",
    "outcomes": "a probe: the overall losses, and the difference from the control",
    "versus_control": "a bin of r at a probe: val loss less the control's, with an interval over documents",
    "verdicts": "a run against a rival: the difference, with an interval over seeds and documents",
    "conclusions": "a run: what its verdicts come to",
    "costs": "a run: its parameters, FLOPs and seconds",
    "audits": "a pathway: how far val loss rises when it cannot be read",
    "benefits": "a run against its retraining without a pathway",
    "stages": "a criterion of the curriculum, with its accuracy",
    "networks": "a network and a criterion, over the network's seeds",
    "readouts": "a digit or carry at a tick: how well a linear map reads it from the state",
    "trials": "a trial of the curriculum, with what the network wrote",
    "learning_curves": "a criterion's accuracy on development trials at a step",
}
FACTS = "study", "config", "runtime", "seed", "order", "parameters", "code", "sources", "version", "torch"
README = """\
# Results from gramgap {version}

Open `report.html` in a browser; it needs no network. `settings.json` has each run's settings.
Each Parquet file is a plain table:

    duckdb -c "from 'losses.parquet' limit 5"
    polars.read_parquet("losses.parquet")
    pandas.read_parquet("losses.parquet")

| file | one row is |
|---|---|
{files}

Losses are in nats. {leaks}
"""
LEFT_OUT = (
    "`losses.parquet` also holds documents that are copied from train, marked `leaked`. "
    "Every gap, difference and verdict leaves them out."
)


def bundle(
    *runs: str,
    out: str | os.PathLike[str],
    labels: Mapping[str, str] | None = None,
    order: int | None = None,
    bins: Sequence[int] | None = None,
    keep_leaked: bool = False,
    warehouse: WarehouseLike = None,
) -> Path:
    """The report, the settings and the main views, with the runs' seeds, rivals and retrainings."""
    warehouse, folder = Warehouse(warehouse), Path(out)
    require(bool(runs), "Name at least one run. `gramgap runs` lists them.")
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} exists, and is no empty folder. Remove it, or choose another.",
    )
    options: dict[str, Any] = {"order": order, "bins": bins, "keep_leaked": keep_leaked}
    database = Database(warehouse, _with_all_they_rest_on(warehouse, runs), **options)
    with filling(folder) as draft:
        report(*runs, out=draft / "report.html", labels=labels, warehouse=warehouse, **options)
        settings = json.dumps(_settings(database.catalog), indent=2, ensure_ascii=False)
        (draft / "settings.json").write_text(settings + "\n", encoding="utf-8")
        views = _write_views(database, draft)
        (draft / "README.md").write_text(_readme(database.catalog, views), encoding="utf-8")
    return folder


def _with_all_they_rest_on(warehouse: Warehouse, runs: Sequence[str]) -> list[str]:
    related = with_related(warehouse, with_controls(warehouse, sweep_named(warehouse, runs) or runs))
    return list(dict.fromkeys([*related, *filter(None, (baseline_of(warehouse, run) for run in related))]))


def _settings(catalog: Catalog) -> dict[str, Any]:
    return {
        name: {"fingerprint": run.id, "corpus": catalog.records[name].get("corpus")}
        | {"rivals": rivals_named(catalog.records[name])}
        | {fact: run[fact] for fact in FACTS if fact in run.manifest}
        for name, run in catalog.runs.items()
    }


def _write_views(database: Database, folder: Path) -> list[str]:
    """Those that have rows."""
    written = []
    database.keep("verdicts")
    with progress.bar("tables", len(VIEWS)) as update:
        for number, view in enumerate(VIEWS):
            update(number, view)
            if database.export(f"from {view}", path := folder / f"{view}.parquet"):
                written.append(view)
            else:
                path.unlink()
    return written


def _readme(catalog: Catalog, views: Sequence[str]) -> str:
    files = "\n".join(f"| `{view}.parquet` | {VIEWS[view]} |" for view in views)
    kept = "Documents that are copied from train are kept in every figure, so there are no verdicts."
    leaks = [kept if catalog.keep_leaked else LEFT_OUT, *caveats(catalog)]
    return README.format(version=package_version(), files=files, leaks=" ".join(leaks))
