"""A run against its control and the count baseline, and where its gain comes from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import altair as alt
import polars as pl

from ..wording import signed
from .figure import Figure
from .frequency import R_MEANS, THIN, Probes, bin_axis
from .marks import (
    BEHIND,
    NO_TOOLTIP,
    SIDES,
    around_zero,
    categories,
    coloured_as,
    is_thin,
    levels,
    quantity,
    side_of,
    subdued_bars,
    whiskers,
)
from .parts import Table
from .theme import GREY, INK

INTERVAL = ["val_delta", "val_delta_low", "val_delta_high"]
COLOURS = f"A bar has a colour only where its 95% interval over documents leaves out 0. {THIN}"
GAP_IN_AXIS = " "
COPYING = {
    "match": (
        "copying from train",
        "match is how many tokens before the target another train document has too. A gain that needs long "
        "matches is one of looking train text up.",
    ),
    "repeat": (
        "copying within the document",
        "repeat is how many tokens before the target its document has had before. A gain that needs long "
        "repeats is one of copying what was just read.",
    ),
}


@dataclass(frozen=True)
class Rivals:
    probes: Probes

    @cached_property
    def _control(self) -> pl.DataFrame:
        columns = f"* exclude (run), {side_of('val_delta')}"
        return self.probes.view("versus_control", columns).drop_nulls("val_delta")

    def table(self) -> Table | None:
        if (baseline := self.probes.view("versus_baseline")).is_empty():
            return None
        rivals = {
            "the control": self._control.filter(bin="all"),
            "counts alone": baseline,
            "the control mixed with counts": self.probes.view("versus_counts"),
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

    def against_control(self) -> Figure | None:
        if self._control.is_empty():
            return None
        rows = self._control.with_columns(is_thin("val_delta", pl.col("n_val").max().over("step")))
        x = bin_axis(rows.filter(pl.col("bin") != "all"), GAP_IN_AXIS, "all")
        divider = alt.Chart(alt.InlineData(values=[{"bin": GAP_IN_AXIS}])).mark_rule(color=GREY)
        reading = f"Paired on the same targets, in this run's seed alone. {R_MEANS} {COLOURS}"
        captions = dict.fromkeys(self.probes.steps, f"No targets are paired at this step. {reading}")
        for step, *interval in rows.filter(bin="all").select("step", *INTERVAL).iter_rows():
            captions[step] = (
                f"Over all targets, at step {step:,}: {signed(*interval, unit=' nats')}. {reading}"
            )
        return Figure(
            "val-loss-against-control",
            "Val loss against the control",
            rows,
            _differences(rows, x, "val_delta", "val loss less the control's") + divider.encode(x, NO_TOOLTIP),
            ["bin", *INTERVAL, "net_gap", "net_gap_low", "net_gap_high", *BEHIND],
            captions,
            by_step=True,
            leads=True,
        )

    def gain_by(self, factor: str) -> Figure | None:
        probes, (source, reading) = self.probes, COPYING[factor]
        rows = probes.database.frame(
            "with probed as (from beside_control where run = $run and step in $steps and split = 'val') "
            f"select step, level, rank, n_val, docs_val, {', '.join(INTERVAL)}, contribution, "
            f"{side_of('val_delta')} from compare_by(probed, '{factor}') where level is not null",
            {"run": probes.run, "steps": probes.steps},
        )
        if rows.is_empty():
            return None
        total = pl.col("n_val").sum().over("step")
        share = pl.col("n_val") / total
        rows = rows.with_columns(
            is_thin("val_delta", total),
            share_of_targets=share,
            contribution_low=share * pl.col("val_delta_low"),
            contribution_high=share * pl.col("val_delta_high"),
        )
        x = categories("level", levels(rows.sort("rank"), "level"), f"{factor}, in tokens")
        return Figure(
            f"difference-by-{factor}",
            f"Where the difference from the control comes from: {source}",
            rows,
            _differences(rows, x, "contribution", "part of the difference"),
            ["level", "contribution", "share_of_targets", *INTERVAL, "n_val", "docs_val"],
            "Each bar is a group's val loss less the control's, times its share of the targets, so the "
            f"bars add up to the whole difference. {reading} {COLOURS}",
            by_step=True,
        )


def _differences(rows: pl.DataFrame, x: alt.X, value: str, title: str) -> Any:
    base = alt.Chart().encode(x)
    bars = subdued_bars(base).encode(quantity(value, title), color=coloured_as("side", rows, SIDES))
    return around_zero(bars, *whiskers(base, rows, value, color=INK))
