"""Results on stdout."""

import sys
import textwrap
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

lazy import polars as pl
lazy import polars.selectors as cs
lazy from polars.exceptions import PanicException, PolarsError
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from ...kernels.errors import GramgapError
from ..markup import latex, markdown
from ..markup.cells import cell
from ..progress import printable
lazy from ...queries.findings.run import Finding

TABLE_ROWS = 200
COLUMNS = 100


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    parquet = "parquet"
    markdown = "markdown"
    latex = "latex"


def show(frame: pl.DataFrame, format: OutputFormat = OutputFormat.table) -> None:
    try:
        _show(frame, format)
    except (PanicException, PolarsError, OverflowError) as error:
        raise GramgapError(
            f"The result cannot be printed as {format}: {error}. Cast the column to text."
        ) from error


def _show(frame: pl.DataFrame, format: OutputFormat) -> None:
    if format is not OutputFormat.parquet:
        frame = _blobs_as_hex(frame)
    if format is OutputFormat.table:
        _show_table(frame)
    elif format is OutputFormat.csv:
        _show_csv(frame)
    elif format is OutputFormat.json:
        print(frame.with_columns(cs.decimal().cast(float)).write_json())
    elif format is OutputFormat.markdown:
        print(markdown.table(frame))
    elif format is OutputFormat.latex:
        print(latex.table(frame))
    elif sys.stdout.isatty():
        raise GramgapError("Parquet is binary. Redirect it to a file: gramgap sql ... > result.parquet")
    else:
        frame.write_parquet(sys.stdout.buffer)


def _blobs_as_hex(frame: pl.DataFrame) -> pl.DataFrame:

    def spelled(value: pl.Expr, dtype: Any) -> pl.Expr:
        if isinstance(dtype, pl.List | pl.Array):
            return value.cast(pl.List(dtype.inner)).list.eval(spelled(pl.element(), dtype.inner))
        if isinstance(dtype, pl.Struct):
            return value.struct.with_fields(spelled(pl.field(each.name), each.dtype) for each in dtype.fields)
        return value.bin.encode("hex") if dtype == pl.Binary else value

    blobs = [(at, dtype) for at, dtype in enumerate(frame.dtypes) if "Binary" in str(dtype)]
    return frame.with_columns(spelled(pl.nth(at), dtype) for at, dtype in blobs)


def conclude(frame: pl.DataFrame | None, report: Path, remarks: Sequence[str] = ()) -> None:
    if frame is not None:
        show(frame)
    for remark in remarks:
        print(f"\n{printable(remark)}")
    print(f"\nReport: {printable(report)}")


def conclude_with(finding: Finding, report: Path) -> None:
    """The remarks first, so that the finding and its table are what stays on the screen."""
    for remark in finding.remarks:
        print(_wrapped(remark))
    for sentence in finding.sentences:
        print("\n" + _wrapped(sentence))
    if finding.advice:
        advice, _, command = finding.advice.partition("\n")
        print("\n" + _wrapped(advice), *([f"  {printable(command)}"] if command else []), sep="\n")
    if finding.table is not None:
        print()
        _show_table(finding.table, COLUMNS)
    print(f"\nReport: {printable(report)}")


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), COLUMNS, break_long_words=False, break_on_hyphens=False)


def _show_csv(frame: pl.DataFrame) -> None:
    # A leading quote keeps a spreadsheet from running text as a formula.
    frame = frame.with_columns(cs.string().str.replace(r"^([=+\-@\t\r])", "'$1"))
    as_json = [
        pl.struct(value=name).struct.json_encode().str.slice(len('{"value":')).str.head(-1).alias(name)
        for name in frame.select(cs.nested()).columns
    ]
    text = frame.with_columns(as_json).write_csv()
    sys.stdout.write("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text)


def _show_table(frame: pl.DataFrame, width: int = 1 << 16) -> None:
    """Only the first column folds to fit the width, so no number is ever cut short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, dtype in frame.schema.items():
        justify = "right" if dtype.is_numeric() else "left"
        table.add_column(Text(printable(name)), justify=justify, no_wrap=bool(table.columns), overflow="fold")
    for row in frame.head(TABLE_ROWS).iter_rows():
        table.add_row(*(Text(cell(value)) for value in row))
    Console(width=width).print(table)
    if len(frame) > TABLE_ROWS:
        print(f"First {TABLE_ROWS} of {len(frame):,} rows. --format csv prints them all.", file=sys.stderr)
