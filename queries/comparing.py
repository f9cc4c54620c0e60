"""Any two runs, paired on the targets that both scored, and grouped by any column."""

import polars as pl

from ..kernels.errors import GramgapError
from .database import Database
from .leaks import leak_caveat

FACTORS = "r", "match", "repeat", "visible", "source", "target", "leaked", "copied", "doc", "pos", "r_target"

BESIDE_RUN = """
create temp table chosen as
with pair as (select $run as run, $rival as other),
scores as (  -- a count baseline has no steps, so it stands beside any
    select run, $step::int as step, split, sample, idx, loss from stored_scores
    where run in ($run, $rival)
        and (step = $step or run in (select run from stored_runs where study = 'counts'))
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
) -> pl.DataFrame:
    """With no `rival`, it is the control mixed with the count baseline. `labels` are from `read_labels`."""
    if labels is None and by not in (None, *FACTORS):
        raise GramgapError(
            f"There is no column {by!r} to group by. Choose from {', '.join(FACTORS)}, or give --labels."
        )
    for name, stored in database.catalog.runs.items():
        if stored["state"] == "failed":
            raise GramgapError(f"{name} failed, so it has no losses to compare: {stored['error']}")
    step = _shared_step(database, [run, rival or run], step)
    if rival is None:
        database.frame(BESIDE_COUNTS, {"run": run, "step": step})
    else:
        database.frame(BESIDE_RUN, {"run": run, "rival": rival, "step": step})
    if labels is None:
        of_val = "where split = 'val'" if by == "doc" else ""  # each split numbers its own
        grouped, factor = f"select *, 'all' as everything from chosen {of_val}", by or "everything"
    else:
        database.connection.register("labels", labels)
        keys = ", ".join(labels.drop("label").columns)
        grouped, factor = f"from chosen left join labels using ({keys})", "label"
    rows = database.frame(
        f"with grouped as ({grouped}) select * exclude (run, other, rank) from compare_by(grouped, "
        f"'{factor}')"
    )
    if rows.is_empty():
        raise GramgapError(f"At step {step:,}, {run} and {rival or 'its rival'} share no clean target.")
    if rows["level"].is_null().all():
        raise GramgapError(_why_unknown(database, run, by, labels is not None))
    return _with_text(database, run, rows) if factor == "target" else rows


def _why_unknown(database: Database, run: str, by: str | None, is_label: bool) -> str:
    if is_label:
        return f"No row of the labels is about a clean target that {run} was probed on."
    return (
        leak_caveat(run, database.catalog.leaks(database.catalog.runs[run]))
        or f"No target of {run} has a {by}."
    )


def _shared_step(database: Database, runs: list[str], step: int | None) -> int:
    """By default, the last."""
    steps = database.frame(
        """
        with probes as (
            select distinct run, step from stored_scores join stored_runs using (run)
            where run in $runs and split = 'val'
                and (study != 'counts' or (select bool_and(study = 'counts') from stored_runs))
        )
        select step from probes group by step having count(*) = (select count(distinct run) from probes)
        order by step
        """,
        {"runs": runs},
    )["step"].to_list()
    names = " and ".join(dict.fromkeys(runs))
    if not steps:
        raise GramgapError(f"There is no step at which {names} probed val alike.")
    if step not in (None, *steps):
        raise GramgapError(f"The steps at which {names} probed val are: {', '.join(map(str, steps[-20:]))}.")
    return steps[-1] if step is None else step


def _with_text(database: Database, run: str, rows: pl.DataFrame) -> pl.DataFrame:
    """The tokens that matter most come first."""
    query = (
        "select token.id::text as level, text from vocabulary as token join runs using (corpus) where run = ?"
    )
    rows = rows.join(database.frame(query, [run]), "level", "left", maintain_order="left")
    rows = rows.select("step", "level", "text", pl.exclude("step", "level", "text"))
    return rows.sort(pl.col("contribution").abs(), descending=True, nulls_last=True, maintain_order=True)
