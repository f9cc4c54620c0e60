"""The ladder of stages, and what lies behind it."""

from collections.abc import Sequence
from itertools import groupby

import altair as alt
import numpy as np
import polars as pl

from ..database import Database
from . import facts
from .audit import add_reliance
from .marks import GREEN, GREY, INK, RED, STEP, WIDTH, coloured, levels, quantity, tips, toggled, whiskers
from .page import Figure, Film, Page, Table

SCREEN = 2, 32, 128
NAMED = "stage || '. ' || criterion as name"
INTERVAL = ["accuracy", "accuracy_low", "accuracy_high", "n_trials"]


def add_curriculum(page: Page, database: Database, runs: Sequence[str]) -> None:
    """The ladder is of every run; the rest is of the first."""
    run, stored = runs[0], database.catalog.runs[runs[0]]
    stages = database.frame(
        f"select *, {NAMED}, if(passed, 'passed', 'failed') as result from stages where run in ?",
        [list(runs)],
    )
    for (name,), rows in stages.group_by("run", maintain_order=True):
        failed = [
            f"stage {row['stage']}, {row['criterion']}, at {row['accuracy']:.1%}"
            for row in rows.filter(~pl.col("passed")).iter_rows(named=True)
        ]
        page.findings.append(
            f"{name} passes {rows['passed'].sum()} of {len(rows)} criteria."
            + (f" It fails {'; '.join(failed)}." if failed else "")
        )
    page.notices.append(
        "This verifies a mechanism: that a state can hold and transform what a cleared screen showed. "
        "It gives no language ability."
    )
    if stored["config"]["network"] == "stack":
        page.notices.append(
            f"{run}'s network is given a stack and a layout in columns, and learns what goes in them. "
            "Its reach to unseen lengths owes much to that structure."
        )
    if len(stages):
        chosen = (
            f" It is the network of step {stored['chosen_step']:,}, chosen on separate development trials."
            if "chosen_step" in stored.manifest
            else ""
        )
        table = stages.select(
            "run", "name", "threshold", "aim", *INTERVAL, "result", "wiped_accuracy", "chance"
        )
        page.add(
            "The ladder",
            f"One final model is scored on every stage, so forgetting shows.{chosen} Accuracy is "
            "whole-answer and free-running. Stage 1 holds out renderings, that is slot and shift "
            "combinations: a class never seen could not be named.",
            _ladder(page, stages),
            Table(
                "Criteria",
                table if len(runs) > 1 else table.drop("run"),
                "Wiped accuracy is with the state zeroed in silence; chance is always writing the "
                "commonest answer. Stage 1 has no silence.",
            ),
        )
    page.add("Learning", _curves(page, database, run))
    split_up = database.frame(f"select *, {NAMED} from accuracy_breakdown where run = ? and stage > 1", [run])
    page.add(
        "Accuracy",
        *(
            _breakdown(page, rows, str(factor))
            for (factor,), rows in split_up.group_by("factor", maintain_order=True)
        ),
    )
    add_reliance(page, database, run, breakdowns=False)
    page.add("Trials", *_films(database, run))
    distance = stored["glyph_distance"]
    glyphs = (
        "Each check reads the pixels back, and must catch every fault planted for it. Glyphs differ by at "
        f"least {distance['minimum']} pixels, and by {distance['median']:g} at the median."
    )
    page.add(
        "Ledger",
        Table("Self-checks", pl.DataFrame(stored["checks"]), glyphs),
        facts.storage(database, run),
        facts.settings(database, run),
    )


def _ladder(page: Page, stages: pl.DataFrame) -> Figure:
    base = page.chart(stages).encode(
        y=alt.Y("name:N", title=None, scale=alt.Scale(domain=levels(stages, "name"))),
        tooltip=tips("run", "name", "threshold", *INTERVAL),
    )
    lanes = base.encode(yOffset="run:N")
    x = alt.X(
        "accuracy:Q",
        title="accuracy on held-out trials",
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(format="%"),
    )
    chart = alt.layer(
        lanes.mark_bar(opacity=0.75).encode(x, color=coloured("result", ["passed", "failed"], [GREEN, RED])),
        lanes.mark_rule(color=INK).encode(x="accuracy_low:Q", x2="accuracy_high:Q"),
        base.mark_tick(color=INK, thickness=2, size=28, opacity=1).encode(x="threshold:Q"),
    )
    return Figure(
        "Accuracy against the pass marks",
        chart.properties(width=WIDTH - 150, height=220),
        "Upright marks are the thresholds, fixed before any training. Whiskers are 95% Wilson intervals.",
    )


def _curves(page: Page, database: Database, run: str) -> Figure | None:
    rows = database.frame(
        f"select step, {NAMED}, accuracy, n_trials from learning_curves where run = ?", [run]
    )
    if rows.is_empty():
        return None
    ends = pl.DataFrame({"step": np.cumsum(database.catalog.runs[run]["config"]["stage_steps"][:-1])})
    lines = (
        page.chart(rows)
        .mark_line(strokeWidth=1.6, point={"size": 12})
        .encode(
            STEP,
            quantity("accuracy", "accuracy on development trials").axis(format="%"),
            color=coloured("name", levels(rows, "name"), columns=3),
            tooltip=tips("name", "step", "accuracy", "n_trials"),
        )
    )
    borders = page.chart(ends).mark_rule(color=GREY, strokeDash=[4, 3]).encode(x="step:Q")
    return Figure(
        "Learning curves",
        toggled("name", lines) + borders,
        "Dashed lines are where one stage's training ends and the next begins.",
    )


def _breakdown(page: Page, rows: pl.DataFrame, factor: str) -> Figure:
    order = levels(rows.sort(pl.col("level").cast(pl.Int64, strict=False), "level"), "level")
    base = page.chart(rows).encode(
        alt.X(
            "level:N",
            title={"delay": "ticks of silence", "lengths": "digits of the operands"}.get(factor, factor),
            scale=alt.Scale(domain=order),
        ),
        xOffset="name:N",
        color=coloured("name", sorted(levels(rows, "name")), columns=3),
        tooltip=tips("name", "level", *INTERVAL),
    )
    dots = base.mark_circle(size=44).encode(
        quantity("accuracy", "accuracy", zero=False, domainMax=1).axis(format=".1~%")
    )
    chart = toggled("name", dots, *whiskers(base, rows, "accuracy"))
    return Figure(f"Accuracy by {factor}", chart.properties(width=WIDTH, height=190))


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
        shown = [
            (key, len(list(run))) for key, run in groupby(zip(phases, frames, strict=True))
        ]  # silence is one frame
        strip = [(phase + f" × {ticks}" * (ticks > 1), _path(pixels)) for (phase, pixels), ticks in shown]
        films.append(Film(f"Stage {stage}: saw {prompt!r} and {outcome}", strip, not correct))
    return films


def _path(packed: bytes) -> str:
    """An SVG stroke along each run of lit pixels."""
    lit = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(SCREEN).any(0)
    y, x = np.nonzero(np.diff(lit, prepend=False, append=False))
    return "".join(f"M{start} {row}.5H{end}" for row, start, end in zip(y[::2], x[::2], x[1::2], strict=True))
