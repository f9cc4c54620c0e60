"""Reliance, from frozen-weight audits, and benefit, from retraining. They are different questions."""

import altair as alt
import polars as pl

from ..database import Database
from ..findings.reliance import reliance_finding
from .figure import NO_AXIS, Figure
from .marks import (
    VERDICTS,
    around_zero,
    categories,
    coloured,
    coloured_as,
    dots,
    forest,
    levels,
    only_step,
    shaped,
    whiskers,
)
from .page import Page
from .parts import Table
from .theme import BLUE, GREEN, ORANGE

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
MODE_COLOURS = {"zero": BLUE, "mean": ORANGE, "resample": GREEN}


def add_reliance(page: Page, database: Database, run: str, heads: bool) -> None:
    """Its finding `heads` the page, or else its section."""
    rows = database.frame(
        """
        select * exclude (run) from (from audits where run = $run qualify step = max(step) over ())
        order by
            arg_min(abs(delta), list_position($modes, mode)) over (partition by pathway) desc,
            pathway, list_position($modes, mode)
        """,
        {"run": run, "modes": list(MODE_COLOURS)},
    )
    if rows.is_empty():
        return
    step = rows["step"][0]
    mode = next(mode for mode in MODE_COLOURS if mode in rows["mode"])
    finding = reliance_finding(database.catalog.runs[run]["config"], rows.filter(mode=mode))
    if heads:
        page.findings.append(finding)
    pooled = database.frame("from audits_over_seeds where run = ? and step = ? and seeds > 1", [run, step])
    query = "from audit_breakdown where run = ? and step = ? and mode = ? and level is not null"
    # A source is the user's text, and SVG cannot hold a control character.
    split_up = database.frame(query, [run, step, mode]).with_columns(
        pl.col("level").str.replace_all(r"\p{Cc}", "\ufffd")
    )
    pathways = levels(rows.filter(mode=mode), "pathway")
    page.add(
        "Reliance",
        run,
        None if heads else finding,
        Figure(
            "reliance",
            "What each pathway's read is worth to this model",
            rows,
            forest(rows, "pathway", coloured_as("mode", rows, MODE_COLOURS), CHANGE, offset="mode"),
            ["pathway", "mode", "verdict", *INTERVAL],
            "The same val targets and weights, with a pathway's read disabled. This shows reliance only: it "
            "does not say what a model trained without the pathway would reach. Lines are paired 95% "
            "intervals over documents. zero removes the read; mean and resample put reads from train text in "
            "its place, which takes its information away without the shock of an absent signal.",
            step=step,
            margin=NO_AXIS,
            leads=True,
        ),
        Table(
            "Verdicts",
            rows.select("pathway", "mode", *INTERVAL, "interval_status", "verdict"),
            "A pathway is uncertain where its interval holds 0 or is withheld.",
            step=step,
        ),
        Table(
            "Over seeds",
            pooled.select("pathway", "mode", "seeds", *INTERVAL, "verdict", "seeds_needed"),
            "The same for the design, with intervals over seeds and documents.",
            step=step,
        )
        if len(pooled)
        else None,
        *(_breakdown(split_up.filter(factor=factor), factor, pathways) for factor in FACTORS),
    )


def _breakdown(rows: pl.DataFrame, factor: str, pathways: list[str]) -> Figure | None:
    largest = levels(rows.sort("n_targets", descending=True), "level")
    rows = rows.filter(pl.col("level").is_in(largest[:MOST_LEVELS]))
    if len(largest) < 2:
        return None
    base = alt.Chart().encode(
        categories("level", levels(rows, "level"), FACTORS[factor]),
        xOffset=alt.XOffset("pathway:N", scale=alt.Scale(domain=pathways)),
        color=coloured("pathway", pathways),
    )
    points = dots(base, 36).encode(alt.Y("delta:Q", title=CHANGE), *shaped("pathway", pathways))
    is_cut = len(largest) > MOST_LEVELS
    left_out = f" The {MOST_LEVELS} largest of {len(largest):,} groups are drawn." if is_cut else ""
    return Figure(
        f"reliance-by-{factor}",
        f"Reliance by {FACTORS[factor]}",
        rows,
        around_zero(points, *whiskers(base, rows, "delta")),
        ["pathway", "level", "verdict", *INTERVAL],
        f"Mode {rows['mode'][0]}.{left_out}",
        step=rows["step"][0],
    )


def add_benefit(page: Page, database: Database, run: str, audited: bool) -> None:
    ours = "(select variant from stored_runs where run = ?)"
    pathways = database.frame(f"select distinct pathway from retrainings where variant = {ours}", [run])
    if len(pathways) < (1 if audited else 2):  # the control alone is already on the page
        if audited and database.catalog.runs[run]["study"] == "frequency":
            page.add(
                "Benefit",
                run,
                "Reliance is not benefit. To measure that, run the audit again with --retrain PATHWAY.",
            )
        return
    rows = database.frame(
        "select benefits.*, step from benefits join retrainings using (run, pathway) "
        f"where benefits.variant = {ours} order by pathway, benefits.seed",
        [run],
    )
    if rows.is_empty():
        return
    rows = rows.with_columns(label=pl.format("without {}, seed {}", "pathway", "seed"))
    spread = database.frame(
        "select pathway, seeds, delta, delta_low, delta_high, delta_sd, verdict, seeds_needed "
        "from benefits_over_seeds where run in ?",
        [levels(rows, "run")],
    )
    page.add(
        "Benefit",
        run,
        Figure(
            "benefit",
            "Val loss after retraining without a pathway",
            rows,
            forest(rows, "label", coloured_as("verdict", rows, VERDICTS), "val loss less the whole model's"),
            ["retrained", "verdict", *INTERVAL],
            "Models retrained from the start without a pathway, on the same data, budget and seed, at their "
            "last probe. Above zero, having the pathway helps. Each line is one seed's 95% interval over "
            "documents, coloured by the verdict of all seeds.",
            step=only_step(rows),
            margin=NO_AXIS,
            leads=True,
        ),
        Table(
            "The verdict over seeds",
            spread,
            "At the last probe. Intervals are over seeds and documents; --seeds trains more.",
        ),
    )
