"""The ladder of stages, and what lies behind it."""

from collections.abc import Sequence
from itertools import accumulate, groupby

import altair as alt
import numpy as np
import polars as pl

from ..database import Database
from ..findings.curriculum import curriculum_finding, curriculum_methods, spread
from ..findings.networks import Seeded, networks_of, side_by_side
from . import facts
from .figure import NO_AXIS, Figure
from .marks import (
    STEP,
    borders,
    categories,
    coloured,
    coloured_as,
    dots,
    lanes,
    levels,
    quantity,
    shaped,
    whiskers,
)
from .page import Page
from .parts import Film, Quotation, Table
from .readouts import readout_figures
from .theme import GREEN, INK, PALETTE, RED

MOST_READ_OUT = 4  # networks; the view `readouts` has them all
SCREEN = 2, 32, 128
NAMED = "stage || '. ' || criterion as name"
INTERVAL = ["accuracy", "accuracy_low", "accuracy_high", "n_trials"]


def add_curriculum(page: Page, database: Database, runs: Sequence[str]) -> None:
    """The ladder and the readouts are of every network, and the rest is of the first run.

    The database holds the runs' other seeds too.
    """
    run = runs[0]
    stored = database.catalog.runs[runs[0]]
    networks = networks_of(database, runs)
    network_of = {each: network.run for network in networks for each in network.runs}
    stages = database.frame(
        f"select stages.*, seed, {NAMED}, if(passed, 'passed', 'failed') as result from stages "
        "join runs using (run) where run in $runs order by list_position($runs, run), name",
        {"runs": list(network_of)},
    )
    finding = curriculum_finding(database, runs, page.labels)
    page.headed_by = page.headed_by or finding
    page.findings += finding.sentences
    page.notices += finding.remarks
    chosen = stored.manifest.get("chosen_step")
    if len(stages):
        which = "" if chosen is None else f" {run}'s is that of step {chosen:,}, chosen on separate trials."
        table = stages.select(
            "run", "name", "threshold", "aim", *INTERVAL, "result", "wiped_accuracy", "chance"
        )
        page.add(
            "The ladder",
            page.name,
            f"One network is scored on every stage, so forgetting shows.{which} Accuracy is "
            "whole-answer and free-running. Stage 1 holds out renderings, that is slot and shift "
            "combinations: a class never seen could not be named.",
            _ladder(page, stages, network_of, chosen if len(network_of) == 1 else None),
            _side_by_side(page, networks),
            Table(
                "Criteria",
                table if len(network_of) > 1 else table.drop("run"),
                "Wiped accuracy is with the state zeroed in silence; chance is always writing the "
                "commonest answer. Stage 1 has no silence.",
                folded=len(network_of) > 1,
            ),
        )
    curves = database.frame(
        f"select step, {NAMED}, accuracy, n_trials from learning_curves where run = ?", [run]
    )
    colours = dict(zip(sorted({*stages["name"], *curves["name"]}), PALETTE, strict=False))
    page.add("Learning", run, _curves(curves, stored["config"]["stage_steps"], colours))
    split_up = database.frame(f"select *, {NAMED} from accuracy_breakdown where run = ? and stage > 1", [run])
    page.add(
        "Accuracy",
        run,
        *(
            _breakdown(rows, str(factor), colours, chosen)
            for (factor,), rows in split_up.group_by("factor", maintain_order=True)
        ),
    )
    page.add("Reliance", run, _reliance(database, run, chosen))
    for number, network in enumerate(networks[:MOST_READ_OUT], 1):
        step = database.catalog.runs[network.run].manifest.get("chosen_step")
        figures = readout_figures(database, network.run, step, f"-{number}" if number > 1 else "")
        page.add("What the state holds", network.run, *figures)
    page.add("Trials", run, *_films(database, run))
    seeds = [database.catalog.runs[each]["seed"] for each in networks[0].runs]
    page.add("Methods", run, Quotation(curriculum_methods(stored, seeds)))
    distance = stored["glyph_distance"]
    glyphs = (
        "Each check must also catch every fault planted for it. Glyphs differ by at "
        f"least {distance['minimum']} pixels, and by {distance['median']:g} at the median."
    )
    page.add(
        "Ledger",
        run,
        Table("Self-checks", pl.DataFrame(stored["checks"]), glyphs),
        facts.storage(database, run),
        facts.settings(database, run),
    )


def _ladder(page: Page, stages: pl.DataFrame, network_of: dict[str, str], step: int | None) -> Figure:
    """A point is a seed. One network's say whether they passed. Those of several say which they are."""
    rows = stages.with_columns(pl.col("run").replace(network_of).replace(dict(page.labels)))
    runs = levels(rows, "run")
    colour = (
        coloured("run", runs) if runs[1:] else coloured_as("result", rows, {"passed": GREEN, "failed": RED})
    )
    base = lanes(rows, "name", "run")
    x = alt.X(
        "accuracy:Q",
        title="accuracy on held-out trials",
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(format="%", tickCount=5),
    )
    chart = alt.layer(
        base.mark_tick(color=INK, thickness=2, size=14, opacity=1).encode(x="threshold:Q"),
        base.mark_rule(strokeWidth=2).encode(x="accuracy_low:Q", x2="accuracy_high:Q", color=colour),
        dots(base, 70).encode(x, colour, *shaped("run", runs)),
    )
    return Figure(
        "ladder",
        "Accuracy against the pass marks",
        rows,
        chart,
        ["run", "seed", "name", "result", "threshold", *INTERVAL],
        "Upright marks are the thresholds, fixed before any training. A point is one seed, and its line a "
        "95% Wilson interval.",
        step=step,
        margin=NO_AXIS,
        leads=True,
    )


def _side_by_side(page: Page, networks: list[Seeded]) -> Table:
    spreads = [
        {f"{row['stage']}. {row['criterion']}": spread(row["worst"], row["best"]) for row in rows}
        for rows in (each.criteria.to_dicts() for each in networks if each.seeds)
    ]
    caption = (
        "Seconds are of training one seed, less its scoring. Each criterion has the range of its seeds, "
        "and is passed only if all pass. Choose between networks by dev accuracy, so that the rest stays "
        "held out."
    )
    return Table("Networks", side_by_side(networks, page.labels).hstack(pl.DataFrame(spreads)), caption)


def _curves(rows: pl.DataFrame, stage_steps: list[int], colours: dict[str, str]) -> Figure | None:
    if rows.is_empty():
        return None
    lines = (
        alt.Chart()
        .mark_line(strokeWidth=1.6, point={"size": 12})
        .encode(
            STEP,
            quantity("accuracy", "accuracy on development trials").axis(format="%"),
            color=coloured_as("name", rows, colours),
        )
    )
    return Figure(
        "learning-curves",
        "Learning curves",
        rows,
        borders(*accumulate(stage_steps[:-1])) + lines,
        ["name", "step", "accuracy", "n_trials"],
        "Dashed lines are where one stage's training ends and the next begins.",
        leads=True,
    )


def _breakdown(rows: pl.DataFrame, factor: str, colours: dict[str, str], step: int | None) -> Figure:
    order = levels(rows.sort(pl.col("level").cast(pl.Int64, strict=False), "level"), "level")
    title = {"delay": "ticks of silence", "lengths": "digits of the operands"}.get(factor, factor)
    base = alt.Chart().encode(
        categories("level", order, title), xOffset="name:N", color=coloured_as("name", rows, colours)
    )
    points = dots(base).encode(quantity("accuracy", "accuracy", zero=False, domainMax=1).axis(format=".1~%"))
    return Figure(
        f"accuracy-by-{factor}",
        f"Accuracy by {factor}",
        rows,
        alt.layer(points, *whiskers(base, rows, "accuracy")),
        ["name", "level", *INTERVAL],
        "On held-out trials, with 95% Wilson intervals.",
        step=step,
        leads=factor == "delay",
    )


def _reliance(database: Database, run: str, step: int | None) -> Table | None:
    rows = database.frame(
        "select delta, delta_low, delta_high, n_targets as ticks, n_docs as trials, verdict from audits "
        "where run = ?",
        [run],
    )
    caption = (
        "The change in loss on the same held-out trials, with the state zeroed at every tick of silence. "
        "The interval is a paired 95% bootstrap over trials."
    )
    return Table("What the state is worth to this network", rows, caption, step=step) if len(rows) else None


def _films(database: Database, run: str) -> list[Film]:
    rows = database.frame(
        """
        select
            stage, trial, prompt, answer, written, correct,
            list(phase order by tick), list(pixels order by tick)
        from (from trials where split = 'test' and not wiped) join stored_films using (run, step, trial)
        where run = ? group by all order by trial
        """,
        [run],
    )
    films = []
    for stage, _, prompt, answer, written, correct, phases, frames in rows.iter_rows():
        outcome = f"wrote {written!r}" + ("" if correct else f", which is wrong: the answer is {answer!r}")
        strip = []
        for (phase, pixels), alike in groupby(zip(phases, frames, strict=True)):  # silence is one frame
            ticks = len(list(alike))
            strip.append((f"{phase} × {ticks}" if ticks > 1 else phase, _path(pixels)))
        films.append(Film(f"Stage {stage}: saw {prompt!r} and {outcome}", strip, not correct))
    return films


def _path(packed: bytes) -> str:
    """An SVG stroke along each run of lit pixels."""
    lit = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(SCREEN).any(0)
    y, x = np.nonzero(np.diff(lit, prepend=False, append=False))
    return "".join(f"M{start} {row}.5H{end}" for row, start, end in zip(y[::2], x[::2], x[1::2], strict=True))
