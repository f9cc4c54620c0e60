"""Verdicts drawn: one design against its rivals, designs ranked, and verdicts against scale."""

from collections.abc import Iterator
from dataclasses import replace

import altair as alt
import polars as pl

from ..database import Database
from ..findings.standings import Standings, label_of
from ..findings.verdict import Verdict
from ..wording import RIVALS
from .figure import NO_AXIS, Figure
from .marks import (
    VERDICTS,
    around_zero,
    coloured,
    coloured_as,
    forest,
    levels,
    only_step,
    pale_where,
    shaped,
    whiskers,
)
from .page import Page
from .parts import Table
from .theme import PALETTE

DELTA = "val loss less the rival's"
INTERVAL = ["delta", "delta_low", "delta_high"]
NUMBERS = ["rival", "verdict", "seeds", *INTERVAL, "step", "rival_step", "n_val", "docs_val"]
COSTS = ["parameters", "active_parameters", "flops", "seconds"]
OVER_SEEDS = (
    "Below zero, the memory wins. Lines are 95% intervals over seeds and documents; with one seed, over "
    "documents alone."
)
SCALE = "data.tokens"


def add_verdict(page: Page, database: Database, run: str) -> None:
    rows = Verdict(database, run).rows
    if rows.is_empty():
        return
    labels = [_contest(page, row) for row in rows.iter_rows(named=True)]
    rows = rows.with_columns(label=pl.Series(labels))
    last = rows.filter(pl.col("rival") != "counts", moment="last")
    costs = pl.concat(
        [
            last.head(1).select(pl.lit("the run").alias("model"), *COSTS),
            last.select(model="rival", **{cost: f"rival_{cost}" for cost in COSTS}),
        ]
    )
    page.add(
        "Verdict",
        run,
        Figure(
            "verdict",
            "The memory against each rival",
            rows,
            forest(rows, "label", coloured_as("verdict", rows, VERDICTS), DELTA),
            ["moment", *NUMBERS],
            f"{OVER_SEEDS} Each side's best probe is chosen on one half of the val documents and "
            f"scored on the other.{_key(levels(rows, 'rival'))}",
            margin=NO_AXIS,
            leads=True,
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


def _contest(page: Page, row: dict) -> str:
    rival = row["rival"] if row["rival"] == "counts" else page.labels.get(row["rival_run"], row["rival"])
    when = f"the last probe, step {row['step']:,}" if row["moment"] == "last" else "each side's best probe"
    return f"{rival}, at {when}"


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
        "Val loss less the control's, the gap, and the gap less the control's. "
        f"The sections below are of {run} alone."
    )
    return Table("By bin of r, over seeds", rows, caption, step=step)


def add_standings(page: Page, standings: Standings) -> None:
    rows = standings.verdicts.filter(moment="last")
    if rows.is_empty():
        return
    page.add(
        "Standings",
        page.name,
        _ranked(standings, "last"),
        _ranked(standings, "best"),
        *_against_scale(standings, rows),
        Table(
            "Every verdict",
            standings.verdicts.select(
                "label", "rival", "moment", "step", "seeds", *INTERVAL, "verdict", "seeds_needed"
            ),
            folded=True,
        ),
        replace(_costs(rows.filter(rival="control"), "label"), folded=True),
        _rates(standings),
    )


def _ranked(standings: Standings, moment: str) -> Figure | None:
    rows = standings.verdicts.filter(moment=moment)
    if rows.is_empty():
        return None
    # A rival that has trained past its best is beaten too easily at the last probe.
    has_earlier_best = standings.verdicts.n_unique(["run", "rival", "step", "rival_step"]) > len(rows)
    colour = coloured_as("rival", rows, dict(zip(RIVALS, PALETTE, strict=False)))
    pale = " A pale one has no verdict." if "no verdict" in rows["verdict"] else ""
    return Figure(
        f"standings-at-{moment}-probe",
        f"Each design against each rival, at the {moment} probe",
        rows,
        pale_where("datum.verdict == 'no verdict'", forest(rows, "label", colour, DELTA, offset="rival")),
        ["label", *NUMBERS],
        f"From the lowest last val loss down. {OVER_SEEDS}{pale}{_key(levels(rows, 'rival'))}",
        step=only_step(rows) if moment == "last" else None,
        margin=NO_AXIS,
        leads=moment == "last" or has_earlier_best,
    )


def _key(rivals: list[str]) -> str:
    return "".join(f" The rival {rival} is {RIVALS[rival]}." for rival in rivals if rival != "control")


def _against_scale(standings: Standings, rows: pl.DataFrame) -> Iterator[Figure]:
    axes, catalog = standings.axes, standings.database.catalog
    if not any(SCALE in values for values in axes.values()):
        return
    tokens = {run: catalog.get("corpora", catalog.runs[run]["corpus_id"])["tokens"]["train"] for run in axes}
    design_of = {run: label_of(axes[run], less=SCALE) or "the memory" for run in axes}
    designs = list(dict.fromkeys(design_of.values()))
    rows = rows.with_columns(
        tokens=pl.col("run").replace_strict(tokens), design=pl.col("run").replace_strict(design_of)
    )
    x = alt.X(
        "tokens:Q",
        title="train tokens",
        scale=alt.Scale(type="log", nice=False, padding=24),
        axis=alt.Axis(format="~s", values=sorted(levels(rows, "tokens"))),
    )
    base = alt.Chart().encode(x, color=coloured("design", designs))
    lines = base.mark_line(point=True, strokeWidth=1.4).encode(
        alt.Y("delta:Q", title=DELTA), *shaped("design", designs)
    )
    for (rival,), ours in rows.group_by("rival", maintain_order=True):
        yield Figure(
            f"scale-against-{rival}",
            f"The difference from {RIVALS[rival]}, against scale",
            ours,
            around_zero(lines, *whiskers(base, ours, "delta")),
            ["design", "tokens", *NUMBERS],
            f"At each run's last probe. {OVER_SEEDS}",
            leads=rival == "control",
        )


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
