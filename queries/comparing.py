"""Any two runs, paired on the targets that both scored, and grouped by any column."""

import polars as pl

from ..kernels.errors import GramgapError, require
from .database import Database
from .leaks import leak_caveat

FACTORS = "r", "match", "repeat", "visible", "source", "target", "leaked", "copied", "doc", "pos", "r_target"

BESIDE_RUN = """
create temp table chosen as
with pair as (select $run as run, $rival as other),
scores as (
    select run, $step::int as step, split, sample, idx, loss from stored_scores
    where (run = $run and step = $step) or (run = $rival and step = $rival_step)
),
paired as (from paired_losses(pair, scores, stored_targets, stored_matches))
from described(paired)
"""
BESIDE_COUNTS = "create temp table chosen as from beside_counts where run = $run and step = $step"


def compared(
    database: Database,
    run: str,
    rival: str | None,
    step: int | None,
    by: str | None,
    labels: pl.DataFrame | None,
    at_own_ends: bool = False,
) -> pl.DataFrame:
    """With no `rival`, it is the control mixed with the count baseline. `labels` are from `read_labels`.

    With `at_own_ends`, as for a rival that was given more steps, each side is by default at its last probe.
    """
    if labels is None and by not in (None, *FACTORS):
        raise GramgapError(
            f"There is no column {by!r} to group by. Choose from {', '.join(FACTORS)}, or give --labels."
        )
    for name, stored in database.catalog.runs.items():
        if stored["state"] == "failed":
            raise GramgapError(f"{name} failed, so it has no losses to compare: {stored['error']}")
    step, rival_step = _steps(database, run, rival or run, step, at_own_ends)
    if rival is None:
        database.frame(BESIDE_COUNTS, {"run": run, "step": step})
    else:
        database.frame(BESIDE_RUN, {"run": run, "rival": rival, "step": step, "rival_step": rival_step})
    if labels is None:
        of_val = "where split = 'val'" if by == "doc" else ""  # each split numbers its own
        grouped = f"select *, 'all' as everything from chosen {of_val}"
        factor = by or "everything"
    else:
        database.connection.register("labels", labels)
        keys = ", ".join(labels.drop("label").columns)
        grouped = f"from chosen left join labels using ({keys})"
        factor = "label"
    rows = database.frame(
        f"with grouped as ({grouped}) select * exclude (run, other, rank) from compare_by(grouped, "
        f"'{factor}')"
    )
    if rows.is_empty():
        raise GramgapError(f"At step {step:,}, {run} and {rival or 'its rival'} share no clean target.")
    if rows["level"].is_null().all():
        raise GramgapError(_why_unknown(database, run, by, labels is not None))
    rows = rows.with_columns(rival_step=pl.lit(rival_step, pl.Int32))
    return _with_text(database, run, rows) if factor == "target" else rows


def _why_unknown(database: Database, run: str, by: str | None, is_label: bool) -> str:
    if is_label:
        return f"No row of the labels is about a clean target that {run} was probed on."
    return (
        leak_caveat(run, database.catalog.leaks(database.catalog.runs[run]))
        or f"No target of {run} has a {by}."
    )


def _steps(database: Database, run: str, rival: str, step: int | None, at_own_ends: bool) -> tuple[int, int]:
    """By default, the last that both probed. Runs that share no step meet at their ends."""
    query = "select distinct step from stored_scores where run = ? and split = 'val' order by step"
    ours, theirs = (database.frame(query, [name])["step"].to_list() for name in (run, rival))
    for name, steps in (run, ours), (rival, theirs):
        require(bool(steps), f"{name} has no val probe.")
    shared = [each for each in ours if each in theirs]
    if step is None:
        return (shared[-1], shared[-1]) if shared and not at_own_ends else (ours[-1], theirs[-1])
    if shared:
        offered = f"The steps at which {' and '.join(dict.fromkeys([run, rival]))} probed val are"
        require(step in shared, f"{offered}: {', '.join(map(str, shared[-20:]))}.")
        return step, step
    if step in theirs:
        return ours[-1], step
    require(step in ours, f"The steps at which {run} probed val are: {', '.join(map(str, ours[-20:]))}.")
    return step, theirs[-1]


def _with_text(database: Database, run: str, rows: pl.DataFrame) -> pl.DataFrame:
    """The tokens that matter most come first."""
    query = (
        "select token.id::text as level, text from vocabulary as token join runs using (corpus) where run = ?"
    )
    rows = rows.join(database.frame(query, [run]), "level", "left", maintain_order="left")
    rows = rows.select("step", "level", "text", pl.exclude("step", "level", "text"))
    return rows.sort(pl.col("contribution").abs(), descending=True, nulls_last=True, maintain_order=True)
