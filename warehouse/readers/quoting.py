"""Whether a TSV's double quotes are markup, as pandas writes them, or text, as a plain join does."""

import csv
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ...kernels.errors import GramgapError
from .records import Reading
from .text import lines


def fits(row: list[str], columns: int) -> bool:
    return len(row) >= columns and not any(row[columns:])


def is_blank(row: list[str], columns: int) -> bool:
    return not row or (not any(map(str.strip, row)) and len(row) + columns > 2)


@dataclass
class _LineByLine:
    """What the file looks like if every line is a row."""

    fits: bool = True
    first_opening: int | None = None  # the line of the first field that starts with a quote
    has_bare_quote: bool = False  # a writer that quotes would have wrapped this field in quotes
    has_doubled_quote: bool = False


def is_quoted(path: Path, reading: Reading, header_line: int, columns: int) -> bool:
    """For a file whose header has no quotes. The whole file decides, since one program wrote it all."""
    plain = _line_by_line(path, reading, header_line, columns)
    if not plain.fits:
        return True
    if plain.first_opening is None or plain.has_bare_quote:
        return False
    if not _fits_quoted(path, reading, header_line, columns):
        return False
    if plain.has_doubled_quote or _all_texts_are_quoted(path, reading, header_line):
        return True
    raise GramgapError(
        f'{path}, line {plain.first_opening}: a field starts with a double quote ("), and nothing '
        "tells whether the quote is part of the text or wraps it. Save the table as CSV or JSON Lines."
    )


def _line_by_line(path: Path, reading: Reading, header_line: int, columns: int) -> _LineByLine:
    found = _LineByLine()
    for number, line in islice(enumerate(lines(path, reading), 1), header_line, None):
        row = line.removesuffix("\n").split("\t")
        if not fits(row, columns) and not is_blank(row, columns):
            return _LineByLine(fits=False)
        for field in (field for field in row if '"' in field):
            if field.startswith('"'):
                found.first_opening = found.first_opening or number
                found.has_doubled_quote |= '""' in field
            # The last line of a quoted text ends with a quote, and any other quotes in it are doubled.
            found.has_bare_quote |= '"' in field.strip('"').replace('""', "")
    return found


def _fits_quoted(path: Path, reading: Reading, header_line: int, columns: int) -> bool:
    rows = csv.reader(islice(lines(path, reading), header_line, None), delimiter="\t", strict=True)
    try:
        return all(fits(row, columns) or is_blank(row, columns) for row in rows)
    except csv.Error:
        return False


def _all_texts_are_quoted(path: Path, reading: Reading, header_line: int) -> bool:
    rows = (line.removesuffix("\n").split("\t") for line in islice(lines(path, reading), header_line, None))
    return all(
        any(len(field) > 1 and field[0] == field[-1] == '"' for field in row) for row in rows if any(row)
    )
