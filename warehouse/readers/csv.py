"""CSV and TSV: a header, then a row a document."""

import csv
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ...kernels.errors import GramgapError
from .columns import document_column, find, optional_column
from .records import Reading, Record, Skipped, Text
from .text import MAX_LINE, lines


def read(path: Path, reading: Reading) -> Iterator[Record]:
    rest, blank = lines(path, reading), 0
    for first in rest:
        if first.strip(",; \t\n"):
            break
        blank += 1
    else:
        return
    yield Skipped("blank lines", blank)
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    delimiter = _delimiter(first, path, reading)
    spaced = f"{delimiter} " in first  # then the rows are too, and that space is not the text's
    rows = csv.reader(chain([first], rest), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    header, line = next(rows), blank + 1
    where = f"{path}, line {line}"
    column = header.index(document_column(header, reading, where, tokens=False))
    source = optional_column(header, "source", where)
    try:
        line += 1
        for row in rows:
            if not row or (not any(map(str.strip, row)) and len(row) + len(header) > 2):
                yield Skipped("blank lines")
            elif len(row) < len(header) or any(row[len(header) :]):
                raise csv.Error(f"the row has {len(row)} fields and the header {len(header)}")
            else:
                yield Text(row[column], source and (row[header.index(source)] or None))
            line = blank + rows.line_num + 1
    except csv.Error as error:
        raise GramgapError(
            f"{path}, line {line}: {error}. Put text that holds a delimiter, a quote or a line break "
            "in double quotes, and double the quotes inside it."
        ) from error


def _delimiter(header: str, path: Path, reading: Reading) -> str:
    """The one under which the header has the text column."""
    usual = "\t" if ".tsv" in path.name.lower() else ","
    for delimiter in usual + ",;\t|":
        if find(next(csv.reader([header], delimiter=delimiter)), reading.text_column or "text"):
            return delimiter
    return max(usual + ",;\t|", key=header.count)
