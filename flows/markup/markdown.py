"""Text and tables for a reader of Markdown and HTML, such as Prefect's page."""

import re
from collections.abc import Iterable

lazy import polars as pl

from ..progress import printable
from .cells import cell

MARKS = re.compile(r"[\\`*_\[\]<>&|~#$]")
LIST_MARK = re.compile(r"^(\d*)([-+.)])(?=[- ]|$)")
LINK = re.compile(r"@|www\.|://", re.IGNORECASE)  # these become links even when they are escaped


def text(words: str) -> str:
    escaped = (
        code(word) if LINK.search(word) else MARKS.sub(r"\\\g<0>", word)
        for word in printable(words).strip().split(" ")
    )
    return LIST_MARK.sub(r"\1\\\2", " ".join(escaped))


def code(words: object) -> str:
    words = printable(words)
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"


def table(frame: pl.DataFrame) -> str:
    def row(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(_cell, cells))} |"

    rule = "|".join("--:" if dtype.is_numeric() else ":--" for dtype in frame.dtypes)
    return "\n".join([row(frame.columns), f"|{rule}|", *map(row, frame.iter_rows())])


def _cell(value: object) -> str:
    """A bar ends a cell even inside code, unless it is escaped."""
    return re.sub(r"(?<!\\)\|", r"\\|", text(cell(value)))
