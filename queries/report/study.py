"""The frequency study of one run, in reading order."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..database import Database
from . import facts, training
from .frequency import FrequencyFigures
from .marks import signed
from .page import Page

MOST_STEPS = 16


def add_study(page: Page, database: Database, run: str, control: str | None, beside: Database | None) -> None:
    """`beside` holds one other run, whose norms are shown in place of the control's."""
    probed = database.frame(
        "select step from stored_scores where run = ? group by step having count(distinct split) = 2 "
        "order by step",
        [run],
    )["step"]
    page.steps = sorted(
        {probed[round(at)] for at in np.linspace(0, len(probed) - 1, min(len(probed), MOST_STEPS))}
    )
    page.notices += facts.run_notices(database, run)
    if len(probed) > MOST_STEPS:
        page.notices.append(
            f"{MOST_STEPS} of the {len(probed):,} probe steps are drawn. The views have them all."
        )
    curves = training.loss_curves(page, database, run, control)
    figures = FrequencyFigures(page, database, run, control) if page.steps else None

    if figures is None or figures.points.is_empty():
        page.findings.append(
            "There is no gap by r yet: that takes train and val targets of like r, probed at one step."
        )
        page.add("Training", curves)
        page.steps = []
    else:
        paired = figures.view("versus_control", where="val_delta is not null")
        page.findings += _gap_finding(figures)
        if control:
            page.findings.append(_verdict(figures, paired, control))
        page.findings.append(facts.scale(database, run))
        page.add(
            "The gap",
            "r is how often a target's exact context occurs in the train corpus. "
            "The gap is mean val loss less mean train loss, with weights frozen. "
            "A model that only memorises shows it most where r is small.",
            figures.binned_gap(),
            figures.bin_table(),
            figures.spread_table(),
            figures.aligned_table(),
            figures.against_control(paired),
            facts.memorised(database, run, page.steps[-1]),
        )
        corpus, order = database.frame("select corpus, n from stored_runs where run = ?", [run]).row(0)
        page.add(
            "Exact frequencies",
            figures.distribution(corpus, order),
            figures.scatter(),
            figures.points_by_bin(),
            figures.losses(),
            figures.representative(),
        )
        page.add("Training", curves, figures.trajectory(), figures.trajectories())

    other = next(iter(beside.catalog.runs)) if beside else control
    page.add(
        "Norms",
        training.norms(
            page,
            database,
            run,
            "Injection RMS",
            "What each table adds to the hidden state, with the token embedding for scale; train solid, "
            "val dashed. Norms that grow with the gap are a correlation, and do not show that one causes "
            "the other.",
        ),
        other
        and training.norms(
            page,
            beside or database,
            other,
            f"An independent run's norms: {other}",
            "A separate run, shown as background and never pooled with the figure above."
            + ("" if beside else " It has no tables; the report's --beside option puts any other run here."),
        ),
    )


def add_ledger(page: Page, database: Database, run: str) -> None:
    page.add(
        "Ledger",
        facts.ledger(database, run),
        facts.occupancy(database, run),
        facts.storage(database, run),
        facts.settings(database, run),
    )


def _gap_finding(figures: FrequencyFigures) -> Iterator[str]:
    step = figures.points["step"].max()
    bins = figures.bins.filter(pl.col("gap").is_not_null(), pl.col("r_min") > 0, step=step)
    ours, control = bins.filter(run="run"), bins.filter(run="control")
    if ours.is_empty():
        return
    rare = ours.row(0, named=True)
    solid = pl.col("gap_low").is_not_null() & (pl.col("n_val") >= 0.015 * pl.col("n_val").sum())
    frequent = ours.filter(solid | (pl.col("bin") == rare["bin"])).row(-1, named=True)
    sentence = f"At step {step:,}, the gap is {signed(rare['gap'])} nats at r = {rare['bin']}"
    ends = [rare["bin"]]
    if frequent["bin"] != rare["bin"]:
        sentence += f" and {signed(frequent['gap'])} at r = {frequent['bin']}"
        ends.append(frequent["bin"])
    if theirs := control.filter(pl.col("bin").is_in(ends))["gap"].to_list():
        sentence += f"; without memory it is {' and '.join(map(signed, theirs))}"
    yield sentence + (" (probed the old way)." if rare["old_probe"] else ".")


def _verdict(figures: FrequencyFigures, paired: pl.DataFrame, control: str) -> str:
    step = figures.points["step"].max()
    if (rows := paired.filter(bin="all", step=step)).is_empty():
        return f"There is no verdict: at step {step:,}, it has no val target in common with {control}."
    row, (switches, confounds) = rows.row(0, named=True), figures.database.catalog.differences(figures.run)
    low, high = row["val_delta_low"], row["val_delta_high"]
    change = f"val loss is {signed(row['val_delta'], low, high)} against the control's"
    if row["n_val"] < (probed := figures.bins.filter(run="run", step=step)["n_val"].sum()):
        change += f", on the {row['n_val']:,} of its {probed:,} val targets that both scored"
    if confounds:
        return (
            f"There is no verdict on the memory: {change}, but the two also differ in {', '.join(confounds)}."
        )
    differs = f" The control differs in {', '.join(switches)}." if switches else ""
    if low is not None and high < 0:
        return f"The memory helps: {change}.{differs}"
    if low is not None and low > 0:
        memorises = "memorises, and " if (row["net_gap_low"] or 0) > 0 else ""
        return f"The memory {memorises}does not help: {change}.{differs}"
    return f"Whether the memory helps is uncertain: {change}.{differs}"
