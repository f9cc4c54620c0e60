"""An audit in words."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ..wording import signed
from .pathways import describe_pathway

MOST_NAMED = 4
MODES = {
    "zero": "set to zero",
    "mean": "replaced by its mean over train text",
    "resample": "replaced by its reads at random places in train text",
}


def reliance_finding(config: Mapping[str, Any], rows: pl.DataFrame) -> str:
    """`rows` are of `audits`, at one step and in one mode, the strongest first."""
    whole = rows.filter(~pl.col("pathway").str.contains(r"[.+]"))
    named = whole if len(whole) else rows
    step = rows["step"][0]
    mode = rows["mode"][0]
    clauses = []
    for row in named.head(MOST_NAMED).iter_rows(named=True):
        meaning = describe_pathway(row["pathway"], config)
        subject = f"{row['pathway']} ({meaning})" if meaning else row["pathway"]
        verb = "has" if row["verdict"] == "no verdict" else "is"
        clauses.append(f"{subject} {verb} {row['verdict']}, at {signed(row['delta'], unit=' nats')}")
    if len(named) > MOST_NAMED:
        clauses.append(f"the other {len(named) - MOST_NAMED} change val loss less")
    return (
        f"With the weights of step {step:,} frozen, and one pathway's read at a time {MODES[mode]} "
        f"(mode {mode}): {'; '.join(clauses)}. Relied on means that val loss is higher without the read, and "
        "harmful that it is lower, by a 95% interval over documents."
    )
