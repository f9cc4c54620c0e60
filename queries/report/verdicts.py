"""Verdicts drawn: one design against its rivals, designs ranked, and verdicts against scale."""

from dataclasses import replace

import altair as alt
import polars as pl

from ..database import Database
from ..findings.standings import Standings, label_of
from ..wording import RIVALS
from .marks import (
    GREEN,
    GREY,
    INK,
    PALETTE,
    RED,
    WIDTH,
    coloured,
    forest,
    levels,
    tips,
    toggled,
    whiskers,
)
from .page import Figure, Page, Table

DELTA = "val loss less the rival's"
INTERVAL = ["delta", "delta_low", "delta_high"]
TIPS = tips("rival", "verdict", "seeds", *INTERVAL, "n_val", "docs_val")
COSTS = ["parameters", "active_parameters", "flops", "seconds"]
OVER_SEEDS = (
    "Below zero, the memory wins. Lines are 95% intervals over seeds and documents; with one seed, over "
    "documents alone."
)
SCALE = "data.tokens"


def add_verdict(page: Page, database: Database, run: str) -> None:
    rows = database.frame("select * exclude (run) from verdicts where run = ?", [run])
    if rows.is_empty():
        return
    label = pl.format("{}, {} probe", "rival", "moment")
    colour = coloured(
        "verdict",
        ["helps", "hurts", "uncertain", "one seed", "no verdict"],
        [GREEN, RED, GREY, PALETTE[0], INK],
    )
    last = rows.filter(pl.col("rival") != "counts", moment="last")
    costs = pl.concat(
        [
            last.head(1).select(pl.lit("the run").alias("model"), *COSTS),
            last.select(model="rival", **{cost: f"rival_{cost}" for cost in COSTS}),
        ]
    )
    page.add(
        "Verdict",
        Figure(
            "The memory against each rival",
            forest(page, rows.with_columns(label=label), "label", colour, DELTA, TIPS),
            f"{OVER_SEEDS} Each side's best probe is chosen on one half of the val documents and "
            f"scored on the other.{_key(levels(rows, 'rival'))}",
        ),
        Table(
            "The verdicts",
            rows.select(
                "rival", "moment", "step", "rival_step", "seeds", *INTERVAL, "verdict", "seeds_needed"
            ),
        ),
        _costs(costs, "model") if costs["parameters"].count() + costs["seconds"].count() else None,
        _by_bin(database, run, rows["step"][0]) if rows["seeds"][0] > 1 else None,
    )


def _costs(rows: pl.DataFrame, *names: str) -> Table:
    return Table(
        "Costs",
        rows.select(
            *names, "parameters", "active_parameters", GFLOPs=pl.col("flops") / 1e9, seconds="seconds"
        ),
        "Means over seeds. Active parameters are those that one token uses. FLOPs and seconds are of "
        "the whole training, less its probes.",
    )


def _by_bin(database: Database, run: str, step: int) -> Table:
    rows = database.frame(
        """
        select bin, paired.n_val, val_delta, val_delta_low as low, val_delta_high as high,
            gap, gap_low, gap_high, net_gap
        from versus_control_over_seeds as paired join gap_over_seeds using (run, step, bin)
        where run = ? and step = ? order by paired.r_min, bin
        """,
        [run, step],
    )
    caption = (
        f"At step {step:,}: val loss less the control's, the gap, and the gap less the control's. "
        f"The sections below are of {run} alone."
    )
    return Table("By bin of r, over seeds", rows, caption, folded=True)


def add_standings(page: Page, standings: Standings) -> None:
    rows = standings.verdicts.filter(moment="last")
    if rows.is_empty():
        return
    controlled = rows.filter(rival="control")
    page.add(
        "Standings",
        _ranked(page, standings),
        _against_scale(page, standings, rows),
        Table(
            "Every verdict",
            standings.verdicts.select(
                "label", "rival", "moment", "seeds", *INTERVAL, "verdict", "seeds_needed"
            ),
            folded=True,
        ),
        replace(_costs(controlled, "label"), folded=True),
        _rates(standings),
    )


def _ranked(page: Page, standings: Standings) -> Figure:
    rivals, panels = levels(standings.verdicts, "rival"), []
    for moment in "last", "best":
        rows = standings.verdicts.filter(moment=moment)
        title = f"{DELTA}, at the {moment} probe"
        panel = forest(
            page,
            rows,
            "label",
            coloured("rival", rivals),
            title,
            [*tips("label"), *TIPS],
            offset="rival",
            labelled=not panels,
        )
        panels.append(panel.properties(width=(WIDTH - 200) // 2))
    chart = alt.hconcat(*panels).resolve_scale(x="shared", y="shared")
    return Figure(
        "Each design against each rival", chart, f"From the lowest val loss down. {OVER_SEEDS}{_key(rivals)}"
    )


def _key(rivals: list[str]) -> str:
    return "".join(f" The rival {rival} is {RIVALS[rival]}." for rival in rivals if rival != "control")


def _against_scale(page: Page, standings: Standings, rows: pl.DataFrame) -> Figure | None:
    axes, catalog = standings.axes, standings.database.catalog
    if not any(SCALE in values for values in axes.values()):
        return None
    tokens = {run: catalog.get("corpora", catalog.runs[run]["corpus_id"])["tokens"]["train"] for run in axes}
    rows = rows.with_columns(
        tokens=pl.col("run").replace_strict(tokens),
        design=pl.col("run").replace_strict(
            {run: label_of(axes[run], less=SCALE) or "the memory" for run in axes}
        ),
    )
    base = page.chart(rows).encode(
        alt.X(
            "tokens:Q",
            title="train tokens",
            scale=alt.Scale(type="log", nice=False, padding=24),
            axis=alt.Axis(format="~s", values=sorted(levels(rows, "tokens"))),
        ),
        color=coloured("design", sorted(levels(rows, "design"))),
        tooltip=[*tips("design", "tokens"), *TIPS],
    )
    lines = base.mark_line(point=True, strokeWidth=1.4).encode(alt.Y("delta:Q", title=DELTA))
    zero = page.chart(rows).mark_rule(color=GREY, strokeDash=[4, 3]).encode(y=alt.datum(0))
    panel = (toggled("design", lines, *whiskers(base, rows, "delta")) + zero).properties(
        width=WIDTH // 2 - 40, height=240
    )
    chart = panel.facet(alt.Facet("rival:N", sort=list(RIVALS)), columns=2).resolve_scale(y="independent")
    return Figure("Each verdict against scale", chart, f"At the last probe. {OVER_SEEDS}")


def _rates(standings: Standings) -> Table | None:
    records = standings.database.catalog.records
    rows = [
        {"label": label, **records[run]["rates"]}
        for run, label in standings.designs["run", "label"].iter_rows()
        if "rates" in records[run]
    ]
    caption = (
        "Factors on the learning rates of the backbone, of the memory, and of the rival of equal parameters. "
        "They were chosen on another seed and on other val documents than any verdict's."
    )
    return (
        Table("The rates that the search chose", pl.DataFrame(rows), caption, folded=True) if rows else None
    )
