"""A user's own column, with the keys that say which targets each of its values is for."""

from pathlib import Path

import polars as pl

from ...kernels.errors import GramgapError
from ..corpus import SPLITS
from .batches import Wanted, read_batches

KEYS = "split", "doc", "pos", "target", "source"
NUMBERS = "doc", "pos", "target"
WHOLE_NUMBER = r"^([0-9]{1,18})(?:[.,]0{1,2})?$"  # 1.000 may be a thousand


def read_labels(labels: Path | pl.DataFrame, column: str) -> pl.DataFrame:
    """The keys that it has, and the column as text under the name `label`."""
    wanted = Wanted((column,), tuple(key for key in KEYS if key != column.lower()), {column: "label"})
    if isinstance(labels, pl.DataFrame):
        where = "The table of labels"
        found = wanted.among(labels.columns, where)
        rows = labels.select(**{name: pl.nth(labels.columns.index(theirs)) for name, theirs in found.items()})
    else:
        where = str(labels)
        batches = [batch.rows.drop("row") for batch in read_batches(labels, wanted)]
        rows = pl.concat(batches) if batches else pl.DataFrame()
    if rows.is_empty():
        raise GramgapError(f"{where} holds no rows.")
    if any(dtype.is_nested() for dtype in rows.dtypes):
        raise GramgapError(f"{where} holds lists. Give one value in each cell.")
    keys = [key for key in wanted.optional if key in rows.columns]
    if not keys:
        raise GramgapError(
            f"{where} has none of the columns {', '.join(KEYS)}, which say what a row is about."
        )
    for key, needed in ("pos", "doc"), ("doc", "split"):
        if key in keys and needed not in keys:
            raise GramgapError(f"{where} has {key} but no {needed}, and each {needed} has its own. Add it.")
    label = rows["label"].cast(pl.String).str.strip_chars().replace("", None)
    rows = pl.DataFrame([*(_key(rows[key], where) for key in keys), label]).unique(maintain_order=True)
    repeated = rows.filter(rows.select(keys).is_duplicated())
    if len(repeated):
        named = ", ".join(f"{key} {repeated[key][0]}" for key in keys)
        raise GramgapError(f"{where} gives {named} more than one {column}. Keep one.")
    return rows


def _key(given: pl.Series, where: str) -> pl.Series:
    text = given.cast(pl.String)
    if given.name in NUMBERS:
        key = text.str.strip_chars().str.extract(WHOLE_NUMBER).cast(pl.Int64)
        kind = "a plain whole number"
    elif given.name == "split":
        key = text.str.strip_chars().str.to_lowercase().str.extract(f"^({'|'.join(SPLITS)})$")
        kind = " or ".join(SPLITS)
    else:
        key, kind = text, "a source's name"
    wrong = text.filter(key.is_null())
    if len(wrong):
        raise GramgapError(f"{where}: a {given.name} is {(wrong[0] or '')[:40]!r}, and must be {kind}.")
    return key
