"""A run against its control and the count baseline, and where its gain comes from."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from .frequency import FrequencyFigures
from .marks import GREEN, INK, RED, WIDTH, at_step, levels, quantity, stepped, tips, whiskers, zero_line
from .page import Figure, Table

COPYING = {
    "match": (
        "copying from train",
        "match: tokens before the target that another train document has too",
        "A gain that needs long matches is one of looking train text up.",
    ),
    "repeat": (
        "copying within the document",
        "repeat: tokens before the target that its document has had before",
        "A gain that needs long repeats is one of copying what was just read.",
    ),
}


@dataclass(frozen=True)
class Rivals:
    figures: FrequencyFigures

    @cached_property
    def control(self) -> pl.DataFrame:
        return self.figures.view("versus_control").drop_nulls("val_delta")

    @cached_property
    def baseline(self) -> pl.DataFrame:
        return self.figures.view("versus_baseline")

    @cached_property
    def mixture(self) -> pl.DataFrame:
        return self.figures.view("versus_counts")

    def table(self) -> Table | None:
        if self.baseline.is_empty():
            return None
        rivals = {
            "the control": self.control.filter(bin="all"),
            "counts alone": self.baseline,
            "the control mixed with counts": self.mixture,
        }
        interval = {"difference": "val_delta", "low": "val_delta_low", "high": "val_delta_high"}
        rows = pl.concat(
            rows.select(
                "step", pl.lit(name).alias("rival"), **interval, targets="n_val", documents="docs_val"
            )
            for name, rows in rivals.items()
        )
        caption = (
            "The run's val loss less each rival's, paired, with 95% intervals over documents. Below zero, "
            "the run wins. The counts are modified Kneser-Ney of order 5, from the run's own train text. "
            "Their weight in the mixture is fitted on half of the val documents and scored on the other "
            "half, both ways round."
        )
        return Table("Val loss against each rival", rows, caption, by_step=True)

    def gain_by(self, factor: str) -> Figure | None:
        figures, (source, axis, reading) = self.figures, COPYING[factor]
        rows = figures.database.frame(
            "with probed as (from beside_control where run = $run and step in $steps and split = 'val') "
            "select step, level, rank, n_val, docs_val, val_delta, val_delta_low, val_delta_high, "
            f"contribution from compare_by(probed, '{factor}') where level is not null",
            {"run": figures.run, "steps": figures.page.steps},
        )
        if rows.is_empty():
            return None
        share = pl.col("n_val") / pl.col("n_val").sum().over("step")
        rows = rows.with_columns(
            share_of_targets=share,
            contribution_low=share * pl.col("val_delta_low"),
            contribution_high=share * pl.col("val_delta_high"),
        )
        shown = "share_of_targets", "val_delta", "val_delta_low", "val_delta_high", "n_val", "docs_val"
        base = at_step(figures.page.chart(rows)).encode(
            alt.X("level:N", title=axis, scale=alt.Scale(domain=levels(rows.sort("rank"), "level"))),
            tooltip=tips("level", "contribution", *shown),
        )
        colour = alt.when("datum.contribution > 0").then(alt.value(RED)).otherwise(alt.value(GREEN))
        bars = base.mark_bar(size=34).encode(quantity("contribution", "part of the difference"), color=colour)
        chart = alt.layer(bars, *whiskers(base, rows, "contribution", color=INK), zero_line())
        return Figure(
            f"Where the difference from the control comes from: {source}",
            stepped(chart.properties(width=WIDTH, height=200), figures.last),
            "Each bar is a group's val loss less the control's, times its share of the targets, so the "
            f"bars add up to the whole difference. Below zero, the memory helps. {reading}",
        )
