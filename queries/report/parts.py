"""What a report holds besides its figures: tables, films and passages of text."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl


@dataclass
class Table:
    title: str
    rows: pl.DataFrame
    caption: str = ""
    step: int | None = None  # the probe that it is of
    by_step: bool = False  # its rows are of several probes, and the reader chooses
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
class Excerpt:
    title: str
    pieces: list[Piece]


@dataclass
class Excerpts:
    title: str
    passages: list[Excerpt]
    caption: str
    step: int | None = None
    columns: int = 1


@dataclass
class Quotation:
    """Text for the reader to copy."""

    text: str


def cell(value: object, column: str = "") -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and column.startswith("leaked"):
        return f"{value:.1%}"
    if isinstance(value, float):
        places = 5 if column.startswith("delta") else 4 if "accuracy" in column else 3
        return f"{value:,.{places}f}"
    return f"{value:,}" if isinstance(value, int) else "–" if value is None else str(value)
