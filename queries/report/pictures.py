"""A report's figures as files, each as wide as a column of a paper."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import altair as alt
import vl_convert
from altair.utils.schemapi import debug_mode

from .figure import Figure
from .page import Page
from .theme import RED, THEME

COLUMN_POINTS = 234  # 3.25 inches
DRAWN_WIDTH = 340  # pixels, which makes the labels about 7.5 points
PNG_PPI = 400


def pictures(page: Page) -> Iterator[tuple[str, bytes]]:
    """By file name. A PDF has no heading, since a paper gives it a caption; but it keeps any caveat."""
    caveat = (
        alt.Title(page.stamp, anchor="end", color=RED, fontWeight="normal") if page.stamp else alt.Undefined
    )
    for figure in page.figures:
        with debug_mode(False):
            titled = page.chart(figure, DRAWN_WIDTH)
            bare = titled.copy(deep=False)
            bare.title = caveat
        name, svg = _file_name(figure), _svg(titled)
        yield f"{name}.svg", _in_a_column(svg, "pt").encode()
        yield f"{name}.png", vl_convert.svg_to_png(_in_a_column(svg), ppi=PNG_PPI)
        yield f"{name}.pdf", vl_convert.svg_to_pdf(_in_a_column(_svg(bare)))


def _file_name(figure: Figure) -> str:
    """With no dot or other mark that LaTeX would trip on."""
    parts = [figure.name, figure.subject[:120], *figure.choices]
    return "_".join(re.sub(r"[\W_]+", "-", part).strip("-") for part in parts)


def _svg(chart: Any) -> str:
    return vl_convert.vegalite_to_svg(chart.to_dict(validate=False) | {"config": THEME})


def _in_a_column(svg: str, unit: str = "") -> str:
    """The converters take a unitless size as points."""
    root = ElementTree.fromstring(svg)
    width, height = root.attrib["width"], root.attrib["height"]
    scaled = float(height) * COLUMN_POINTS / float(width)
    return svg.replace(
        f'width="{width}" height="{height}"', f'width="{COLUMN_POINTS}{unit}" height="{scaled:.1f}{unit}"', 1
    )
