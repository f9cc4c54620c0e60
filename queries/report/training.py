"""Figures against the training step: losses and norms."""

from itertools import cycle

import altair as alt
import polars as pl

from ..database import Database
from .figure import Figure
from .marks import STEP, coloured, coloured_as, legend, levels, quantity
from .theme import BLUE, GREY, INK, MIST, ORANGE, PALE_ORANGE, PALETTE, SILVER, SLATE

MOST_POINTS = 2000  # a longer curve is drawn as means of consecutive steps
# The run's colour, and its control's.
CURVES = {"online train": (BLUE, SILVER), "val": (ORANGE, SLATE), "traced batches": (PALE_ORANGE, MIST)}
FOR_SCALE = {"total": INK, "embedding": GREY}


def loss_curves(database: Database, series: dict[str, str]) -> Figure | None:
    """`series` names the run, and then any control."""
    rows = database.frame(
        """
        with curves as (
            unpivot (
                select run, step, train_loss as "online train", val_loss as val,
                    traced_val_loss as "traced batches"
                from steps where run in $runs
            )
            on "online train", val, "traced batches" into name curve value loss
        )
        select
            $names[list_position($runs, run)] || ', ' || curve as series, max(step) as step, avg(loss) as loss
        from curves
        group by run, curve, step // (select 1 + (max(step) - 1) // $most from curves)
        order by list_position($runs, run) desc, curve, step
        """,
        {"runs": list(series), "names": list(series.values()), "most": MOST_POINTS},
    )
    if rows.is_empty():
        return None
    colours = {
        f"{name}, {curve}": pair[number]
        for number, name in enumerate(series.values())
        for curve, pair in CURVES.items()
    }
    base = alt.Chart().encode(
        STEP, quantity("loss", "loss", zero=False), color=coloured_as("series", rows, colours)
    )
    return Figure(
        "loss-curves",
        "Loss curves",
        rows.with_columns(sparse=pl.len().over("series") <= 40),
        base.mark_line(strokeWidth=1.3)
        + base.mark_circle(size=36, opacity=1).transform_filter("datum.sparse"),
        ["series", "step", "loss"],
        "The online loss is of the batch being trained on, before its update. It is no side of a gap: "
        "gaps come from probes alone, and val is the val probe's loss. Traced batches, if any, are a few "
        "other val targets, scored at every step as training scores them.",
        leads=rows["step"].n_unique() > 1,
    )


def norms(database: Database, run: str, name: str, title: str, caption: str) -> Figure | None:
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
    pathways, splits = levels(rows, "pathway"), ["train", "val"]
    spare = cycle(colour for colour in PALETTE if colour not in FOR_SCALE.values())
    lines = (
        alt.Chart()
        .mark_line(strokeWidth=1.5)
        .encode(
            STEP,
            quantity("rms", "RMS"),
            color=coloured("pathway", pathways, [FOR_SCALE.get(each) or next(spare) for each in pathways]),
            strokeDash=alt.StrokeDash(
                "split:N",
                scale=alt.Scale(domain=splits, range=[[1, 0], [5, 3]]),
                legend=legend(splits, orient="bottom"),
            ),
        )
    )
    return Figure(name, title, rows, lines, ["pathway", "split", "step", "rms"], caption, subject=run)
