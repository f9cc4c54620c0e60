"""Figures of one run's gap, by bin of r."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from ..database import Database
from .figure import TWO_AXES, Figure
from .marks import (
    BEHIND,
    GAP,
    around_zero,
    categories,
    coloured,
    is_thin,
    levels,
    quantity,
    subdued_bars,
    whiskers,
)
from .parts import Table
from .theme import BLUE, GREY, INK, PALE_BLUE, RED

R_MEANS = "r is how often a target's exact context occurs in train."
THIN = "Pale bars have no interval, or under 1% of the val targets."


@dataclass(frozen=True)
class Probes:
    """A run at the steps that the page offers."""

    database: Database
    run: str
    steps: list[int]

    def view(self, name: str, columns: str = "* exclude (run)", where: str = "true") -> pl.DataFrame:
        query = f"select {columns} from {name} where run = $run and step in $steps and {where}"
        return self.database.frame(query, {"run": self.run, "steps": self.steps})


def bin_axis(rows: pl.DataFrame, *more: str) -> alt.X:
    return categories("bin", [*levels(rows.sort("r_min", nulls_last=True), "bin"), *more], "bin of r")


@dataclass(frozen=True)
class BinnedGaps:
    probes: Probes
    series: dict[str, str]  # by run, its name in a legend: the run's, then its control's

    @cached_property
    def _bins(self) -> pl.DataFrame:
        query = "from gap_by_bin where run in $runs and step in $steps"
        return self.probes.database.frame(query, {"runs": list(self.series), "steps": self.probes.steps})

    @property
    def _ours(self) -> pl.DataFrame:
        return self._bins.filter(run=self.probes.run)

    def figure(self) -> Figure:
        rows = self._bins.with_columns(
            pl.col("run").replace_strict(self.series),
            is_thin("gap", pl.col("n_val").sum().over("run", "step")),
        ).drop_nulls("gap")
        names = [name for name in self.series.values() if name in rows["run"]]
        base = alt.Chart().encode(bin_axis(rows), xOffset=alt.XOffset("run:N", sort=names))
        domain = [
            min(0, *rows["gap"], *rows["gap_low"].drop_nulls()),
            max(0, *rows["gap"], *rows["gap_high"].drop_nulls()),
        ]
        bars = subdued_bars(base).encode(
            quantity("gap", GAP, domain=domain, nice=True), color=coloured("run", names, [BLUE, GREY])
        )
        return Figure(
            "gap-by-bin",
            "The gap by bin of r, beside the control" if len(names) > 1 else "The gap by bin of r",
            rows,
            around_zero(bars, *whiskers(base, rows, "gap", color=INK)),
            ["run", "bin", "gap", "gap_low", "gap_high", "interval_status", *BEHIND],
            f"{R_MEANS} The gap is val loss less train loss, with weights frozen. A model that only "
            "memorises shows it most where r is small. Whiskers are 95% intervals over documents, and say "
            f"nothing of training seeds. {THIN}",
            by_step=True,
            leads=True,
        )

    def table(self) -> Table:
        interval = {"low": "gap_low", "high": "gap_high", "interval": "interval_status"}
        rows = self._ours.select("step", "bin", *BEHIND, "train_loss", "val_loss", "gap", **interval)
        caption = (
            "A bin with fewer than 20 effective documents on a side has no interval, and under 100 it is "
            "approximate. r = 0 has no train side, so no gap."
        )
        return Table("Targets and documents behind each bin", rows, caption, by_step=True)

    def spread_table(self) -> Table:
        rows = self._ours.select("step", "bin", pl.col("^.*_p[159]0$"), "train_share", "val_share")
        return Table(
            "Loss quantiles, and each bin's share of the total loss", rows, by_step=True, folded=True
        )

    def aligned_table(self) -> Table:
        rows = self.probes.view(
            "aligned_gap_by_bin", f"step, bin, {', '.join(BEHIND)}, gap, gap_low as low, gap_high as high"
        )
        caption = (
            "A target of train text counts itself in r, and one of val text does not. Here r is lowered by "
            "one wherever a target counts itself."
        )
        return Table("The gap with r left one out", rows, caption, by_step=True, folded=True)

    def missing_mass(self) -> Figure | None:
        rows = (
            self.probes.view("missing_mass", "step, bin, r_min, predicted, observed")
            .join(self._ours.select("step", "bin", "gap", *BEHIND), ["step", "bin"], maintain_order="left")
            .drop_nulls("gap")
        )
        if rows.is_empty():
            return None
        base = alt.Chart().encode(bin_axis(rows))
        names = ["predicted", "observed"]
        bars = base.mark_bar(color=PALE_BLUE).encode(quantity("gap", "gap (bars)"))
        lines = base.transform_fold([*names], as_=["series", "share"]).mark_line(point=True)
        lines = lines.encode(
            quantity("share", "missing mass (lines)", domain=[0, 1]).axis(orient="right", grid=False),
            color=coloured("series", names, [RED, INK]),
        )
        return Figure(
            "gap-and-missing-mass",
            "The gap beside the missing mass",
            rows,
            alt.layer(bars, lines).resolve_scale(y="independent"),
            ["bin", "gap", *names, *BEHIND],
            "The missing mass is the chance that a context is followed by a token that never follows it in "
            "train. Good-Turing predicts it from train's counts alone, and val shows what it is. A gap of "
            "the same shape is what a memory of train's continuations would give.",
            by_step=True,
            margin=TWO_AXES,
        )
