"""A finished run's scores under one condition. Each is an artefact of its own, so the run never changes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .files import fingerprint
from .rows import Columns, write_rows
from .store import Artefact, Warehouse

NORMAL = ("", "normal")  # the (pathway, mode) that every other condition is compared with


def store_audit(
    warehouse: Warehouse,
    run: Artefact,
    step: int,
    sample: Artefact,
    condition: tuple[str, str],
    score: Callable[[], Mapping[str, Columns]],
) -> Artefact:
    """`score` gives the rows of each table, and is not called if they are already stored."""
    pathway, mode = condition

    def write(folder: Path) -> dict[str, Any]:
        for table, columns in score().items():
            write_rows(folder / f"{table}.parquet", table, [{**columns, "step": step}])
        return {"run": run.id, "step": step, "sample": sample.id, "pathway": pathway, "mode": mode}

    return warehouse.build("audits", fingerprint(run.id, step, sample.id, condition), write, [run, sample])
