"""CSV and TSV: a header, then a row a document."""

import csv
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ...kernels.errors import GramgapError
from .columns import Columns, find
from .quoting import fits, is_blank, is_quoted
from .records import Reading, Record, Skipped, Text
from .text import MAX_LINE, lines


def read(path: Path, reading: Reading) -> Iterator[Record]:
    before = csv.field_size_limit(MAX_LINE)  # it holds for the whole process
    try:
        yield from _rows(path, reading)
    finally:
        csv.field_size_limit(before)


def _rows(path: Path, reading: Reading) -> Iterator[Record]:
    rest, blank = lines(path, reading), 0
    for first in rest:
        if first.strip(",; \t\n"):
            break
        blank += 1
    else:
        return
    yield Skipped("blank lines", blank)
    delimiter = _delimiter(first, path, reading)
    spaced = f"{delimiter} " in first  # then the rows are too, and that space is not the text's
    rows = csv.reader(chain([first], rest), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line = blank + 1
    try:
        header = next(rows)
        columns = Columns.among(header, reading, f"{path}, line {line}", nested=False)
        column = header.index(columns.document[0])
        source = header.index(columns.source[0]) if columns.source else None
        above = blank  # lines that `rows` does not count
        if delimiter == "\t" and '"' not in first and not is_quoted(path, reading, line, len(header)):
            rows = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, quoting=csv.QUOTE_NONE)
            above = line
        line += 1
        for row in rows:
            if is_blank(row, len(header)):
                yield Skipped("blank lines")
            elif not fits(row, len(header)):
                raise csv.Error(f"the row has {len(row)} fields and the header {len(header)}")
            else:
                yield Text(row[column], None if source is None else row[source] or None)
            line = above + rows.line_num + 1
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
