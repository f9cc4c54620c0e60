"""A finished run's scores under one condition. Each is an artefact of its own, so the run never changes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .catalog import SCORES
from .files import fingerprint
from .rows import write_rows
from .store import Artefact, Warehouse

NORMAL = ("", "normal")  # the (pathway, mode) that every other condition is compared with


def store_audit(
    warehouse: Warehouse,
    run: Artefact,
    step: int,
    sample: Artefact,
    condition: tuple[str, str],
    score: Callable[[], np.ndarray],
) -> Artefact:
    """`score` gives a loss for each target of the sample, and is not called if they are already stored."""
    pathway, mode = condition

    def write(folder: Path) -> dict[str, Any]:
        losses = score()
        write_rows(folder / SCORES, "scores", [{"step": step, "idx": np.arange(len(losses)), "loss": losses}])
        return {"run": run.id, "step": step, "sample": sample.id, "pathway": pathway, "mode": mode}

    return warehouse.build("audits", fingerprint(run.id, step, sample.id, condition), write, [run, sample])
