"""Figures of one run's losses and gaps against r."""

from functools import cached_property

import altair as alt
import polars as pl

from ..database import Database
from ..wording import signed
from .marks import (
    BEHIND,
    BLUE,
    GAP,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    STEP,
    WIDTH,
    R,
    at_step,
    coloured,
    levels,
    quantity,
    stepped,
    tips,
    toggled,
    whiskers,
    zero_line,
)
from .page import Figure, Page, Table

FOLLOWED = [1, 2, 3, 5, 10, 20]
REPRESENTATIVE = [*FOLLOWED, 50, 100, 200, 500]
SLOPE_WINDOW = 1, 100
SMOOTHING = "Lines average each point with its neighbours in a window of √r points."


class FrequencyFigures:
    """Drawn at `page.steps`."""

    def __init__(self, page: Page, database: Database, run: str, control: str | None) -> None:
        self.page, self.database, self.run, self.control, self.last = (
            page,
            database,
            run,
            control,
            page.steps[-1],
        )

    def view(self, name: str, columns: str = "* exclude (run)", where: str = "true") -> pl.DataFrame:
        query = f"select {columns} from {name} where run = $run and step in $steps and {where}"
        return self.database.frame(query, {"run": self.run, "steps": self.page.steps})

    @cached_property
    def points(self) -> pl.DataFrame:
        floors = self.view("count_table", "step, r, smooth_floor as floor")
        query = "select r, smooth_val_loss as counts_val_loss from baseline_by_frequency where run = ?"
        points = self.view("gap_smoothed").join(floors, ["step", "r"], "left", maintain_order="left")
        return points.join(self.database.frame(query, [self.run]), "r", "left", maintain_order="left")

    @cached_property
    def bins(self) -> pl.DataFrame:
        query = (
            "select * replace (if(run = $run, 'run', 'control') as run) from gap_by_bin where run in "
            "($run, $control) and step in $steps"
        )
        return self.database.frame(
            query, {"run": self.run, "control": self.control, "steps": self.page.steps}
        )

    def _bin_axis(self, rows: pl.DataFrame) -> alt.X:
        order = levels(rows.sort("r_min", nulls_last=True), "bin")
        return alt.X("bin:N", title="bin of r", scale=alt.Scale(domain=order))

    def _range(self, *columns: str) -> tuple[tuple[float, float], dict[int, str]]:
        """An axis range that holds nearly all points at every step, and how many it leaves out at each."""
        low = min(self.points.select(pl.col(columns).quantile(0.005, "lower")).row(0))
        high = max(self.points.select(pl.col(columns).quantile(0.995, "higher")).row(0))
        low, high = (
            min(low, 0.0),
            max(
                0.0,
                high,
                *self.points.filter(pl.col("r") <= 20).select(pl.col(columns).max().fill_null(0)).row(0),
            ),
        )
        low, high = low - 0.04 * (high - low) * (low < 0), high + 0.04 * (high - low) + 1e-6
        outside = pl.sum_horizontal(~pl.col(columns).is_between(low, high))
        counted = self.points.group_by("step").agg(
            outside.sum().alias("outside"), total=pl.len() * len(columns)
        )
        said = {
            step: f"{out:,} of {total:,} points lie outside the axis range."
            for step, out, total in counted.iter_rows()
        }
        return (low, high), {step: said.get(step, "") for step in self.page.steps}

    def binned_gap(self) -> Figure:
        rows = self.bins.filter(pl.col("gap").is_not_null())
        names = ["run", "control"][: rows["run"].n_unique()]
        base = at_step(self.page.chart(rows)).encode(
            self._bin_axis(rows),
            xOffset=alt.XOffset("run:N", sort=names),
            tooltip=tips("run", "bin", "gap", "gap_low", "gap_high", "interval_status", *BEHIND),
        )
        domain = [
            min(0, *rows["gap"], *rows["gap_low"].drop_nulls()),
            max(0, *rows["gap"], *rows["gap_high"].drop_nulls()),
        ]
        bars = base.mark_bar().encode(
            quantity("gap", GAP, domain=domain, nice=True), color=coloured("run", names, [BLUE, "#b9c2d0"])
        )
        intervals = whiskers(base, rows, "gap", color=INK)
        return Figure(
            "The gap by bin of r" + ", beside the control" * (len(names) > 1),
            stepped((toggled("run", bars, *intervals) + zero_line()).properties(width=WIDTH), self.last),
            "Whiskers are 95% bootstrap intervals over documents, and say nothing of training seeds. "
            "A bin with fewer than 20 effective documents on a side has none, and under 100 it is "
            "approximate. r = 0 has no train side, so no gap.",
        )

    def bin_table(self) -> Table:
        ours = self.bins.filter(run="run")
        columns = (
            "step",
            "bin",
            *BEHIND,
            "train_loss",
            "val_loss",
            "gap",
            pl.col("gap_low").alias("low"),
            pl.col("gap_high").alias("high"),
            pl.col("interval_status").alias("interval"),
        )
        return Table(
            "Targets and documents behind each bin", ours.select(*columns), by_step=True, folded=True
        )

    def spread_table(self) -> Table:
        rows = self.bins.filter(run="run").select(
            "step", "bin", pl.col("^.*_p[159]0$"), "train_share", "val_share"
        )
        return Table(
            "Loss quantiles, and each bin's share of the total loss", rows, by_step=True, folded=True
        )

    def aligned_table(self) -> Table:
        rows = self.view(
            "aligned_gap_by_bin", f"step, bin, {', '.join(BEHIND)}, gap, gap_low as low, gap_high as high"
        )
        caption = (
            "A target of train text counts itself in r, and one of val text does not. Here r is lowered by "
            "one wherever a target counts itself."
        )
        return Table("The gap with r left one out", rows, caption, by_step=True, folded=True)

    def missing_mass(self) -> Figure | None:
        gaps = self.bins.filter(run="run").select("step", "bin", "gap", *BEHIND)
        rows = (
            self.view("missing_mass", "step, bin, r_min, predicted, observed")
            .join(gaps, ["step", "bin"], maintain_order="left")
            .drop_nulls("gap")
        )
        if rows.is_empty():
            return None
        base = at_step(self.page.chart(rows)).encode(
            self._bin_axis(rows), tooltip=tips("bin", "gap", "predicted", "observed", *BEHIND)
        )
        bars = base.mark_bar(color="#b9cfe8").encode(quantity("gap", "gap (bars)"))
        names = ["predicted", "observed"]
        lines = base.transform_fold([*names], as_=["series", "share"]).mark_line(point=True)
        lines = lines.encode(
            quantity("share", "missing mass (lines)", domain=[0, 1]).axis(orient="right", grid=False),
            color=coloured("series", names, [RED, INK]),
        )
        chart = alt.layer(bars, toggled("series", lines)).resolve_scale(y="independent")
        return Figure(
            "The gap beside the missing mass",
            stepped(chart.properties(width=WIDTH - 40, height=220), self.last),
            "The missing mass is the chance that a context is followed by a token that never follows it in "
            "train. Good-Turing predicts it from train's counts alone, and val shows what it is. A gap of "
            "the same shape is what a memory of train's continuations would give.",
        )

    def against_control(self, rows: pl.DataFrame) -> Figure | None:
        if rows.is_empty():
            return None
        base = at_step(self.page.chart(rows)).encode(
            self._bin_axis(rows),
            tooltip=tips(
                "bin",
                "val_delta",
                "val_delta_low",
                "val_delta_high",
                "net_gap",
                "net_gap_low",
                "net_gap_high",
                *BEHIND,
            ),
        )
        colour = alt.when("datum.val_delta > 0").then(alt.value(RED)).otherwise(alt.value(GREEN))
        bars = base.mark_bar(size=26).encode(
            quantity("val_delta", "val loss less the control's"), color=colour
        )
        intervals = whiskers(base, rows, "val_delta", color=INK)
        return Figure(
            "Val loss against the control",
            stepped(alt.layer(bars, *intervals, zero_line()).properties(width=WIDTH, height=200), self.last),
            "Paired on the same targets. Below zero, the memory helps. Tooltips give the gap net of "
            "the control's.",
        )

    def distribution(self, corpus: str, order: int) -> Figure:
        query = (
            "select r, distinct_contexts, smooth_contexts from contexts_by_frequency where corpus "
            "= ? and n = ?"
        )
        base = self.page.chart(self.database.frame(query, [corpus, order])).encode(
            R, tooltip=tips("r", "distinct_contexts")
        )
        height = quantity("distinct_contexts", "distinct contexts", type="log").axis(
            format="~s", values=[10**power for power in range(13)]
        )
        dots = base.mark_circle(size=14, opacity=0.45, color=BLUE).encode(height)
        line = base.mark_line(color=RED, strokeWidth=1.5).encode(y="smooth_contexts:Q")
        return Figure(
            "Distribution of exact frequencies",
            dots + line,
            f"One point for each r in the train corpus. {SMOOTHING}",
        )

    def scatter(self) -> Figure:
        domain, outside = self._range("gap")
        base = at_step(self.page.chart(self.points)).encode(
            R, tooltip=tips("r", "gap", "train_loss", "val_loss", *BEHIND)
        )
        size = alt.Size("n_val:Q", scale=alt.Scale(type="log", range=[6, 70]), legend=None)
        dots = base.mark_circle(opacity=0.45, color=BLUE, clip=True).encode(
            quantity("gap", GAP, domain=domain, nice=False), size=size
        )
        line = base.mark_line(color=RED, strokeWidth=1.8, clip=True).encode(y="smooth_gap:Q")
        captions = {
            step: f"One point for each exact r; larger ones have more val targets. {SMOOTHING} {said}"
            for step, said in outside.items()
        }
        for step, mean, median in self.view(
            "gap_over_points", "step, mean_gap, median_gap", "bin = 'all'"
        ).iter_rows():
            captions[step] += f" Over points, the mean gap is {signed(mean)} and the median {signed(median)}."
        low, high = SLOPE_WINDOW
        for step, slope, points, left_out in self.view(
            f"gap_slope({low}, {high})", where="isfinite(slope)"
        ).iter_rows():
            captions[step] += (
                f" From r = {low} to {high}, the log-log slope is {signed(slope)}, on {points} points "
                f"({left_out} with no positive gap left out)."
            )
        return Figure("The gap against exact r", stepped(dots + line + zero_line(), self.last), captions)

    def points_by_bin(self) -> Figure:
        rows = self.view("gap_over_points", where="bin != 'all'")
        base = at_step(self.page.chart(rows)).encode(
            self._bin_axis(rows), tooltip=tips("bin", "points", "mean_gap", "median_gap", "n_train", "n_val")
        )
        bars = base.mark_bar(color="#b9cfe8").encode(quantity("points", "exact-r points (bars)"))
        line = base.mark_line(color=RED, point={"color": RED}).encode(
            quantity("mean_gap", "mean gap (line)").axis(orient="right", grid=False)
        )
        chart = (
            alt.layer(bars, line + zero_line()).resolve_scale(y="independent").properties(width=WIDTH - 40)
        )
        caption = (
            "Here each exact r counts once, however many targets it has; the binned gap weights by target."
        )
        return Figure("Points in each bin, and their mean gap", stepped(chart, self.last), caption)

    def losses(self) -> Figure:
        domain, outside = self._range("train_loss", "val_loss")
        names = ["train", "val", "entropy floor", "count baseline on val"]
        base = at_step(self.page.chart(self.points)).encode(
            R, color=coloured("series", names, [BLUE, ORANGE, INK, GREEN])
        )
        y = quantity("loss", "loss", domain=domain, nice=False)

        def folded(*columns: str) -> alt.Chart:
            named = base.transform_calculate(
                **{name: f"datum.{column}" for name, column in zip(names, columns, strict=False)}
            )
            return named.transform_fold([*names[: len(columns)]], as_=["series", "loss"]).encode(y)

        dots = folded("train_loss", "val_loss").mark_circle(size=14, opacity=0.3, clip=True)
        lines = folded("smooth_train_loss", "smooth_val_loss", "floor", "counts_val_loss").mark_line(
            strokeWidth=1.6, clip=True
        )
        text = (
            f"{SMOOTHING} The floor is the empirical H(next | context) at the train probe's targets, from "
            "exact counts. It is biased downward at small r, to exactly 0 at r = 1, and a model that sees "
            "more than the context can go under it. The count baseline is Kneser-Ney of order 5."
        )
        chart = toggled("series", dots.encode(tooltip=tips("r", "series", "loss", *BEHIND)), lines)
        return Figure(
            "Train and val loss against exact r",
            stepped(chart, self.last),
            {step: f"{text} {said}" for step, said in outside.items()},
        )

    def representative(self) -> Table:
        rows = self.points.filter(pl.col("r").is_in(REPRESENTATIVE)).select(
            "step", "r", "train_loss", "val_loss", "gap", *BEHIND
        )
        return Table("Representative r", rows, by_step=True)

    def trajectory(self) -> Figure:
        options = sorted(set(self.points["r"]))
        chosen = alt.param(
            name="chosen", value=options[0], bind=alt.binding_select(options=options, name="r = ")
        )
        names = ["train_loss", "val_loss", "gap"]
        lines = (
            self.page.chart(self.points)
            .transform_filter("datum.r == chosen")
            .transform_fold([*names], as_=["series", "nats"])
        )
        lines = lines.mark_line(point=True).encode(
            STEP,
            quantity("nats", "nats"),
            color=coloured("series", names, [BLUE, ORANGE, RED], labelExpr="replace(datum.label, '_', ' ')"),
            tooltip=tips("r", "step", *names, *BEHIND),
        )
        return Figure(
            "One r through training",
            (toggled("series", lines) + zero_line()).add_params(chosen),
            "Choose any exact r below the chart.",
        )

    def trajectories(self) -> Figure:
        rows = self.points.filter(pl.col("r").is_in(FOLLOWED)).with_columns(series=pl.format("r = {}", "r"))
        shades = ["#0b2f5b", BLUE, "#17a2b8", GREEN, ORANGE, GREY]
        lines = (
            self.page.chart(rows)
            .mark_line(point=True)
            .encode(
                STEP,
                quantity("gap", GAP),
                color=coloured("series", [f"r = {r}" for r in FOLLOWED], shades),
                tooltip=tips("r", "step", "gap", *BEHIND),
            )
        )
        return Figure(
            "The gap of rare contexts through training",
            toggled("series", lines) + zero_line(),
            "Each line is one exact r, not a bin.",
        )
