"""Several runs side by side: a sweep's, or any that the user names."""

from collections.abc import Iterator, Sequence

import altair as alt
import polars as pl

from ..database import Database
from ..findings.run import with_caveat
from ..findings.standings import Standings, label_of
from .figure import NO_AXIS, ONE_AXIS, Figure
from .frequency import R_MEANS, bin_axis
from .marks import (
    ALONG_ROWS,
    BEHIND,
    GAP,
    around_zero,
    categories,
    coloured,
    dots,
    lanes,
    levels,
    only_step,
    quantity,
    shaped,
    whiskers,
)
from .page import Page
from .parts import Table
from .theme import BLUE
from .verdicts import add_standings

MEASURES = {"val_loss": "val loss", "gap": GAP}


def add_comparison(page: Page, database: Database, runs: Sequence[str], controls: Sequence[str]) -> None:
    standings = Standings(database, runs, page.labels)
    finding = standings.finding()
    page.headed_by = with_caveat(finding, database, runs[0])
    page.findings += finding.sentences
    page.remarks += finding.remarks
    add_standings(page, standings)
    labels = standings.labels | standings.labels_of_controls(controls)
    database.keep("outcomes")
    curves = database.frame(
        "select *, $labels[list_position($runs, run)] as label from outcomes where run in $runs "
        "order by list_position($runs, run), step",
        {"runs": list(labels), "labels": list(labels.values())},
    )
    last = curves.filter("is_last")
    ours = last.filter(pl.col("run").is_in(list(runs)))
    if ours.is_empty():
        return
    page.notices += _mismatches(standings, ours)
    keys = dict.fromkeys(key for values in standings.axes.values() for key in values)
    page.add(
        "Each run and its curves",
        page.name,
        _spread_over_seeds(database, last),
        _by_epoch(curves, "val_loss", leads=not keys or len(curves) > len(last)),
        *(_along(ours, standings.axes, key, "val_loss") for key in keys),
        _by_bin(database, last, levels(curves, "label")),
        _by_epoch(curves, "gap", leads=False),
        *(_along(ours, standings.axes, key, "gap") for key in keys),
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
    )


def _spread_over_seeds(database: Database, last: pl.DataFrame) -> Table:
    rows = database.frame("from outcomes_over_seeds where first_run in ?", [last["run"].to_list()])
    rows = rows.join(last.select("label", first_run="run"), "first_run", maintain_order="right")
    spreads = [column for each in ("val_loss", "gap", "val_delta") for column in (each, f"{each}_sd")]
    return Table(
        "The spread over seeds",
        rows.select("label", "seeds", *spreads, bits_per_byte="val_bits_per_byte"),
        "Means and standard deviations over training seeds, of finished runs at their last probe. "
        "val delta is val loss less the control's. Bits per byte are of each run's clean val documents, "
        "which another tokenizer may choose a little differently.",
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


def _along(last: pl.DataFrame, axes: dict[str, dict[str, str]], key: str, measure: str) -> Figure:
    """One axis of the runs' settings runs along x. The others make the series."""
    rows = last.with_columns(
        value=pl.col("run").replace_strict({run: values.get(key, "none") for run, values in axes.items()}),
        others=pl.col("run").replace_strict(
            {run: label_of(values, less=key) or "no other setting" for run, values in axes.items()}
        ),
    )
    order = levels(rows.sort(pl.col("value").cast(pl.Float64, strict=False), maintain_order=True), "value")
    chart = dots(alt.Chart()).encode(
        categories("value", order, key), quantity(measure, MEASURES[measure], zero=measure == "gap")
    )
    if len(names := levels(rows, "others")) > 1:
        offset = alt.XOffset("others:N", scale=alt.Scale(domain=names))
        chart = chart.encode(coloured("others", names), *shaped("others", names), offset)
    else:
        chart = chart.encode(color=alt.value(BLUE))
    return Figure(
        f"{measure}-by-setting-{key}".replace("_", "-").replace(".", "-"),
        f"The last {measure.replace('_', ' ')} against {key}",
        rows,
        chart,
        ["run", "step", "gap", "val_loss", *BEHIND],
        "One point for each run, at its last probe.",
        step=only_step(rows),
        leads=measure == "val_loss",
    )


def _series(labels: list[str], x: alt.X) -> alt.Chart:
    return alt.Chart().encode(x, color=coloured("label", labels), detail="run:N")


def _lines(labels: list[str], x: alt.X, y: alt.Y) -> alt.Chart:
    return (
        _series(labels, x).mark_line(point={"size": 40}, strokeWidth=1.4).encode(y, *shaped("label", labels))
    )


def _by_epoch(curves: pl.DataFrame, measure: str, leads: bool) -> Figure:
    """Runs that have one probe each have no curves, so they stand in rows."""
    unit = "step" if curves["epoch"].null_count() else "epoch"
    labels = levels(curves, "label")
    title = measure.replace("_", " ").capitalize()
    scale = alt.Scale(zero=measure == "gap")
    if curves["is_last"].all():
        x = alt.X(f"{measure}:Q", title=MEASURES[measure], scale=scale, axis=ALONG_ROWS)
        chart = dots(lanes(curves, "label")).encode(x, color=alt.value(BLUE))
        margin = NO_AXIS
        title = f"{title} of each run"
        caption = "One point for each run, at its only probe."
    else:
        x = alt.X(f"{unit}:Q", scale=alt.Scale(zero=False))
        y = alt.Y(f"{measure}:Q", title=MEASURES[measure], scale=scale)
        chart, margin = _lines(labels, x, y), ONE_AXIS
        title, caption = f"{title} by {unit}", "One line for each run."
    name = f"{measure.replace('_', '-')}-of-runs"
    columns = ["run", unit, measure, *BEHIND]
    return Figure(name, title, curves, chart, columns, caption, margin=margin, leads=leads)


def _by_bin(database: Database, last: pl.DataFrame, labels: list[str]) -> Figure | None:
    rows = database.frame(
        "from gap_intervals where r_min > 0 and gap is not null and (run, step) in (select (run, step) "
        "from outcomes where is_last)"
    )
    rows = last.select("run", "label").join(rows, "run", maintain_order="left")
    if rows.is_empty():
        return None
    x = bin_axis(rows)
    return Figure(
        "gap-by-bin-of-runs",
        "Each run's last gap by bin of r",
        rows.sort("r_min", maintain_order=True),
        around_zero(_lines(labels, x, quantity("gap", GAP)), *whiskers(_series(labels, x), rows, "gap")),
        ["run", "step", "bin", "gap", "gap_low", "gap_high", *BEHIND],
        f"{R_MEANS} At each run's last probe, with 95% intervals over documents.",
        step=only_step(rows),
        leads=True,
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
