"""Reliance, from frozen-weight audits, and benefit, from retraining. They are different questions."""

import altair as alt
import polars as pl

from ..database import Database
from ..wording import signed
from .marks import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    WIDTH,
    coloured,
    forest,
    levels,
    tips,
    toggled,
    whiskers,
    zero_line,
)
from .page import Figure, Page, Table

INTERVAL = ["delta", "delta_low", "delta_high", "n_targets", "n_docs"]
CHANGE = "change in val loss"
FACTORS = {
    "source": "the document's source",
    "visible": "tokens visible before the target",
    "r": "bin of r",
    "match": "the longest match in train",
    "repeat": "the longest repeat in the document",
}
MOST_LEVELS = 16
MODES = {"zero": BLUE, "mean": ORANGE, "resample": GREEN}


def add_reliance(page: Page, database: Database, run: str, breakdowns: bool = True) -> None:
    rows = database.frame("from audits where run = ? qualify step = max(step) over ()", [run]).drop("run")
    if rows.is_empty():
        return
    step, modes = rows["step"][0], [mode for mode in MODES if mode in rows["mode"]]
    first = rows.filter(mode=modes[0])
    named = first.filter(~pl.col("pathway").str.contains(r"[.+]"))
    verdicts = [
        f"{row['pathway']} {'has' if row['verdict'] == 'no verdict' else 'is'} {row['verdict']} "
        f"({signed(row['delta'])} nats)"
        for row in (named if len(named) else first).head(4).iter_rows(named=True)
    ]
    page.findings.append(f"With this run's weights frozen and one read disabled: {'; '.join(verdicts)}.")
    pooled = (
        database.frame("from audits_over_seeds where run = ? and step = ? and seeds > 1", [run, step])
        if breakdowns
        else rows.clear()
    )
    colour = coloured("mode", modes, [MODES[mode] for mode in modes])
    parts = []
    if breakdowns:
        query = "from audit_breakdown where run = ? and step = ? and mode = ?"
        split_up = database.frame(query, [run, step, modes[0]]).drop("run")
        # A source is the user's text, and SVG cannot hold a control character.
        split_up = split_up.with_columns(pl.col("level").str.replace_all(r"\p{Cc}", "\ufffd")).drop_nulls(
            "level"
        )
        parts = [_breakdown(page, split_up.filter(factor=factor), factor, modes[0]) for factor in FACTORS]
    page.add(
        "Reliance",
        f"The same val targets, scored at step {step:,} with the same weights, normally and with a "
        "pathway's read disabled. This shows reliance only: it does not say what a model trained without "
        "the pathway would reach.",
        Figure(
            "What each pathway's read is worth to this model",
            forest(
                page,
                rows,
                "pathway",
                colour,
                CHANGE,
                tips("pathway", "mode", "verdict", *INTERVAL),
                offset="mode",
            ),
            "Paired 95% bootstrap intervals over documents. zero removes the read; mean and resample put "
            "reads from train text in its place, which takes its information away without the shock of an "
            "absent signal.",
        ),
        Table(
            "Verdicts",
            rows.select("pathway", "mode", *INTERVAL, "interval_status", "verdict"),
            "A pathway is uncertain where its interval holds 0 or is withheld.",
        ),
        Table(
            "Over seeds",
            pooled.select("pathway", "mode", "seeds", *INTERVAL, "verdict", "seeds_needed"),
            "The same for the design, with intervals over seeds and documents.",
        )
        if len(pooled)
        else None,
        *parts,
    )


def _breakdown(page: Page, rows: pl.DataFrame, factor: str, mode: str) -> Figure | None:
    largest = levels(rows.sort("n_targets", descending=True), "level")
    rows = rows.filter(pl.col("level").is_in(largest[:MOST_LEVELS]))
    if len(largest) < 2:
        return None
    base = page.chart(rows).encode(
        x=alt.X(
            "level:N",
            title=FACTORS[factor],
            scale=alt.Scale(domain=levels(rows, "level")),
            axis=alt.Axis(labelAngle=-30 * (factor == "source" and len(largest) > 6)),
        ),
        xOffset="pathway:N",
        color=coloured("pathway", levels(rows, "pathway")),
        tooltip=tips("pathway", "level", "verdict", *INTERVAL),
    )
    dots = base.mark_circle(size=36).encode(y=alt.Y("delta:Q", title=CHANGE))
    chart = toggled("pathway", dots, *whiskers(base, rows, "delta")) + zero_line()
    left_out = f" The {MOST_LEVELS} largest of {len(largest):,} groups are drawn." * (
        len(largest) > MOST_LEVELS
    )
    return Figure(
        f"Reliance by {FACTORS[factor]}", chart.properties(width=WIDTH, height=220), f"Mode {mode}.{left_out}"
    )


def add_benefit(page: Page, database: Database, run: str, audited: bool) -> None:
    ours = "(select variant from stored_runs where run = ?)"
    pathways = database.frame(f"select distinct pathway from retrainings where variant = {ours}", [run])
    if len(pathways) < (1 if audited else 2):  # the control alone is already on the page
        if audited and database.catalog.runs[run]["study"] == "frequency":
            page.add(
                "Benefit",
                "Reliance is not benefit. To measure that, run the audit again with --retrain PATHWAY.",
            )
        return
    rows = database.frame(f"from benefits where variant = {ours} order by pathway, seed", [run])
    if rows.is_empty():
        return
    rows = rows.with_columns(label=pl.format("without {}, seed {}", "pathway", "seed"))
    spread = database.frame(
        "select pathway, seeds, delta, delta_low, delta_high, delta_sd, verdict, seeds_needed "
        "from benefits_over_seeds where run in ?",
        [levels(rows, "run")],
    )
    colour = coloured(
        "verdict", ["helps", "uncertain", "hurts", "one seed", "no verdict"], [GREEN, GREY, RED, BLUE, INK]
    )
    page.add(
        "Benefit",
        "Models retrained from the start without a pathway, on the same data, budget and seed. "
        "Above zero, having the pathway helps.",
        Figure(
            "Val loss after retraining without a pathway",
            forest(
                page,
                rows,
                "label",
                colour,
                "val loss less the whole model's",
                tips("retrained", "verdict", *INTERVAL),
            ),
            "Each line is one seed's 95% interval over documents, coloured by the verdict of all seeds.",
        ),
        Table(
            "The verdict over seeds", spread, "Intervals are over seeds and documents; --seeds trains more."
        ),
    )
