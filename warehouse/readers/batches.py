"""A Parquet or CSV file as batches of rows, whose numbers and text are not yet checked."""

import csv
import io
import lzma
from collections.abc import Generator, Iterator, Mapping
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ...kernels.errors import GramgapError, first_line
from .columns import optional_column
from .compression import open_bytes

BATCH_ROWS = 1 << 16
UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    csv.Error,
    lzma.LZMAError,
    pa.ArrowException,
    pl.exceptions.PolarsError,
)


class Wanted(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...]
    renamed: Mapping[str, str] = {}  # our name for one of them, where it is another

    def among(self, names: list[str], where: str) -> dict[str, str]:
        """The table's name for each of our columns that it has."""
        found = {}
        for name in self.required + self.optional:
            if (column := optional_column(names, name, where)) is not None:
                found[self.renamed.get(name, name)] = column
            elif name in self.required:
                header = ", ".join(repr(each[:40]) for each in names[:12]) or "nothing"
                raise GramgapError(
                    f"{where} has no column {name!r}: its header holds {header}. "
                    f"It needs {', '.join(self.required)}, with no line above them."
                )
        return found


class RowBatch(NamedTuple):
    rows: pl.DataFrame  # our columns under our names, and `row`, which numbers them
    unit: str  # what `row` counts: "line" or "row"
    decimal_comma: bool  # whether the format leaves room for one


def read_batches(path: Path, wanted: Wanted) -> Generator[RowBatch]:
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        yield from _parquet_batches(path, wanted) if is_parquet else _csv_batches(path, wanted)
    except UNREADABLE as error:
        cause = first_line(error)
        raise GramgapError(f"{path} cannot be read as Parquet or as CSV in UTF-8: {cause}") from error


def _parquet_batches(path: Path, wanted: Wanted) -> Iterator[RowBatch]:
    # Without a buffer of a set size, each row group is read whole, and one may be the whole file.
    with path.open("rb") as stream, pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file:
        columns = wanted.among(file.schema_arrow.names, str(path))
        first_row = 1
        for column in columns.values():
            if pa.types.is_nested(file.schema_arrow.field(column).type):
                raise GramgapError(
                    f"{path}: the column {column!r} holds lists. Give one row for each target."
                )
        for batch in file.iter_batches(BATCH_ROWS, columns=list(columns.values())):
            rows = pl.DataFrame({name: pl.Series(batch[column]) for name, column in columns.items()})
            rows = rows.cast({~pl.selectors.numeric(): pl.String})
            yield RowBatch(
                rows.with_columns(row=first_row + np.arange(len(rows))), "row", decimal_comma=False
            )
            first_row += len(rows)


def _csv_batches(path: Path, wanted: Wanted) -> Iterator[RowBatch]:
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        header, blank_lines = file.readline(), 0
        while header and not header.strip(",; \t\n"):
            header, blank_lines = file.readline(), blank_lines + 1
        delimiter = max(",;\t", key=header.count)
        # The csv module finds the line on which each record ends, and polars makes columns of the same text.
        for_records, for_columns = tee(chain([header], file))
        records = csv.reader(for_records, delimiter=delimiter)
        names = next(records)
        header = "".join(islice(for_columns, records.line_num))
        done = records.line_num
        columns = {
            name: pl.nth(names.index(column)) for name, column in wanted.among(names, str(path)).items()
        }
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        while True:
            ends = [done]
            for record in islice(records, BATCH_ROWS):
                if len(record) > len(names):
                    line = blank_lines + records.line_num
                    raise csv.Error(f"line {line:,} has more fields than the header, which must come first")
                ends.append(records.line_num)
            if len(ends) == 1:
                return
            text = header + "".join(islice(for_columns, ends[-1] - done))
            table = pl.read_csv(text.encode(), separator=delimiter, infer_schema=False)
            lines = pl.Series(ends[:-1]) + blank_lines + 1
            rows = table.select(**columns, row=lines).filter(~table.select(blank).to_series())
            yield RowBatch(rows, "line", decimal_comma=delimiter != ",")
            done = ends[-1]
