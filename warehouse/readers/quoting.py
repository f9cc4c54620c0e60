"""Whether a TSV's double quotes are markup, as pandas writes them, or text, as a plain join does."""

import csv
from dataclasses import dataclass, field
from itertools import islice, tee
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
    has_empty_quotes: bool = False  # a field of "" alone, which says nothing of the other quotes


@dataclass
class _Quoted:
    """What the file looks like if quotes wrap fields."""

    fits: bool = True
    merging: list[int] = field(default_factory=list)  # where a field starts that takes in lines like rows
    multiline: int = 0  # rows of several lines that do not look like rows


def is_quoted(path: Path, reading: Reading, header_line: int, columns: int) -> bool:
    """For a file whose header has no quotes. The whole file decides, since one program wrote it all."""
    plain = _line_by_line(path, reading, header_line, columns)
    if plain.fits and plain.has_bare_quote:
        return False
    if plain.first_opening is None:
        return plain.has_empty_quotes or not plain.fits
    quoted = _as_quoted(path, reading, header_line, columns)
    if not quoted.fits:
        return not plain.fits  # if neither reading fits, the quoted one names the row at fault
    # With one column every line looks like a row, so only a doubled quote can tell.
    if len(quoted.merging) > quoted.multiline and not (columns == 1 and plain.has_doubled_quote):
        raise _undecided(path, quoted.merging[0])
    if not plain.fits or plain.has_doubled_quote or _all_texts_are_quoted(path, reading, header_line):
        return True
    raise _undecided(path, plain.first_opening)


def _undecided(path: Path, line: int) -> GramgapError:
    return GramgapError(
        f'{path}, line {line}: a field starts with a double quote ("), and nothing tells whether the quote '
        "is part of the text or wraps it. If quotes wrap texts, as pandas writes them, put the names in the "
        "header in double quotes too. Or save the table with commas as a .csv, or as JSON Lines."
    )


def _line_by_line(path: Path, reading: Reading, header_line: int, columns: int) -> _LineByLine:
    found = _LineByLine()
    for number, line in islice(enumerate(lines(path, reading), 1), header_line, None):
        row = line.removesuffix("\n").split("\t")
        if not fits(row, columns) and not is_blank(row, columns):
            found.fits = False
        for cell in (cell for cell in row if '"' in cell):
            if cell == '""':
                found.has_empty_quotes = True
            elif cell.startswith('"'):
                found.first_opening = found.first_opening or number
                found.has_doubled_quote |= '""' in cell
            # The last line of a quoted text ends with a quote, and any other quotes in it are doubled.
            found.has_bare_quote |= '"' in cell.strip('"').replace('""', "")
    return found


def _as_quoted(path: Path, reading: Reading, header_line: int, columns: int) -> _Quoted:
    found = _Quoted()
    source, again = tee(islice(lines(path, reading), header_line, None))
    rows, done = csv.reader(source, delimiter="\t", strict=True), 0
    try:
        for row in rows:
            if not fits(row, columns) and not is_blank(row, columns):
                return _Quoted(fits=False)
            spanned = list(islice(again, rows.line_num - done))
            if len(spanned) > 1 and _look_like_rows(spanned, columns):
                found.merging.append(header_line + done + 1)
            elif len(spanned) > 1:
                found.multiline += 1
            done = rows.line_num
    except csv.Error:
        return _Quoted(fits=False)
    return found


def _look_like_rows(spanned: list[str], columns: int) -> bool:
    """Whether most have a row's fields. One stray tab or line break decides nothing, nor does an indent."""
    filled = [line for line in spanned if line.strip()]
    return 2 * sum(line.lstrip("\t").count("\t") + 1 >= columns for line in filled) > len(filled)


def _all_texts_are_quoted(path: Path, reading: Reading, header_line: int) -> bool:
    rows = (line.removesuffix("\n").split("\t") for line in islice(lines(path, reading), header_line, None))
    return all(any(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in row) for row in rows if any(row))
