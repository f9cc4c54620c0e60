"""One chart and its rows. The page, a file and a notebook all draw it from here."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import polars as pl
import polars.selectors as cs

from .theme import LETTER_WIDTH

HEIGHT = 220  # of a chart whose rows do not decide it
# The width that axes take beside the plot.
ONE_AXIS, TWO_AXES, NO_AXIS = 60, 110, 14


@dataclass(frozen=True)
class Figure:
    """`chart` has no data. `columns` are the numbers behind a point, for its tooltip and for the table."""

    name: str
    title: str
    rows: pl.DataFrame
    chart: Any
    columns: Sequence[str]
    caption: str | dict[int, str] = ""  # it may be given for each step
    subject: str = ""  # the run or sweep that it is of
    step: int | None = None  # the probe that it is of
    by_step: bool = False  # its rows are of several probes, and the reader chooses
    menu: str | None = None  # a column of which the reader chooses one value
    margin: int = ONE_AXIS
    leads: bool = False  # whether it carries the finding

    @property
    def options(self) -> list[Any]:
        return sorted(set(self.rows[self.menu])) if self.menu else []

    def with_tooltips(self, height: int = HEIGHT) -> Any:
        """Still without data. Vega-Lite would spell a missing value as null."""
        spelled, tooltips = [], []
        for column in self.columns:
            dtype, value = self.rows.schema[column], f"datum.{column}"
            text = (
                f"format({value}, '{',' if dtype.is_integer() else ',.5~r'}')"
                if dtype.is_numeric()
                else value
            )
            spelled.append({"calculate": f"isValid({value}) ? {text} : '–'", "as": f"{column}_text"})
            tooltips.append(alt.Tooltip(f"{column}_text:N", title=column.replace("_", " ")))
        chart = alt.layer(self.chart) if isinstance(self.chart, alt.Chart) else self.chart
        chart = chart.encode(tooltip=tooltips)
        # Set on that copy, since `transform_calculate` would copy every layer again for each column.
        chart.transform = spelled if chart.transform is alt.Undefined else [*chart.transform, *spelled]
        chart.height = height if chart.height is alt.Undefined else chart.height
        return chart

    def drawn(self, width: int) -> Any:
        """A plain Altair chart that is about so wide, of its `step` and the first of its options."""
        rows = self.rows.filter(step=self.step) if self.by_step else self.rows
        if self.menu:
            rows = rows.filter(pl.col(self.menu) == self.options[0])
        # Given as values, since Altair refuses a frame of over 5,000 rows.
        data = alt.InlineData(values=rows.with_columns(cs.float().fill_nan(None)).to_dicts())
        return self.with_tooltips(min(HEIGHT, width // 2)).properties(data=data, width=width - self.margin)

    @property
    def choices(self) -> list[str]:
        """In words, what `drawn` picks from its rows."""
        step = [] if self.step is None else [f"step {self.step}"]
        return step + [f"{self.menu} = {option}" for option in self.options[:1]]


def heading(title: str, facts: Sequence[str], width: int) -> alt.Title:
    """Folded to the chart's width."""
    letters = int(width / LETTER_WIDTH)
    return alt.Title(
        textwrap.wrap(title, letters * 5 // 6),
        subtitle=textwrap.wrap(", ".join(filter(None, facts)), letters),
        anchor="start",
    )
