"""Figures against the training step: losses and norms."""

from itertools import cycle

import altair as alt
import polars as pl

from ..database import Database
from .marks import BLUE, GREY, ORANGE, STEP, coloured, levels, quantity, tips, toggled
from .page import Figure, Page

MOST_POINTS = 2000  # a longer curve is drawn as means of consecutive steps


def loss_curves(page: Page, database: Database, run: str, control: str | None) -> Figure | None:
    rows = database.frame(
        """
        with curves as (
            unpivot (
                select run, step, train_loss as "online train", val_loss as val,
                    traced_val_loss as "traced batches"
                from steps where run in ($run, $control)
            )
            on "online train", val, "traced batches" into name series value loss
        )
        select if(run = $run, '', 'control, ') || series as series, max(step) as step, avg(loss) as loss
        from curves
        group by run, series, step // (select 1 + (max(step) - 1) // $most from curves)
        order by run != $run, series, step
        """,
        {"run": run, "control": control, "most": MOST_POINTS},
    )
    if rows.is_empty():
        return None
    colours = {
        "online train": BLUE,
        "val": ORANGE,
        "traced batches": "#f3c690",
        "control, traced batches": "#d9dde5",
        "control, online train": "#b9c2d0",
        "control, val": "#4d5666",
    }
    names = levels(rows, "series")
    base = page.chart(rows.with_columns(sparse=pl.len().over("series") <= 40)).encode(
        STEP,
        quantity("loss", "loss", zero=False),
        color=coloured("series", names, [colours[name] for name in names]),
        tooltip=tips("series", "step", "loss"),
    )
    return Figure(
        "Loss curves",
        toggled(
            "series",
            base.mark_line(strokeWidth=1.3),
            base.mark_circle(size=36).transform_filter("datum.sparse"),
        ),
        "The online loss is of the batch being trained on, before its update. It is no side of a gap: "
        "gaps come from probes alone, and val is the val probe's loss. Traced batches, if any, are a few "
        "other val targets, scored at every step as training scores them.",
    )


def norms(page: Page, database: Database, run: str, title: str, caption: str) -> Figure | None:
    rows = database.frame(
        """
        select pathway, split, max(step) as step, avg(rms) as rms
        from injections
        where run = $run
        group by
            pathway, split, step // (select 1 + (max(step) - 1) // $most from injections where run = $run)
        order by pathway = 'embedding', pathway = 'total', pathway, split, step
        """,
        {"run": run, "most": MOST_POINTS // 2},
    )
    if rows.is_empty():
        return None
    names = levels(rows, "pathway")
    spare = cycle([BLUE, ORANGE, "#2e8b57", "#7b52ab", "#17a2b8", "#8c564b", "#d668b0", "#9a9a1e", "#c0392b"])
    colours = [{"total": "#1d2430", "embedding": GREY}.get(name) or next(spare) for name in names]
    lines = (
        page.chart(rows)
        .mark_line(strokeWidth=1.5)
        .encode(
            STEP,
            quantity("rms", "RMS"),
            color=coloured("pathway", names, colours),
            strokeDash=alt.StrokeDash(
                "split:N", scale=alt.Scale(domain=["train", "val"], range=[[1, 0], [5, 3]])
            ),
            tooltip=tips("pathway", "split", "step", "rms"),
        )
    )
    return Figure(title, toggled("pathway", lines), caption)
