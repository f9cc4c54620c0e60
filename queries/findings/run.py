"""One run's finding: a few sentences that a paper could quote, and the remarks that go with them."""

from dataclasses import dataclass, replace
from math import exp

import polars as pl

from ...warehouse.derived import budget_notice
from ..database import Database
from ..leaks import leak_caveat, leak_finding
from ..wording import listed, ratio
from .frequency import gap_finding, harm_and_memorising
from .search import search_remark
from .verdict import Verdict


@dataclass(frozen=True)
class Finding:
    sentences: list[str]
    remarks: list[str]
    table: pl.DataFrame | None = None  # what the sentences sum up
    advice: str | None = None  # what would settle an open question; a command has its own line


def finding_of(database: Database, run: str) -> Finding:
    """The run and its control must be in view."""
    control = database.catalog.control(run)
    loss = _loss(database, run)
    gap = gap_finding(database, run, control and control[0])
    seen = f"This was seen {scale(database, run)}"
    remarks = [leak_finding(database, run), budget_remark(database, run), search_remark(database, [run])]
    advice = None
    if control is None:
        sentences = [loss, _loss_over_seeds(database, run), gap, f"{seen}."]
        table = _gaps(database, run)
    elif (verdict := Verdict(database, run)).stands:
        cost, step = verdict.cost(), verdict.last["control"]["step"]
        sentences = [
            verdict.claim(),
            f"{seen}, where {cost}." if cost else f"{seen}.",
            verdict.course(),
            harm_and_memorising(database, run, step),
        ]
        remarks = [*verdict.remarks(), loss, gap, *remarks]
        table = _verdicts(verdict.rows)
        advice = verdict.advice()
    else:
        sentences = [verdict.claim(), loss, gap, f"{seen}."]
        table = _gaps(database, run)
    return Finding(
        list(filter(None, sentences)), list(filter(None, remarks)), table if len(table) else None, advice
    )


def with_caveat(finding: Finding, database: Database, run: str) -> Finding:
    """For where it stands alone. A page has the caveat among its notices."""
    caveat = leak_caveat(run, database.catalog.leaks(database.catalog.runs[run]))
    return replace(finding, remarks=[*finding.remarks, caveat]) if caveat else finding


def scale(database: Database, name: str) -> str:
    """What a finding was seen on, as a phrase. It may not hold on more text, or for a larger model."""
    catalog = database.catalog
    run = catalog.runs[name]
    text = f"{catalog.get('corpora', run['corpus_id'])['tokens']['train']:,} train tokens"
    if run["study"] != "frequency":
        return f"on a corpus of {text}"
    model = run["config"]["model"]
    blocks = run["config"]["blocks"]["count"]
    if run["config"]["data"]["layout"] == "blocks":
        text = f"{blocks:,} blocks from {text}" if blocks else f"blocks from {text}"
    passes = database.frame("select max(epoch) from stored_steps where run = ?", [name]).item() or 0
    size = f"width {model['width']} and depth {model['layers']}"
    return f"at {size}, after {passes:.3g} {'pass' if passes == 1 else 'passes'} over {text}"


def budget_remark(database: Database, name: str) -> str | None:
    catalog = database.catalog
    return budget_notice(catalog.warehouse, catalog.get("corpora", catalog.runs[name]["corpus_id"]))


def _loss(database: Database, run: str) -> str | None:
    rows = database.frame(
        """
        with probed as (
            select step, nats(sum(ticks(loss)), count(*)) as loss from clean(stored_scores, stored_matches)
            where run = $run and split = 'val' group by step order by step desc limit 1
        )
        select step, loss, val_bits_per_byte, counts_loss from probed
        left join (from bits_per_byte where run = $run) using (step)
        left join (from versus_baseline where run = $run) using (step)
        """,
        {"run": run},
    )
    if rows.is_empty():
        return None
    step, loss, bits, counts = rows.row(0)
    others = [f"a perplexity of {exp(min(loss, 700)):,.1f}"]
    if bits:
        others.append(f"{bits:.3f} bits per byte")
    beside = "" if counts is None else f"; n-gram counts alone reach {counts:.3f} nats"
    return f"The val loss of {run} is {loss:.3f} nats at step {step:,}, which is {listed(others)}{beside}."


def _loss_over_seeds(database: Database, run: str) -> str | None:
    seeds = "select count(distinct id) from designs where design = (select design from designs where run = ?)"
    if database.frame(seeds, [run]).item() < 2:
        return None
    rows = database.frame(
        "select seeds, val_loss, val_low, val_high from gap_over_seeds where run = ? and bin = 'all' and "
        "val_loss is not null order by step desc limit 1",
        [run],
    )
    rows = rows.drop_nulls().filter(pl.col("seeds") > 1)
    if rows.is_empty():
        return None
    seeds, mean, low, high = rows.row(0)
    return f"Over {seeds} seeds it is {mean:.3f} (95% interval {low:.3f} to {high:.3f})."


def _verdicts(rows: pl.DataFrame) -> pl.DataFrame:
    """Each cost is the run's over the rival's."""
    costs = {"params": "parameters", "flops": "flops", "time": "seconds"}
    ratios = {
        f"{name} ×": (pl.col(cost) / pl.col(f"rival_{cost}")).map_elements(ratio, pl.String)
        for name, cost in costs.items()
    }
    interval = {"low": "delta_low", "high": "delta_high"}
    return rows.select("rival", "moment", "seeds", "delta", **interval, verdict="verdict", **ratios)


def _gaps(database: Database, run: str) -> pl.DataFrame:
    return database.frame(
        """
        select bin as r, n_val, train_loss, val_loss, gap, gap_low, gap_high,
            nullif(interval_status, 'ok') as "interval"
        from gap_intervals where run = ? qualify step = max(step) over () order by r_min
        """,
        [run],
    )
