"""Commands that only read: `sql`, `compare` and `runs`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import api, progress
from .options import BinsOption, FormatOption, KeepLeakedOption, OrderOption, WarehouseOption, whole_numbers
from .output import OutputFormat, show

FOR_READERS = OutputFormat.table, OutputFormat.markdown, OutputFormat.latex
LEFT_OUT_OF_TABLES = "n_train", "docs_train", "net_gap_low", "net_gap_high", "leaks", "rival_step", "differs"


def sql(
    query: Annotated[str, Argument(help="DuckDB SQL over the views. `show tables` lists them.")],
    format: FormatOption = OutputFormat.table,
    run: Annotated[list[str] | None, Option(help="Read only this run; may be repeated.")] = None,
    order: OrderOption = None,
    bins: BinsOption = None,
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Answer a question in SQL."""
    with _caveats_after(keep_leaked):
        edges = whole_numbers(bins)
        show(
            api.sql(query, runs=run, order=order, bins=edges, keep_leaked=keep_leaked, warehouse=warehouse),
            format,
        )


def compare(
    run: Annotated[str, Argument(metavar="RUN")],
    rival: Annotated[
        str,
        Argument(metavar="[RIVAL]", help="A run; or its own control, counts, params, flops or time."),
    ] = "control",
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Such as r, match, repeat, source or target; or one of --labels."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="CSV or Parquet: your column, by split, doc, pos, target or source."),
    ] = None,
    step: Annotated[int | None, Option(help="The probe.", show_default="the last that both have")] = None,
    format: FormatOption = OutputFormat.table,
    order: OrderOption = None,
    bins: BinsOption = None,
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Show a run's loss less a rival's on the same targets, in any groups."""
    with _caveats_after(keep_leaked):
        rows = api.compare(
            run,
            rival,
            by=by,
            labels=labels,
            step=step,
            order=order,
            bins=whole_numbers(bins),
            keep_leaked=keep_leaked,
            warehouse=warehouse,
        )
        show(rows.drop(LEFT_OUT_OF_TABLES) if format in FOR_READERS else rows, format)
        if format is OutputFormat.table:
            step, rival_step, differs = rows["step", "rival_step", "differs"].row(0)
            apart = (
                f"They differ in {', '.join(differs)}." if differs else "They differ in no stated setting."
            )
            when = "" if step == rival_step else f" The rival is at step {rival_step:,}."
            print("\n" + progress.printable(apart + when))
            print("Intervals are over documents, for these two runs. The view verdicts covers seeds too.")


@contextmanager
def _caveats_after(keep_leaked: bool) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as notices:
        yield
    for notice in notices:
        print(progress.printable(notice.message), file=sys.stderr)
    if keep_leaked:
        print("Leaked documents are kept, so text copied from train counts as val.", file=sys.stderr)


def runs(format: FormatOption = OutputFormat.table, warehouse: WarehouseOption = None) -> None:
    """List the runs and their states."""
    show(api.runs(warehouse=warehouse), format)
