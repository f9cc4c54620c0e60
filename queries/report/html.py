"""A report as one HTML file that needs no network."""

from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
import vl_convert
from altair.utils.schemapi import debug_mode
from jinja2 import Environment, FileSystemLoader

from ...warehouse.user_cache import cached_text
from .figure import Figure
from .page import Page
from .parts import cell
from .theme import DARK, SHAPES, THEME


def as_html(page: Page, version: str) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"cell": cell, "kind": lambda part: type(part).__name__}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    leading, sections = page.arranged()
    return templates.get_template("page.html").render(
        page=page,
        leading=leading,
        sections=sections,
        drawing=_drawing(page),
        dark=DARK,
        vega=_vega(),
        version=version,
    )


def _drawing(page: Page) -> dict[str, Any]:
    """What page.js draws from. However many figures draw some rows, it holds them once."""
    datasets = {id(figure.rows): figure.rows for figure in page.figures}
    with debug_mode(False):
        figures = [_described(page, figure, list(datasets).index(id(figure.rows))) for figure in page.figures]
    return {
        "figures": figures,
        "datasets": [_rounded(rows).to_dict(as_series=False) for rows in datasets.values()],
        "theme": THEME,
        "dot": SHAPES[0],
        "stamp": page.stamp,
    }


def _described(page: Page, figure: Figure, dataset: int) -> dict[str, Any]:
    return {
        "spec": figure.with_tooltips().properties(data={"values": []}).to_dict(validate=False),
        "dataset": dataset,
        "columns": list(figure.columns),
        "margin": figure.margin,
        "title": figure.title,
        "name": figure.name,
        "subject": figure.subject,
        "called": page.called(figure.subject),
        "step": figure.step,
        "byStep": figure.by_step,
        "menu": figure.menu,
    }


def _rounded(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(cs.float().cast(pl.Float64).round_sig_figs(5).fill_nan(None))


@cache
def _vega() -> str:
    """Kept outside the warehouse, which may come from a stranger and so must supply no code."""
    script = cached_text(f"vega-{vl_convert.__version__}.js", vl_convert.javascript_bundle)  # type: ignore
    return script.replace("</script", r"<\/script")
