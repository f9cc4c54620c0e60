"""Rows of losses as numbers and places in a corpus, and the faults that rows have on their own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ..corpus import SPLITS, Corpus
from ..misfits import why_not_there
from ..schemas import LEAST_LOSS
from .batches import RowBatch

WHOLE = {"step": pl.Int32, "doc": pl.Int64, "pos": pl.Int64, "target": pl.Int64, "visible": pl.Int32}
WANTED = {"split": "train or val", "loss": "a finite loss in nats, from 0 up"}
SPLIT_INDEX = {"train": 0, "val": 1, "valid": 1, "validation": 1}  # into SPLITS
MAYBE_THOUSANDS = r"^\+?[1-9]\d{0,2}[.,]\d{3}$"


class RowFault(NamedTuple):
    row: int
    text: str  # follows "line 4"


def misfit(row: int, corpus: Corpus, cause: str) -> RowFault:
    return RowFault(row, f" does not fit {corpus.name}: {cause}.")


class RowChecker:
    """Takes a file's batches in order, and collects in `faults` the first of each kind in a batch."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.faults: list[RowFault] = []
        self._loss_marks: set[str] = set()
        # By mark: the first loss in which it may mark thousands.
        self._doubtful_losses: dict[str, RowFault] = {}

    def checked(self, batch: RowBatch) -> pl.DataFrame:
        """The rows before the first fault, with `split` as an index into SPLITS and each target's `place`."""
        rows = batch.rows.with_columns(
            self._parsed(batch, name) for name in batch.rows.columns if name != "row"
        )
        return self._before_faults(self._placed(self._before_faults(rows)))

    def _before_faults(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("row") < min(self.faults).row) if self.faults else rows

    def _parsed(self, batch: RowBatch, name: str) -> pl.Series:
        given, row = batch.rows[name], batch.rows["row"]
        if name in WHOLE and (given.dtype.is_integer() or given.dtype == pl.String):
            plain = given.cast(WHOLE[name], strict=False)
            if not plain.has_nulls() and (plain >= 0).all():  # nearly always, and much the fastest
                return plain
        if name == "split" or given.dtype == pl.String:
            given = given.cast(pl.String).str.strip_chars()
        if name == "split":
            values = given.str.to_lowercase().replace_strict(SPLIT_INDEX, default=None, return_dtype=pl.Int8)
            bad = values.is_null()
        else:
            pointed = given.str.replace(",", ".", literal=True) if batch.decimal_comma else given
            exact = pointed.cast(pl.Float64, strict=False)
            values = exact.cast(WHOLE.get(name, pl.Float32), strict=False)
            bad = (
                (values != exact) | (values < 0)
                if name in WHOLE
                else ~values.is_finite() | (exact < LEAST_LOSS)
            )
        if batch.decimal_comma and name == "loss":
            self._check_loss_marks(given, row)
        elif batch.decimal_comma and name in WHOLE:
            doubtful = given.str.contains(MAYBE_THOUSANDS).fill_null(False)
            for first in doubtful.arg_true().head(1):
                self.faults.append(_ambiguous(row[first], name, given[first], "Write it in digits alone."))
            bad &= ~doubtful
        for first in bad.fill_null(True).arg_true().head(1):
            wanted = WANTED.get(name, "a whole number from 0 up")
            self.faults.append(RowFault(row[first], f": {name} is {given[first]!r}, not {wanted}."))
        return values

    def _check_loss_marks(self, losses: pl.Series, row: pl.Series) -> None:
        """A loss of 2.345 is not thousands of nats, unless other losses have the other decimal mark."""
        for mark in ".,":
            marked = losses.str.contains(mark, literal=True)
            if not marked.any():
                continue
            self._loss_marks.add(mark)
            for first in (marked & losses.str.contains(MAYBE_THOUSANDS)).arg_true().head(1):
                fault = _ambiguous(
                    row[first], "loss", losses[first], "Give every loss the same decimal mark."
                )
                self._doubtful_losses.setdefault(mark, fault)
        if len(self._loss_marks) > 1:
            self.faults += self._doubtful_losses.values()

    def _placed(self, rows: pl.DataFrame) -> pl.DataFrame:
        doc, pos, split = (rows[name].to_numpy() for name in ("doc", "pos", "split"))
        place, length, token = np.zeros((3, len(rows)), np.int64)
        for index, name in enumerate(SPLITS):
            starts, tokens = self.corpus.split(name).starts, self.corpus.split(name).tokens
            length[split == index] = -1
            known = (split == index) & (doc < len(starts) - 1)
            start = starts[doc[known]]
            place[known] = start + pos[known]
            length[known] = starts[doc[known] + 1] - start
            if "target" in rows.columns and len(tokens):
                token[known] = tokens.take(place[known], mode="clip")
        rows = rows.with_columns(place=place, length=length, token=token)
        self.faults += self._misfits(rows)
        return rows

    def _misfits(self, rows: pl.DataFrame) -> Iterator[RowFault]:
        outside = pl.col("pos") >= pl.col("length")
        wrong_target = pl.col("target") != pl.col("token") if "target" in rows.columns else False
        for row in rows.filter(outside | wrong_target).head(1).to_dicts():
            cause = why_not_there(
                self.corpus, SPLITS[row["split"]], row["doc"], row["pos"], row.get("target")
            )
            yield misfit(row["row"], self.corpus, cause)


def _ambiguous(row: int, name: str, value: str, advice: str) -> RowFault:
    doubt = f"its {value[-4]!r} may mark decimals or thousands"
    return RowFault(row, f": {name} is {value!r}, which is ambiguous: {doubt}. {advice}")
