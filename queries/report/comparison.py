"""Several runs side by side: a sweep's, or any that the user names."""

from collections.abc import Iterator, Sequence

import altair as alt
import polars as pl

from ..database import Database
from ..findings.standings import Standings, label_of
from .marks import (
    BEHIND,
    GAP,
    WIDTH,
    coloured,
    levels,
    quantity,
    tips,
    toggled,
    whiskers,
    zero_line,
)
from .page import Figure, Page, Table
from .verdicts import add_standings

CONTROL = "no memory"


def add_comparison(page: Page, database: Database, runs: Sequence[str], controls: Sequence[str]) -> None:
    standings = Standings(database, runs)
    finding, axes = standings.finding(), standings.axes
    page.findings += finding.sentences
    page.remarks += finding.remarks
    add_standings(page, standings)
    keys = list(dict.fromkeys(key for values in axes.values() for key in values))
    labels = {run: label_of(axes[run]) or run for run in runs} | dict.fromkeys(controls, CONTROL)
    database.keep("outcomes")
    curves = database.frame("from outcomes where run in ?", [list(labels)])
    curves = curves.with_columns(label=pl.col("run").replace_strict(labels, return_dtype=pl.String))
    curves = curves.sort(
        pl.col("run").replace_strict({run: at for at, run in enumerate(labels)}, return_dtype=pl.Int64),
        "step",
    )
    last = curves.filter("is_last")
    ours = last.filter(pl.col("run").is_in(list(runs)))
    if ours.is_empty():
        return
    page.notices += _mismatches(standings, ours)
    seeds = database.frame("from outcomes_over_seeds where first_run in ?", [list(labels)])
    seeds = seeds.join(last.select("label", first_run="run"), "first_run", maintain_order="right")
    page.add(
        "Each run and its curves",
        Table(
            "The spread over seeds",
            seeds.select(
                "label",
                "seeds",
                "val_loss",
                "val_loss_sd",
                "gap",
                "gap_sd",
                "val_delta",
                "val_delta_sd",
                bits_per_byte="val_bits_per_byte",
            ),
            "Means and standard deviations over training seeds, of finished runs at their last probe. "
            "val delta is val loss less the control's. Bits per byte are of each run's clean val documents, "
            "which another tokenizer may choose a little differently.",
        ),
        *(
            _along(page, ours, {run: values.get(key, "") for run, values in axes.items()}, key)
            for key in keys
        ),
        _by_epoch(page, curves, "val_loss", "val loss"),
        _by_epoch(page, curves, "gap", GAP),
        _by_bin(page, database, last),
        None
        if len(runs) > 8 or "axes" in database.catalog.records[runs[0]]
        else _against_first(database, runs),
        Table(
            "Each run",
            last.select(
                "run", "step", "epoch", "train_loss", "val_loss", "gap", "gap_low", "gap_high", *BEHIND
            ),
            folded=True,
        ),
        folded=not standings.verdicts.is_empty(),
    )


def _mismatches(standings: Standings, last: pl.DataFrame) -> Iterator[str]:
    database = standings.database
    runs = database.catalog.runs
    names = last["run"].to_list()
    if len({runs[name]["corpus_id"] for name in names}) > 1:
        yield "These runs differ in their corpus or token budget, so r means something else in each."
    if standings.designs["val_targets"].n_unique() > 1:
        yield "These runs differ in their probes or their leaks, so their losses are not of the same targets."
    if len({database.catalog.order(runs[name]) for name in names}) > 1:
        yield "These runs differ in the order of their contexts. --order groups them all by one."
    if len(passes := sorted(set(last["epoch"].drop_nulls().round(2)))) > 1:
        yield f"These runs differ in their passes over the data: from {passes[0]:g} to {passes[-1]:g}."


def _along(page: Page, last: pl.DataFrame, values: dict[str, str], key: str) -> Figure:
    rows = last.with_columns(value=pl.col("run").replace_strict(values, return_dtype=pl.String))
    order = levels(rows.sort(pl.col("value").cast(pl.Float64, strict=False), maintain_order=True), "value")
    x = alt.X("value:N", title=key, sort=order, axis=alt.Axis(labelAngle=-30 * (len("".join(order)) > 45)))
    base = page.chart(rows).mark_circle(size=60, opacity=0.7, color="#1f5fa8")
    base = base.encode(x, tooltip=tips("run", "gap", "val_loss", *BEHIND)).properties(
        width=WIDTH // 2 - 30, height=220
    )
    chart = base.encode(quantity("gap", GAP)) | base.encode(quantity("val_loss", "val loss", zero=False))
    return Figure(f"Gap and val loss against {key}", chart, "One point for each run, at its last probe.")


def _by_epoch(page: Page, curves: pl.DataFrame, column: str, title: str) -> Figure:
    unit = "step" if curves["epoch"].null_count() else "epoch"
    lines = (
        page.chart(curves)
        .mark_line(point=True, strokeWidth=1.4)
        .encode(
            alt.X(f"{unit}:Q", scale=alt.Scale(zero=False)),
            quantity(column, title, zero=column == "gap"),
            color=coloured("label", levels(curves, "label"), columns=3),
            detail="run:N",
            tooltip=tips("run", unit, column, *BEHIND),
        )
    )
    return Figure(
        f"{column.replace('_', ' ').capitalize()} by {unit}",
        toggled("label", lines),
        "One line for each run.",
    )


def _by_bin(page: Page, database: Database, last: pl.DataFrame) -> Figure | None:
    rows = database.frame(
        "from gap_intervals where r_min > 0 and gap is not null and (run, step) in (select (run, step) "
        "from outcomes where is_last)"
    )
    rows = rows.join(last.select("run", "label"), "run").sort("r_min")
    if rows.is_empty():
        return None
    base = page.chart(rows).encode(
        alt.X("bin:N", title="bin of r", scale=alt.Scale(domain=levels(rows, "bin"))),
        color=coloured("label", levels(last, "label"), columns=3),
        detail="run:N",
        tooltip=tips("run", "bin", "gap", "gap_low", "gap_high", *BEHIND),
    )
    lines = base.mark_line(point=True, strokeWidth=1.4).encode(quantity("gap", GAP))
    chart = toggled("label", lines, *whiskers(base, rows, "gap")) + zero_line()
    return Figure(
        "The gap by bin of r",
        chart.properties(width=WIDTH),
        "At each run's last probe, with 95% intervals over documents.",
    )


def _against_first(database: Database, runs: Sequence[str]) -> Table | None:
    database.frame(
        "create temp table named_pairs as select unnest($others) as run, $first as other",
        {"others": list(runs[1:]), "first": runs[0]},
    )
    rows = database.frame(
        """
        with paired as (
            select scored.*, unit, 0 as grp
            from paired_losses(named_pairs, stored_scores, stored_targets, stored_matches) as scored
            join clean(stored_targets, stored_matches) using (sample, idx) where split = 'val'
        )
        select run, step, val_delta, val_delta_low, val_delta_high, n_val, docs_val
        from paired_differences(paired, false)
        qualify step = max(step) over (partition by run) order by run
        """
    )
    return (
        Table(
            f"Val loss against {runs[0]}",
            rows,
            "Paired, at the last step where both probed the same targets.",
        )
        if len(rows)
        else None
    )
