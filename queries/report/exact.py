"""Figures of one run's losses and gap at each exact r."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from ..wording import signed
from .figure import TWO_AXES, Figure
from .frequency import Probes, bin_axis
from .marks import BEHIND, GAP, STEP, R, around_zero, coloured, quantity
from .parts import Table
from .theme import BLUE, GREEN, GREY, INK, NAVY, ORANGE, PALE_BLUE, RED, TEAL

FOLLOWED = [1, 2, 3, 5, 10, 20]
REPRESENTATIVE = [*FOLLOWED, 50, 100, 200, 500]
SLOPE_WINDOW = 1, 100
SMOOTHING = "Lines average each point with its neighbours in a window of √r points."
LOSSES = ["train_loss", "val_loss", "gap"]


@dataclass(frozen=True)
class ExactGaps:
    probes: Probes

    @cached_property
    def points(self) -> pl.DataFrame:
        probes = self.probes
        floors = probes.view("count_table", "step, r, smooth_floor as floor")
        query = "select r, smooth_val_loss as counts_val_loss from baseline_by_frequency where run = ?"
        points = probes.view("gap_smoothed").join(floors, ["step", "r"], "left", maintain_order="left")
        return points.join(probes.database.frame(query, [probes.run]), "r", "left", maintain_order="left")

    def _range(self, *columns: str) -> tuple[tuple[float, float], dict[int, str]]:
        """An axis range that holds nearly all points at every step, and how many it leaves out at each."""
        rare = self.points.filter(pl.col("r") <= 20).select(pl.col(columns).max().fill_null(0)).row(0)
        low = min(0.0, *self.points.select(pl.col(columns).quantile(0.005, "lower")).row(0))
        high = max(0.0, *self.points.select(pl.col(columns).quantile(0.995, "higher")).row(0), *rare)
        low, high = low - 0.04 * (high - low) * (low < 0), high + 0.04 * (high - low) + 1e-6
        outside = pl.sum_horizontal(~pl.col(columns).is_between(low, high))
        counted = self.points.group_by("step").agg(
            outside.sum().alias("outside"), total=pl.len() * len(columns)
        )
        said = {
            step: f"Of {total:,} points, {out:,} lie outside the axis range."
            for step, out, total in counted.iter_rows()
        }
        return (low, high), {step: said.get(step, "") for step in self.probes.steps}

    def distribution(self) -> Figure:
        rows = self.probes.database.frame(
            "select r, distinct_contexts, smooth_contexts from contexts_by_frequency "
            "where (corpus, n) in (select (corpus, n) from stored_runs where run = ?) order by r",
            [self.probes.run],
        )
        base = alt.Chart().encode(R)
        height = quantity("distinct_contexts", "distinct contexts", type="log").axis(
            format="~s", values=[10**power for power in range(13)]
        )
        dots = base.mark_circle(size=14, opacity=0.45, color=BLUE).encode(height)
        line = base.mark_line(color=RED, strokeWidth=1.5).encode(y="smooth_contexts:Q")
        return Figure(
            "contexts-by-r",
            "Distribution of exact frequencies",
            rows,
            dots + line,
            ["r", "distinct_contexts"],
            f"One point for each r in the train corpus. {SMOOTHING}",
        )

    def scatter(self) -> Figure:
        domain, outside = self._range("gap")
        base = alt.Chart().encode(R)
        size = alt.Size("n_val:Q", scale=alt.Scale(type="log", range=[6, 70]), legend=None)
        dots = base.mark_circle(opacity=0.45, color=BLUE, clip=True).encode(
            quantity("gap", GAP, domain=domain, nice=False), size=size
        )
        line = base.mark_line(color=RED, strokeWidth=1.8, clip=True).encode(y="smooth_gap:Q")
        captions = {
            step: f"One point for each exact r; larger ones have more val targets. {SMOOTHING} {said}"
            for step, said in outside.items()
        }
        for step, mean, median in self.probes.view(
            "gap_over_points", "step, mean_gap, median_gap", "bin = 'all'"
        ).iter_rows():
            captions[step] += f" Over points, the mean gap is {signed(mean)} and the median {signed(median)}."
        low, high = SLOPE_WINDOW
        for step, slope, points, left_out in self.probes.view(
            f"gap_slope({low}, {high})", where="isfinite(slope)"
        ).iter_rows():
            captions[step] += (
                f" From r = {low} to {high}, the log-log slope is {signed(slope)}, on {points} points "
                f"({left_out} with no positive gap left out)."
            )
        return Figure(
            "gap-by-r",
            "The gap against exact r",
            self.points,
            around_zero(dots, line),
            ["r", *LOSSES, *BEHIND],
            captions,
            by_step=True,
            leads=True,
        )

    def points_by_bin(self) -> Figure:
        rows = self.probes.view("gap_over_points", where="bin != 'all'")
        base = alt.Chart().encode(bin_axis(rows))
        bars = base.mark_bar(color=PALE_BLUE).encode(quantity("points", "exact-r points (bars)"))
        line = base.mark_line(color=RED, point={"color": RED}).encode(
            quantity("mean_gap", "mean gap (line)").axis(orient="right", grid=False)
        )
        return Figure(
            "points-by-bin",
            "Points in each bin, and their mean gap",
            rows,
            alt.layer(bars, around_zero(line)).resolve_scale(y="independent"),
            ["bin", "points", "mean_gap", "median_gap", "n_train", "n_val"],
            "Here each exact r counts once, however many targets it has; the binned gap weights by target.",
            by_step=True,
            margin=TWO_AXES,
        )

    def losses(self) -> Figure:
        domain, outside = self._range("train_loss", "val_loss")
        smooth = {"train": "smooth_train_loss", "val": "smooth_val_loss", "entropy floor": "floor"}
        if self.points["counts_val_loss"].count():
            smooth["count baseline on val"] = "counts_val_loss"
        base = alt.Chart().encode(
            R,
            quantity("loss", "loss", domain=domain, nice=False),
            color=coloured("series", list(smooth), [BLUE, ORANGE, INK, GREEN]),
        )

        def folded(columns: dict[str, str]) -> alt.Chart:
            named = base.transform_calculate(**{name: f"datum.{column}" for name, column in columns.items()})
            return named.transform_fold([*columns], as_=["series", "loss"])

        dots = folded({"train": "train_loss", "val": "val_loss"}).mark_circle(size=14, opacity=0.3, clip=True)
        text = (
            f"{SMOOTHING} The floor is the empirical H(next | context) at the train probe's targets, from "
            "exact counts. It is biased downward at small r, to exactly 0 at r = 1, and a model that sees "
            "more than the context can go under it. The count baseline is Kneser-Ney of order 5."
        )
        return Figure(
            "loss-by-r",
            "Train and val loss against exact r",
            self.points,
            dots + folded(smooth).mark_line(strokeWidth=1.6, clip=True),
            ["r", "train_loss", "val_loss", "floor", "counts_val_loss", *BEHIND],
            {step: f"{text} {said}" for step, said in outside.items()},
            by_step=True,
            leads=True,
        )

    def representative(self) -> Table:
        rows = self.points.filter(pl.col("r").is_in(REPRESENTATIVE)).select("step", "r", *LOSSES, *BEHIND)
        return Table("Representative r", rows, by_step=True)

    def trajectory(self) -> Figure:
        names = [column.replace("_", " ") for column in LOSSES]
        lines = (
            alt.Chart()
            .transform_fold([*LOSSES], as_=["column", "nats"])
            .transform_calculate(series="replace(datum.column, '_', ' ')")
            .mark_line(point=True)
            .encode(STEP, quantity("nats", "nats"), color=coloured("series", names, [BLUE, ORANGE, RED]))
        )
        return Figure(
            "one-r-by-step",
            "One r through training",
            self.points,
            around_zero(lines),
            ["r", "step", *LOSSES, *BEHIND],
            "Choose any exact r.",
            menu="r",
        )

    def trajectories(self) -> Figure | None:
        rows = self.points.filter(pl.col("r").is_in(FOLLOWED)).with_columns(series=pl.format("r = {}", "r"))
        if rows.is_empty():
            return None
        colour = coloured("series", [f"r = {r}" for r in FOLLOWED], [NAVY, BLUE, TEAL, GREEN, ORANGE, GREY])
        lines = alt.Chart().mark_line(point=True).encode(STEP, quantity("gap", GAP), color=colour)
        return Figure(
            "rare-gap-by-step",
            "The gap of rare contexts through training",
            rows,
            around_zero(lines),
            ["r", "step", "gap", *BEHIND],
            "Each line is one exact r, not a bin.",
        )
