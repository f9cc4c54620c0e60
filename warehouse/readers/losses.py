"""Losses that another tool wrote: rows of (step, split, doc, pos, loss), or NPZ probe files."""

import csv
import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from ...kernels.errors import GramgapError
from ..corpus import SPLITS, Corpus
from .columns import find, optional_column

COLUMNS = {"step": pl.Int32, "split": pl.String, "doc": pl.Int64, "pos": pl.Int64, "loss": pl.Float32}
OPTIONAL = {"target": pl.Int64, "visible": pl.Int32}
ARRAYS = "inputs", "targets", "token_losses"
MAX_ARRAY_BYTES = 1 << 32


def read_loss_rows(path: Path, corpus: Corpus) -> pl.DataFrame:
    """Checked against the corpus, with each target's `place`, and sorted by step, split and place."""
    table, where = _read_table(path)
    rows = table.select("row")
    for name, dtype in (COLUMNS | OPTIONAL).items():
        if (column := optional_column(table.columns[1:], name, str(path))) is None:
            if name in COLUMNS:
                raise GramgapError(f"{path} has no column {name!r}. It needs {', '.join(COLUMNS)}.")
            continue
        if table[column].dtype.is_nested():
            raise GramgapError(f"{path}: the column {column!r} holds lists. Give one row for each target.")
        given = (
            table[column].cast(pl.String).str.strip_chars()
            if name == "split" or table[column].dtype == pl.String
            else table[column]
        )
        if name == "split":
            values = given.str.to_lowercase().replace({"validation": "val", "valid": "val"})
            bad = ~values.is_in(SPLITS)
        else:
            exact = given.cast(pl.Float64, strict=False)
            values = exact.cast(dtype, strict=False)
            bad = (
                ~values.is_finite() | (exact < -1e-4) if name == "loss" else (values != exact) | (values < 0)
            )
        for first in bad.fill_null(True).arg_true().head(1):
            wanted = {"split": "train or val", "loss": "a finite loss in nats, from 0 up"}.get(
                name, "a whole number from 0 up"
            )
            raise GramgapError(
                f"{path}, {where} {table['row'][first]:,}: {name} is {given[first]!r}, not {wanted}."
            )
        rows = rows.with_columns(values.alias(name))
    if rows.is_empty():
        raise GramgapError(f"{path} holds no rows.")
    return _placed(rows, corpus, f"{path}, {where}")


def _read_table(path: Path) -> tuple[pl.DataFrame, str]:
    """With a first column `row` that counts what the second value names."""
    try:
        with path.open("rb") as file:
            if file.read(4) == b"PAR1":
                return pl.read_parquet(path, glob=False, hive_partitioning=False).rename(
                    lambda name: name + " " * (name == "row")
                ).with_row_index("row", 1), "row"
        text = path.read_text(encoding="utf-8-sig")
        body = text.lstrip("\n")
        header = body.partition("\n")[0]
        separator = max(",;\t", key=header.count)
        names = next(csv.reader([header], delimiter=separator))
        for name in COLUMNS:
            optional_column(names, name, str(path))  # polars would rename a repeated one
        records = csv.reader(io.StringIO(body), delimiter=separator)
        if any(len(record) > len(names) for record in records):
            line = records.line_num + len(text) - len(body)
            raise ValueError(f"line {line:,} has more fields than the header, which must come first")
        table = pl.read_csv(io.StringIO(body), separator=separator, infer_schema=False)
    except (OSError, ValueError, StopIteration, csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise GramgapError(f"{path} cannot be read as Parquet or as CSV in UTF-8: {cause}") from error
    if separator == ";":  # as spreadsheets save where the decimal mark is a comma
        losses = find(table.columns, "loss")
        table = table.with_columns(pl.col(losses).str.replace(",", ".", literal=True))
    blank = pl.all_horizontal(pl.exclude("row").str.strip_chars().fill_null("") == "")
    table = table.rename(lambda name: name + " " * (name == "row"))
    return table.with_row_index("row", 2 + len(text) - len(body)).filter(~blank), "line"


def _placed(rows: pl.DataFrame, corpus: Corpus, where: str) -> pl.DataFrame:
    doc, pos, in_val = rows["doc"].to_numpy(), rows["pos"].to_numpy(), (rows["split"] == "val").to_numpy()
    place, length, token = np.zeros((3, len(rows)), np.int64)
    for split, ours in zip(SPLITS, (~in_val, in_val), strict=True):
        starts, tokens = corpus.split(split).starts, corpus.split(split).tokens
        known = np.minimum(doc[ours], len(starts) - 1)
        place[ours], length[ours] = starts[known] + pos[ours], np.append(np.diff(starts), -1)[known]
        token[ours] = tokens.take(place[ours], mode="clip") if len(tokens) else 0
    rows = rows.with_columns(place=place, length=length, token=token)
    faults = {
        "{split} has no document {doc:,}": pl.col("length") < 0,
        "{split} document {doc:,} has {length:,} tokens, so no pos {pos:,}": pl.col("pos")
        >= pl.col("length"),
        (
            "{split} document {doc:,}, pos {pos:,} is scored twice at step {step:,}; keep one loss "
            "for each target"
        ): (~pl.struct("step", "split", "place").is_first_distinct()),
    }
    if "target" in rows.columns:
        faults["the target is {target}, but {split} document {doc:,} has {token} at pos {pos:,}"] = pl.col(
            "target"
        ) != pl.col("token")
    found = [(row, text) for text, fault in faults.items() for row in rows.filter(fault).head(1).to_dicts()]
    if found:
        row, text = min(found, key=lambda each: each[0]["row"])
        raise GramgapError(f"{where} {row['row']:,} does not fit {corpus.name}: {text.format(**row)}.")
    return rows.sort("step", "split", "place")


def read_probe_file(path: Path) -> list[np.ndarray]:
    """`inputs`, `targets` and `token_losses`. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if missing := [name for name in ARRAYS if name not in members]:
                raise ValueError(f"it has no array {missing[0]!r}, only {', '.join(list(members)[:10])}")
            if any(members[name].file_size > MAX_ARRAY_BYTES for name in ARRAYS):
                raise ValueError("an array is over the limit of 4 GiB")
            return [
                np.lib.format.read_array(archive.open(members[name]), allow_pickle=False) for name in ARRAYS
            ]
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise GramgapError(f"{path} cannot be read as a probe file: {error}.") from error
