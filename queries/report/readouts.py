"""What a curriculum's network holds in its state, tick by tick."""

import altair as alt
import polars as pl

from ..database import Database
from .figure import Figure
from .marks import borders, coloured, quantity
from .theme import BLUE, GREEN, ORANGE

PLACES = ["hundreds", "tens", "units"]
TITLES = {"left": "the left operand", "right": "the right operand", "carry": "the carries and borrows"}


def readout_figures(database: Database, run: str, step: int | None, suffix: str = "") -> list[Figure]:
    """`suffix` tells apart the figures of several runs."""
    rows = database.frame(
        "select *, split_part(quantity, ' ', 1) as what, split_part(quantity, ' ', -1) as place "
        "from readouts where run = ?",
        [run],
    )
    return [_figure(rows.filter(what=what), what, step, suffix) for what in TITLES if len(rows)]


def _figure(rows: pl.DataFrame, what: str, step: int | None, suffix: str) -> Figure:
    starts = rows.group_by("phase").agg(pl.col("tick").min()).sort("tick")["tick"].to_list()[1:]
    tick = alt.X("tick:Q", title="tick: reading, silence, writing", scale=alt.Scale(nice=False, padding=6))
    base = alt.Chart().encode(
        tick.axis(tickMinStep=1), color=coloured("place", PLACES, [BLUE, ORANGE, GREEN])
    )
    accuracy = quantity("accuracy", "read rightly from the state", domain=[0, 1]).axis(format="%")
    chart = alt.layer(
        borders(*(start - 0.5 for start in starts), along=tick),
        base.mark_line(strokeWidth=1, strokeDash=[2, 3]).encode(y="untrained_accuracy:Q"),
        base.mark_line(strokeWidth=1.6, point={"size": 16}).encode(accuracy),
    )
    caption = (
        "A linear map is fitted to the state after each tick of three-digit sums and differences, and scored "
        "on held-out pairs. Dotted lines are for the same network before training: only what lies above them "
        "was learned. Upright lines enclose the silence."
    )
    if what == "carry":
        caption += " A carry is partly linear in the digits, so reading one does not show that it is used."
    columns = ["tick", "phase", "quantity", "accuracy", "accuracy_low", "accuracy_high"]
    columns += ["untrained_accuracy", "chance", "n_trials"]
    return Figure(
        f"state-{what}{suffix}", f"Reading {TITLES[what]}", rows, chart, columns, caption, step=step
    )
