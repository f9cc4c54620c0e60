"""The look that all charts share, and the marks that several draw."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

BLUE, ORANGE, RED, GREY, GREEN, INK = "#1f5fa8", "#e08214", "#c0392b", "#8a93a3", "#2e8b57", "#1d2430"
PALETTE = [BLUE, ORANGE, GREEN, RED, "#7b52ab", "#17a2b8", "#8c564b", "#d668b0", "#9a9a1e", GREY]
WIDTH = 760
THEME = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"continuousWidth": WIDTH, "continuousHeight": 270, "stroke": None},
    "axis": {
        **{"gridColor": "#eef0f4", "domainColor": GREY, "tickColor": GREY, "labelLimit": 260},
        **{"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"},
    },
    "axisX": {"labelAngle": 0},
    "legend": {
        "orient": "top",
        "title": None,
        "labelFontSize": 12,
        "labelLimit": 300,
        "symbolOpacity": 1,
        "columns": 6,
    },
    "header": {"labelFontSize": 12, "title": None},
    "range": {"category": PALETTE},
}
BEHIND = ["n_train", "n_val", "docs_train", "docs_val"]
GAP = "gap: val − train loss"

STEP = alt.X("step:Q", title="step", scale=alt.Scale(nice=False), axis=alt.Axis(tickCount=10))
R = alt.X(
    "r:Q",
    title="r: the context's exact train count",
    scale=alt.Scale(type="log", nice=False, padding=10),
    axis=alt.Axis(format="~s", values=[digit * 10**power for power in range(13) for digit in (1, 2, 5)]),
)


def tips(*fields: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:N", title=field.replace("_", " ")) for field in fields]


def quantity(field: str, title: str, **scale: Any) -> alt.Y:
    return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(**scale))


def coloured(field: str, names: Sequence[str], colours: Sequence[str] = PALETTE, **legend: Any) -> alt.Color:
    scale = alt.Scale(domain=list(names), range=list(colours))
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(**legend))


def toggled(field: str, *layers: Any) -> Any:
    """Layers in which a click on the legend picks out a series."""
    picked = alt.selection_point(fields=[field], bind="legend")
    shown = [
        layer.encode(opacity=alt.when(~picked).then(alt.value(0.06)).otherwise(alt.value(_opacity(layer))))
        for layer in layers
    ]
    return alt.layer(shown[0].add_params(picked), *shown[1:])


def _opacity(layer: Any) -> Any:
    opacity = getattr(layer.mark, "opacity", alt.Undefined)
    return 1 if opacity is alt.Undefined else opacity


def whiskers(base: alt.Chart, rows: pl.DataFrame, value: str, **style: Any) -> list[alt.Chart]:
    """Upright intervals, if any row has one."""
    rule = base.mark_rule(**style).encode(y=f"{value}_low:Q", y2=f"{value}_high:Q")
    return [rule] if rows[f"{value}_low"].count() else []


def zero_line(channel: str = "y") -> alt.Chart:
    rule = alt.Chart(alt.InlineData(values=[{}])).mark_rule(color=GREY, strokeDash=[4, 3])
    return rule.encode(**{channel: alt.datum(0)})


def at_step(chart: alt.Chart) -> alt.Chart:
    return chart.transform_filter("datum.step == step")


def stepped(chart: Any, last: int) -> Any:
    """The chart with the parameter that the page's step selector sets."""
    return chart.add_params(alt.param(name="step", value=last))


def levels(rows: pl.DataFrame, column: str) -> list[Any]:
    return rows[column].unique(maintain_order=True).to_list()


def forest(
    page: Any,
    rows: pl.DataFrame,
    label: str,
    colour: alt.Color,
    title: str,
    tooltip: list[alt.Tooltip],
    value: str = "delta",
    offset: str | None = None,
    labelled: bool = True,
) -> Any:
    """A point and its interval for each row."""
    lanes = len(levels(rows, offset)) if offset else 1
    base = page.chart(rows).encode(
        y=alt.Y(
            f"{label}:N",
            title=None,
            scale=alt.Scale(domain=levels(rows, label)),
            axis=alt.Axis(labels=labelled, grid=lanes > 1, tickBand="extent"),
        ),
        color=colour,
        tooltip=tooltip,
    )
    base = (
        base.encode(yOffset=alt.YOffset(f"{offset}:N", sort=levels(rows, offset)))
        if offset and lanes > 1
        else base
    )
    return alt.layer(
        base.mark_rule(strokeWidth=2).encode(x=alt.X(f"{value}_low:Q", title=title), x2=f"{value}_high:Q"),
        base.mark_circle(size=60, opacity=1).encode(x=f"{value}:Q"),
        zero_line("x"),
    ).properties(width=WIDTH - 130, height=len(levels(rows, label)) * (18 + 8 * lanes))
