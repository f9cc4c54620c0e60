"""The sentences at the top of one run's report."""

import shlex
from collections.abc import Iterator

import polars as pl

from ..database import Database
from .frequency import FrequencyFigures
from .marks import signed
from .rivals import Rivals


def gap_finding(figures: FrequencyFigures) -> Iterator[str]:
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


def verdict(figures: FrequencyFigures, rivals: Rivals, control: str) -> Iterator[str]:
    step = rivals.step
    if (rows := rivals.control.filter(bin="all", step=step)).is_empty():
        yield f"There is no verdict: it has no clean val target in common with {control} at any step."
        return
    row, (switches, confounds) = rows.row(0, named=True), figures.database.catalog.differences(figures.run)
    low, high = row["val_delta_low"], row["val_delta_high"]
    change = f"val loss is {signed(row['val_delta'], low, high)} against the control's"
    if step != figures.points["step"].max():
        change += f" at step {step:,}"
    if row["n_val"] < (probed := figures.bins.filter(run="run", step=step)["n_val"].sum()):
        change += f", on the {row['n_val']:,} of its {probed:,} val targets that both scored"
    obstacles = {
        f"the two also differ in {', '.join(confounds)}": bool(confounds),
        "that val text is not known to be clean": row["leaks"] != "left out",
        f"too few clean val documents stand behind it ({row['docs_val']:,})": low is None,
    }
    if low is not None and high < 0:
        uncopied = rivals.view("without_copies").filter(step=step)
        obstacles[_without_copies(uncopied)] = not (uncopied["val_delta_high"] < 0).any()
    if obstacle := next((text for text, holds in obstacles.items() if holds), None):
        yield f"There is no verdict on the memory: {change}, but {obstacle}."
        return
    differs = f" The control differs in {', '.join(switches)}." if switches else ""
    mixture = rivals.mixture.filter(step=step)
    if high < 0:
        claim = "helps" if (mixture["val_delta_high"] < 0).any() else "beats its control"
        yield f"The memory {claim}: {change}.{differs}"
    elif low is not None and low > 0:
        memorises = "memorises, and " if (row["net_gap_low"] or 0) > 0 else ""
        yield f"The memory {memorises}does not help: {change}.{differs}"
    else:
        yield f"Whether the memory helps is uncertain: {change}.{differs}"
    yield from _worth(figures.run, mixture)


def _without_copies(rows: pl.DataFrame) -> str:
    left = [signed(*row) for row in rows.select("val_delta", "val_delta_low", "val_delta_high").iter_rows()]
    return f"without the passages that are copied from train it is {left[0] if left else 'unknown'}"


def _worth(run: str, rows: pl.DataFrame) -> Iterator[str]:
    if rows.is_empty():
        remedy = f"Once it is finished: gramgap reanalyze {shlex.quote(run)}"
        yield f"It has not been compared with the count baseline. {remedy}"
        return
    delta, low, high = rows.select("val_delta", "val_delta_low", "val_delta_high").row(0)
    change = f"{signed(delta, low, high)} against the control mixed with plain n-gram counts"
    if low is not None and high < 0:
        yield f"It is worth its weights: val loss is {change}."
    elif low is not None and low > 0:
        yield f"It is not worth its weights: val loss is {change}."
    else:
        yield f"Whether it is worth its weights is uncertain: val loss is {change}."


def verbatim_finding(database: Database, run: str, control: str | None) -> Iterator[str]:
    rows = {(row["run"], row["split"]): row for row in database.frame("from verbatim").to_dicts()}
    if ours := rows.get((run, "train")):
        others = {"the control": rows.get((control, "train")), "on val prompts": rows.get((run, "val"))}
        beside = "; ".join(f"{name} {row['share']:.1%}" for name, row in others.items() if row)
        yield (
            f"It continues {ours['share']:.1%} of {ours['prompts']:,} train prompts verbatim, for "
            f"{ours['tokens']} tokens{f' ({beside})' if beside else ''}."
        )


def loss_finding(rivals: Rivals) -> Iterator[str]:
    for row in rivals.baseline.filter(step=rivals.step).to_dicts():
        bits = rivals.view("bits_per_byte").filter(step=rivals.step)["val_bits_per_byte"].drop_nulls()
        in_bits = f", or {bits[0]:.3f} bits per byte" if len(bits) else ""
        ours, theirs = row["val_loss"], row["counts_loss"]
        yield f"Val loss is {ours:.3f} nats{in_bits}. Counts alone reach {theirs:.3f} nats."
