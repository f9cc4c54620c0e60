"""Several runs side by side: a sweep's, or any that the user names."""

from collections.abc import Iterator, Sequence

import altair as alt
import polars as pl

from ...warehouse.files import dotted
from ..database import Database
from ..leaks import leak_finding
from .facts import as_text, scale
from .marks import (
    BEHIND,
    GAP,
    GREEN,
    GREY,
    RED,
    WIDTH,
    coloured,
    forest,
    levels,
    quantity,
    signed,
    tips,
    toggled,
    whiskers,
    zero_line,
)
from .page import Figure, Page, Table

CONTROL = "no memory"
CONFOUNDED = pl.col("confounds").list.len() > 0
UNCLEAN = pl.col("leaks") != "left out"
RESTS_ON_COPIES = (
    (pl.col("val_delta_high") < 0) & ~(pl.col("uncopied_high") < 0).fill_null(False)
).fill_null(False)
NO_VERDICT = CONFOUNDED | UNCLEAN | RESTS_ON_COPIES | pl.col("val_delta_high").is_null()
MOST_AXES = MOST_SCALES = 4


def add_comparison(page: Page, database: Database, runs: Sequence[str], controls: Sequence[str]) -> None:
    axes = _axes(database, runs)
    keys = list(dict.fromkeys(key for values in axes.values() for key in values))
    labels = {
        run: ", ".join(f"{key} = {value}" if key != "arm" else value for key, value in values.items())
        for run, values in axes.items()
    }
    labels = {run: labels.get(run) or run for run in runs} | dict.fromkeys(controls, CONTROL)
    database.keep("versus_control", "outcomes")
    curves = database.frame("from outcomes where run in ?", [list(labels)])
    curves = curves.with_columns(label=pl.col("run").replace_strict(labels, return_dtype=pl.String))
    curves = curves.sort(
        pl.col("run").replace_strict({run: at for at, run in enumerate(labels)}, return_dtype=pl.Int64),
        "step",
    )
    last = curves.filter("is_last").with_columns(
        row=pl.format("{}, seed {}", "label", "seed").fill_null(pl.col("label"))
    )
    ours = last.filter(pl.col("run").is_in(list(runs)))
    if ours.is_empty():
        return
    ours = ours.join(_val_targets(database, ours), "run", "left", maintain_order="left")
    mixed = database.frame(
        "select run, step, val_delta as counts_delta, val_delta_low as counts_delta_low, "
        "val_delta_high as counts_delta_high from versus_counts"
    )
    uncopied = database.frame("select run, step, val_delta_high as uncopied_high from without_copies")
    for more in mixed, uncopied:
        ours = ours.join(more, ["run", "step"], "left", maintain_order="left")
    page.notices += _mismatches(database, ours)
    seeds = database.frame("from outcomes_over_seeds where first_run in ?", [list(labels)])
    seeds = seeds.join(last.select("label", first_run="run"), "first_run", maintain_order="right")
    page.findings += _findings(seeds.join(ours.select("val_targets", first_run="run"), "first_run"), ours)
    page.findings += list(
        dict.fromkeys(filter(None, (leak_finding(database, run) for run in ours["run"][:MOST_SCALES])))
    )
    page.findings += list(dict.fromkeys(scale(database, run) for run in ours["run"]))[:MOST_SCALES]
    page.add(
        "Comparison",
        _against(page, ours, "val_delta", "no memory", "the control's"),
        _against(page, ours, "counts_delta", "no memory mixed with counts", "the mixture's"),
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
    )


def _axes(database: Database, runs: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each run's value on its sweep's axes, or else in the few settings in which the runs differ."""
    catalog = database.catalog
    given = [catalog.records[run].get("axes") for run in runs]
    if None in given:
        configs = [dict(dotted(catalog.runs[run]["config"])) for run in runs]
        differing = [
            key
            for key in configs[0]
            if key not in ("seed", "weights") and any(each.get(key) != configs[0][key] for each in configs)
        ]
        given = [{key: each.get(key) for key in differing if len(differing) <= MOST_AXES} for each in configs]
    return {
        run: {key: as_text(value) for key, value in (values or {}).items()}
        for run, values in zip(runs, given, strict=True)
    }


def _mismatches(database: Database, last: pl.DataFrame) -> Iterator[str]:
    runs = database.catalog.runs
    names = last["run"].to_list()
    if len({runs[name]["corpus_id"] for name in names}) > 1:
        yield "These runs differ in their corpus or token budget, so r means something else in each."
    if last["val_targets"].n_unique() > 1:
        yield "These runs differ in their probes or their leaks, so their losses are not of the same targets."
    if len({database.catalog.order(runs[name]) for name in names}) > 1:
        yield "These runs differ in the order of their contexts. --order groups them all by one."
    if len(passes := sorted(set(last["epoch"].drop_nulls().round(2)))) > 1:
        yield f"These runs differ in their passes over the data: from {passes[0]:g} to {passes[-1]:g}."
    for run, confounds in last.filter(CONFOUNDED)["run", "confounds"].iter_rows():
        yield f"{run} and its control also differ in {', '.join(confounds)}, so it has no verdict."
    for run in last.filter(RESTS_ON_COPIES)["run"]:
        yield f"{run} beats its control only with passages copied from train, so it has no verdict."


def _val_targets(database: Database, last: pl.DataFrame) -> pl.DataFrame:
    """A number for each run, the same for those whose last val probes are of the same clean targets."""
    return database.frame(
        """
        with probed as (
            select run, sample, idx from clean(stored_scores, stored_matches)
            where split = 'val' and (run, step) in (select unnest($runs), unnest($steps))
        )
        select run, bit_xor(hash(text, place, nth)) as val_targets
        from probed join target_places(stored_targets) using (sample, idx)
        group by run
        """,
        {"runs": last["run"].to_list(), "steps": last["step"].to_list()},
    )


def _findings(designs: pl.DataFrame, last: pl.DataFrame) -> Iterator[str]:
    """Differences from different controls cannot be ranked. Val losses of the same targets can."""
    if len(controlled := last.drop_nulls("val_delta").filter(~NO_VERDICT)):
        wins = (controlled["val_delta_high"] < 0).sum()
        yield f"{wins or 'None'} of {len(controlled)} runs beat no memory on val."
    if withheld := len(last.drop_nulls("val_delta").filter(NO_VERDICT)):
        yield f"No verdict is given on {withheld} of them: it takes a like control and enough clean val text."
    if len(mixed := controlled.drop_nulls("counts_delta")):
        wins = (mixed["counts_delta_high"] < 0).sum()
        yield f"{wins or 'None'} of {len(mixed)} beat no memory mixed with plain n-gram counts."
    if (designs := designs.drop_nulls("val_loss")).is_empty() or len(last.filter(UNCLEAN)):
        return
    if designs["val_targets"].n_unique() > 1:
        yield "They were scored on different targets, so none is ranked above another."
        return
    best = designs.sort("val_loss", "label").row(0, named=True)
    over = f"on average over {best['seeds']} seeds" if best["seeds"] > 1 else "with one seed"
    against = "" if best["val_delta"] is None else f", {signed(best['val_delta'])} nats against its control"
    yield f"The best is {best['label']}: its val loss is {best['val_loss']:.3f}{against}, {over}."


def _against(page: Page, last: pl.DataFrame, delta: str, rival: str, its_loss: str) -> Figure | None:
    low, high = f"{delta}_low", f"{delta}_high"
    side = (
        pl.when(NO_VERDICT)
        .then(pl.lit("uncertain"))
        .when(pl.col(high) < 0)
        .then(pl.lit("helps"))
        .when(pl.col(low) > 0)
        .then(pl.lit("hurts"))
    )
    rows = last.drop_nulls(delta).with_columns(verdict=side.otherwise(pl.lit("uncertain")))
    if rows.is_empty():
        return None
    colour = coloured("verdict", ["helps", "uncertain", "hurts"], [GREEN, GREY, RED])
    tooltip = tips("run", delta, low, high, "n_val", "docs_val")
    chart = forest(page, rows, "row", colour, f"val loss less {its_loss}", tooltip, delta)
    return Figure(
        f"Does any memory beat {rival}?", chart, "Paired 95% intervals over documents, one for each run."
    )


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
