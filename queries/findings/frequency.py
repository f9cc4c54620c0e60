"""Where, by r, a memory hurts, and whether it memorises."""

from itertools import takewhile

import polars as pl

from ..database import Database
from ..wording import listed, signed

SOLID_SHARE = 0.015  # of the val targets, for a bin to be quoted as the frequent end


def harm_and_memorising(database: Database, run: str, step: int) -> str | None:
    """Of a run whose difference from its control is the memory's."""
    query = (
        "from versus_control_over_seeds where run = ? and step = ? and bin != 'all' order by r_min nulls last"
    )
    bins = database.frame(query, [run, step]).with_columns(share=pl.col("n_val") / pl.col("n_val").sum())
    bins = bins.drop_nulls(["r_min", "val_delta_low"])
    if bins.is_empty():
        return None
    subject = f"At step {step:,} it" if (bins["seeds"] > 1).any() else f"At step {step:,}, in this seed, it"
    return f"{subject} {', and it '.join(filter(None, [_harm(bins), _memorising(bins)]))}."


def _harm(bins: pl.DataFrame) -> str:
    """Bins are tested from each end, up to the first that fails, so their number adds no false alarms."""
    rows = bins.to_dicts()
    rare, frequent = (
        list(takewhile(lambda row: row["val_delta_low"] > 0, each)) for each in (rows, rows[::-1])
    )
    spans = [_span(each[0]["r_min"], each[-1]["r_max"]) for each in (rare, frequent[::-1]) if each]
    aside = ""
    if rows[0]["r_max"] == 0:
        where = "there" if spans == ["0"] else "at r = 0"
        aside = f" ({signed(rows[0]['val_delta'])} {where}, which is {rows[0]['share']:.0%} of val)"
    if len(rare) == len(rows):
        return f"hurts at rare and frequent r alike{aside}"
    return (
        f"hurts where r is {listed(spans)}{aside}"
        if spans
        else f"is not shown to hurt at rare or frequent r{aside}"
    )


def _span(low: int, high: int | None) -> str:
    return f"{low:,} or more" if high is None else f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _memorising(bins: pl.DataFrame) -> str | None:
    measured = bins.filter(pl.col("r_min") > 0).drop_nulls("net_gap_low")
    if measured.is_empty():
        return None
    row = measured.row(0, named=True)
    net = signed(row["net_gap"], row["net_gap_low"], row["net_gap_high"], "")
    claim = "memorises" if row["net_gap_low"] > 0 else "is not shown to memorise"
    return f"{claim}: at r = {row['bin']}, its gap between val and train loss is {net} against the control's"


def gap_finding(database: Database, run: str, control: str | None) -> str:
    """Of the run alone, at its last probe of both splits."""
    bins = database.frame(
        """
        from gap_intervals where gap is not null and r_min > 0 and run in ($run, $control)
        qualify step = max(step) filter (run = $run) over () order by r_min
        """,
        {"run": run, "control": control},
    )
    if (ours := bins.filter(run=run)).is_empty():
        return "There is no gap by r: that takes clean train and val targets of like r, probed at one step."
    rare = ours.row(0, named=True)
    solid = pl.col("gap_low").is_not_null() & (pl.col("n_val") >= SOLID_SHARE * pl.col("n_val").sum())
    frequent = ours.filter(solid | (pl.col("bin") == rare["bin"])).row(-1, named=True)
    sentence = f"At step {rare['step']:,}, the gap is {signed(rare['gap'])} nats at r = {rare['bin']}"
    if frequent["bin"] != rare["bin"]:
        sentence += f" and {signed(frequent['gap'])} at r = {frequent['bin']}"
    quoted = bins.filter(pl.col("run") != run, pl.col("bin").is_in([rare["bin"], frequent["bin"]]))
    if theirs := quoted["gap"].to_list():
        sentence += f"; the control's is {' and '.join(map(signed, theirs))}"
    return sentence + (" (probed the old way)." if rare["old_probe"] else ".")
