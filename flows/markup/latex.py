"""Tables for LaTeX, with the rules of booktabs."""

import re
from collections.abc import Iterable

lazy import polars as pl

from .cells import cell

ESCAPES = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # else they could be read as options of the line before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
}


def table(frame: pl.DataFrame) -> str:
    spellings = [_number if dtype.is_numeric() else _text for dtype in frame.dtypes]
    alignment = "".join("r" if dtype.is_numeric() else "l" for dtype in frame.dtypes)
    rows = [
        _row(spell(value) for spell, value in zip(spellings, row, strict=True)) for row in frame.iter_rows()
    ]
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _row(map(_text, frame.columns)), r"\midrule"]
    return "\n".join([*head, *rows, r"\bottomrule", r"\end{tabular}"])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(value: object) -> str:
    """Two hyphens would be joined into a dash."""
    return re.sub("-(?=-)", "-{}", cell(value).translate(str.maketrans(ESCAPES)))


def _number(value: object) -> str:
    """In math mode, where a hyphen is a minus."""
    digits = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", cell(value))
    return f"${digits}$" if re.search(r"\d", digits) else digits  # nan and inf are words
