"""Axes, legends and marks that several charts draw. Each adapts to the width that its chart is given."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import altair as alt
import polars as pl

from .theme import BLUE, GREEN, GREY, INK, LETTER_WIDTH, PALETTE, RED, SHAPES, SILVER

BEHIND = ["n_train", "n_val", "docs_train", "docs_val"]
GAP = "gap: val − train loss"
VERDICTS = {"helps": GREEN, "hurts": RED, "uncertain": GREY, "one seed": BLUE, "no verdict": INK}
SIDES = {"lower": GREEN, "higher": RED, "interval holds 0": GREY, "no interval": SILVER}
LABEL_HEIGHT = 22  # of the space above a row
THIN_SHARE = 0.01  # of the val targets

NO_TOOLTIP = alt.TooltipValue(None)  # given `alt.value`, Altair would search its whole schema each time
ALONG_ROWS = alt.Axis(tickCount=alt.expr("max(3, width / 80)"))
STEP = alt.X(
    "step:Q", title="step", scale=alt.Scale(nice=False), axis=alt.Axis(tickMinStep=1, labelSeparation=6)
)
R = alt.X(
    "r:Q",
    title="r: the context's exact train count",
    scale=alt.Scale(type="log", nice=False, padding=10),
    axis=alt.Axis(
        format="~s",
        values=[digit * 10**power for power in range(13) for digit in (1, 2, 5)],
        labelSeparation=4,
    ),
)


def levels(rows: pl.DataFrame, column: str) -> list[Any]:
    return rows[column].unique(maintain_order=True).to_list()


def only_step(rows: pl.DataFrame) -> int | None:
    """The step of all the rows, if they have the same."""
    return rows["step"][0] if rows["step"].n_unique() == 1 else None


def quantity(field: str, title: str, **scale: Any) -> alt.Y:
    return alt.Y(f"{field}:Q", title=title, scale=alt.Scale(**scale))


def categories(field: str, names: Sequence[str], title: str) -> alt.X:
    """Labels slant where they would not fit side by side."""
    widest_pair = max(map(len, map("".join, pairwise(names))), default=0)
    is_tight = f"width < {round(len(names) * (LETTER_WIDTH * widest_pair / 2 + 7))}"
    axis = alt.Axis(
        labelAngle=alt.expr(f"{is_tight} ? -50 : 0"),
        labelAlign=alt.expr(f"{is_tight} ? 'right' : 'center'"),
        labelLimit=alt.expr(f"{is_tight} ? 120 : width"),
        labelPadding=4,
        ticks=False,
    )
    return alt.X(f"{field}:N", title=title, scale=alt.Scale(domain=list(names)), axis=axis)


def legend(names: Sequence[str], orient: Literal["top", "bottom"] = "top") -> alt.Legend:
    entry = round(LETTER_WIDTH * max(map(len, names), default=0)) + 6
    return alt.Legend(
        title=None,
        orient=orient,
        offset=8,
        symbolSize=70,
        symbolOpacity=1,
        columns=alt.expr(f"max(1, floor((width + 20) / max({entry}, 50)))"),
        labelLimit=alt.expr("width - 16"),
    )


def coloured(field: str, names: Sequence[str], colours: Sequence[str] = PALETTE) -> alt.Color:
    repeated = [colours[number % len(colours)] for number in range(len(names))]
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(names), range=repeated), legend=legend(names))


def coloured_as(field: str, rows: pl.DataFrame, colours: dict[str, str]) -> alt.Color:
    """Each name has one colour in every chart. The legend lists those that occur."""
    drawn = levels(rows, field)
    names = [name for name in colours if name in drawn]
    return coloured(field, names, [colours[name] for name in names])


def shaped(field: str, names: Sequence[str]) -> list[alt.Shape]:
    """What tells points apart once the colours come round again."""
    shapes = [SHAPES[number // len(PALETTE) % len(SHAPES)] for number in range(len(names))]
    shape = alt.Shape(f"{field}:N", scale=alt.Scale(domain=list(names), range=shapes), legend=legend(names))
    return [shape] if len(names) > len(PALETTE) else []


def dots(base: alt.Chart, size: int = 50) -> alt.Chart:
    return base.mark_point(filled=True, size=size, opacity=1)


def whiskers(base: alt.Chart, rows: pl.DataFrame, value: str, **style: Any) -> list[alt.Chart]:
    """Upright intervals, if any row has one."""
    rule = base.mark_rule(**style).encode(y=f"{value}_low:Q", y2=f"{value}_high:Q")
    return [rule] if rows[f"{value}_low"].count() else []


def _dashed(rows: list[dict[str, float]]) -> alt.Chart:
    rule = alt.Chart(alt.InlineData(values=rows)).mark_rule(color=GREY, strokeDash=[4, 3])
    return rule.encode(NO_TOOLTIP)


def borders(*places: float, along: alt.X = STEP) -> alt.Chart:
    field = str(along.shorthand).partition(":")[0]
    return _dashed([{field: place} for place in places]).encode(along)


def around_zero(*layers: Any, channel: str = "y") -> Any:
    """The dashed line lies below the marks, so that it hides no tooltip."""
    return alt.layer(_dashed([{}]).encode(**{channel: alt.datum(0)}), *layers)


def side_of(value: str) -> str:
    """SQL for the column `side`, one of SIDES."""
    sides = f"verdict({value}_low, {value}_high, 'higher', 'lower', 'left out')"
    return (
        f"if({value}_low is null, 'no interval', replace({sides}, 'uncertain', 'interval holds 0')) as side"
    )


def is_thin(value: str, total: pl.Expr) -> pl.Expr:
    """The column `thin`: a group too small to stand out. `total` is of the val targets."""
    return (pl.col(f"{value}_low").is_null() | (pl.col("n_val") < THIN_SHARE * total)).alias("thin")


def pale_where(test: str, chart: Any) -> Any:
    """`test` is a Vega expression."""
    faded: Any = {"test": test, "value": 0.3}
    return chart.encode(alt.FillOpacityValue(1, condition=faded), alt.StrokeOpacityValue(1, condition=faded))


def subdued_bars(base: alt.Chart) -> alt.Chart:
    """Pale where the column `thin` says so."""
    return pale_where("datum.thin", base.mark_bar())


def lanes(rows: pl.DataFrame, label: str, offset: str | None = None) -> alt.Chart:
    """A row for each label, and in it a lane for each `offset`. A label stands above its row, so that a
    long one takes none of the width."""
    names = levels(rows, label)
    count = len(levels(rows, offset)) if offset else 1
    band = max(12, 7 * count)
    pitch = LABEL_HEIGHT + band
    axis = alt.Axis(
        grid=True,
        tickOffset=-band / 2 - LABEL_HEIGHT + 4,  # which moves the grid and the labels
        labelOffset=4,
        labelAlign="left",
        labelBaseline="top",
        labelPadding=-4,
        labelLimit=alt.expr("width"),
        ticks=False,
        domain=False,
    )
    between = LABEL_HEIGHT / pitch
    scale = alt.Scale(type="band", domain=names, paddingInner=between, paddingOuter=between / 2, align=0.82)
    chart = alt.Chart(height=pitch * len(names)).encode(
        alt.Y(f"{label}:N", title=None, scale=scale, axis=axis)
    )
    if offset and count > 1:
        return chart.encode(alt.YOffset(f"{offset}:N", scale=alt.Scale(domain=levels(rows, offset))))
    return chart


def forest(rows: pl.DataFrame, label: str, colour: alt.Color, title: str, offset: str | None = None) -> Any:
    """Each row's `delta`, with its interval."""
    base = lanes(rows, label, offset).encode(color=colour)
    x = alt.X("delta:Q", title=title, axis=ALONG_ROWS)
    interval = base.mark_rule(strokeWidth=2).encode(x="delta_low:Q", x2="delta_high:Q")
    return around_zero(dots(base).encode(x), *([interval] if rows["delta_low"].count() else []), channel="x")
