"""Rows of (step, split, doc, pos, loss) that another tool wrote, sorted on disk into probes."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl

from ...kernels.errors import GramgapError, first_line
from ..corpus import SPLITS, Corpus, SplitName
from ..duck import connect
from .batches import BATCH_ROWS, Wanted, read_batches
from .loss_checks import RowChecker, RowFault, misfit

COLUMNS = Wanted(("step", "split", "doc", "pos", "loss"), ("target", "visible"))
STORED = {"place": np.int64, "visible": np.int32, "loss": np.float32}
SORT_MEMORY = "256MB"


class LossProbe(NamedTuple):
    step: int
    split: SplitName
    place: np.ndarray  # int64, ascending
    visible: np.ndarray | None  # int32
    losses: np.ndarray  # float32


def read_loss_probes(path: Path, corpus: Corpus) -> Iterator[LossProbe]:
    """One for each step and split, in order. The whole file is checked before the first is yielded."""
    with tempfile.TemporaryDirectory(prefix="gramgap-") as scratch:
        columns, first = _SortedColumns(Path(scratch), corpus), 0
        _check_and_sort(path, columns, scratch)
        for (step, split), count in sorted(columns.probe_sizes.items()):
            yield LossProbe(
                step,
                SPLITS[split],
                columns.read("place", first, count),
                columns.read("visible", first, count) if columns.has("visible") else None,
                columns.read("loss", first, count),
            )
            first += count


class _SortedColumns:
    """A flat file for each column. Rows arrive sorted, so a target that is scored twice follows itself."""

    def __init__(self, folder: Path, corpus: Corpus) -> None:
        self.folder, self.corpus = folder, corpus
        self.probe_sizes: Counter[tuple[int, int]] = Counter()  # by step and split
        self.first_repeat: RowFault | None = None
        self._last_target = np.full((3, 1), -1)

    def append(self, rows: pl.DataFrame) -> None:
        targets = np.hstack(
            [self._last_target, [rows[name].to_numpy() for name in ("step", "split", "place")]]
        )
        self._last_target = targets[:, -1:]
        repeats = rows.filter((targets[:, 1:] == targets[:, :-1]).all(axis=0))
        for row in repeats.bottom_k(1, by="row").to_dicts():
            if self.first_repeat is None or row["row"] < self.first_repeat.row:
                self.first_repeat = self._scored_twice(row)
        for step, split, count in rows.group_by("step", "split").len().iter_rows():
            self.probe_sizes[step, split] += count
        for name in STORED.keys() & rows.columns:
            with (self.folder / name).open("ab") as file:
                file.write(rows[name].to_numpy().data)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def read(self, name: str, first: int, count: int) -> np.ndarray:
        dtype = np.dtype(STORED[name])
        return np.fromfile(self.folder / name, dtype, count, offset=first * dtype.itemsize)

    def _scored_twice(self, row: dict[str, int]) -> RowFault:
        split = SPLITS[row["split"]]
        (doc,), (pos,) = self.corpus.split(split).locate(np.array([row["place"]]))
        cause = f"{split} document {doc:,}, pos {pos:,} is scored twice at step {row['step']:,}"
        return misfit(row["row"], self.corpus, f"{cause}; keep one loss for each target")


def _check_and_sort(path: Path, columns: _SortedColumns, scratch: str) -> None:
    config = {
        "temp_directory": f"{scratch}/spill",
        "memory_limit": SORT_MEMORY,
        "threads": 2,  # each needs its own share of that memory
    }
    checker, unit = RowChecker(columns.corpus), None
    try:
        with connect(**config) as database, closing(read_batches(path, COLUMNS)) as batches:
            for batch in batches:
                rows = checker.checked(batch).select(
                    "step", "split", "row", pl.selectors.by_name(*STORED, require_all=False)
                )
                relation = database.from_arrow(rows.to_arrow())
                if unit is None:
                    relation.create("losses")
                else:
                    relation.insert_into("losses")
                unit = batch.unit
                if checker.faults:  # but an earlier row may still repeat a target
                    break
            if unit is not None:
                ordered = database.sql('from losses order by step, split, place, "row"')
                for part in ordered.to_arrow_reader(BATCH_ROWS):
                    columns.append(pl.DataFrame(part))
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = first_line(error)
        raise GramgapError(
            f"{path} cannot be sorted in {scratch}: {cause}. Set TMPDIR to a folder with more room."
        ) from error
    if faults := [fault for fault in (*checker.faults, columns.first_repeat) if fault is not None]:
        first = min(faults, key=lambda fault: fault.row)
        raise GramgapError(f"{path}, {unit} {first.row:,}{first.text}")
    if not columns.probe_sizes:
        raise GramgapError(f"{path} holds no rows.")
