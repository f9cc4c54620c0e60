"""A report's parts, and how they become one HTML file or a folder of pictures."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import polars as pl
import polars.selectors as cs
import vl_convert
from jinja2 import Environment, FileSystemLoader

from .marks import RED, THEME

HERE = Path(__file__).parent


@dataclass
class Figure:
    """A caption, or a table's rows, may be given for each step; the page's selector then picks one."""

    title: str
    chart: Any
    caption: str | dict[int, str] = ""

    def spec(self) -> dict[str, Any]:
        return self.chart.to_dict(validate=False) | {"config": THEME}


@dataclass
class Table:
    title: str
    rows: pl.DataFrame
    caption: str = ""
    by_step: bool = False
    folded: bool = False


@dataclass
class Film:
    title: str
    frames: list[tuple[str, str]]  # the phase, and an SVG path of its pixels
    failed: bool


class Piece(NamedTuple):
    text: str
    shade: str = ""  # a class in page.css
    tip: str = ""


@dataclass
class Passage:
    title: str
    pieces: list[Piece]


@dataclass
class Passages:
    title: str
    passages: list[Passage]
    caption: str
    columns: int = 1


Part = str | Figure | Table | Film | Passages


@dataclass
class Section:
    title: str
    parts: list[Part]
    folded: bool = False


@dataclass
class Page:
    title: str
    findings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    datasets: dict[str, pl.DataFrame] = field(default_factory=dict)
    stamp: str = ""  # drawn into every chart, so that a saved picture carries it

    def chart(self, rows: pl.DataFrame) -> alt.Chart:
        """A chart of these rows. However many charts draw them, the page holds them once."""
        name = next(
            (name for name, held in self.datasets.items() if held is rows), f"rows{len(self.datasets)}"
        )
        self.datasets[name] = rows
        return alt.Chart(alt.NamedData(name=name))

    def add(self, title: str, *parts: Part | None, folded: bool = False) -> None:
        if kept := [part for part in parts if part]:
            self.sections.append(Section(title, kept, folded))

    @property
    def figures(self) -> list[Figure]:
        return [part for section in self.sections for part in section.parts if isinstance(part, Figure)]

    def _spec(self, figure: Figure) -> dict[str, Any]:
        title = {"text": self.stamp, "anchor": "end", "color": RED, "fontWeight": "normal"}
        return figure.spec() | ({"title": title} if self.stamp else {})

    def html(self, version: str) -> str:
        templates = Environment(
            loader=FileSystemLoader(HERE), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        templates.filters |= {"cell": cell, "kind": lambda part: type(part).__name__}
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        drawing = {
            "specs": [self._spec(figure) for figure in self.figures],
            "datasets": {
                name: _rounded(rows).to_dict(as_series=False) for name, rows in self.datasets.items()
            },
        }
        return templates.get_template("page.html").render(
            page=self, drawing=drawing, vega=_vega(), version=version
        )

    def pictures(self, format: str) -> Iterator[tuple[str, bytes]]:
        """Each figure at the last step, as a file's name and its `svg` or `png` bytes."""
        for number, figure in enumerate(self.figures, 1):
            spec = self._spec(figure)
            used = set(re.findall(r"'name': '(rows\d+)'", str(spec)))
            spec["datasets"] = spec.get("datasets", {}) | {
                name: _rounded(self.datasets[name]).to_dicts() for name in used
            }
            drawn = (
                vl_convert.vegalite_to_png(spec, scale=2)
                if format == "png"
                else vl_convert.vegalite_to_svg(spec).encode()
            )
            yield (
                f"{number:02}-{re.sub(r'[^a-z0-9]+', '-', figure.title.lower()).strip('-')[:60]}.{format}",
                drawn,
            )


def cell(value: object, column: str = "") -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and column.startswith("leaked"):
        return f"{value:.1%}"
    if isinstance(value, float):
        places = 5 if column.startswith("delta") else 4 if "accuracy" in column else 3
        return f"{value:,.{places}f}"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else str(value)


def _rounded(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(cs.float().cast(pl.Float64).round_sig_figs(5).fill_nan(None))


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle().replace("</script", r"<\/script")  # type: ignore[call-arg]
