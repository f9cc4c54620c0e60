"""JSON Lines, or one JSON array: an object a document, with text, token ids or chat messages."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ...kernels.errors import GramgapError
from . import cells
from .columns import CHATS, Columns, Field
from .json_elements import elements
from .padded import unmasked
from .records import Reading, Record, Skipped, Text, Tokens
from .text import blocks, lines

BLANK_LINE = Skipped("blank lines")
ABSENT = object()


def read(path: Path, reading: Reading) -> Iterator[Record]:
    with closing(blocks(path, reading)) as text:
        spans_lines = next(text).lstrip().startswith(("[", "{\n"))
    keys, columns = None, Columns((), None, ())
    has_label = False
    for number, row in elements(path, reading) if spans_lines else _lines(path, reading):
        where = f"{path}, line {number}"
        try:
            if row is BLANK_LINE:
                yield row
                continue
            if not isinstance(row, dict):
                raise ValueError("it is no JSON object")
            if row.keys() != keys:
                keys = row.keys()
                columns = Columns.among(list(row), reading, where, sparse=True)
            has_label = has_label or _optional(row, columns.source, ABSENT) is not ABSENT
            yield from _row(row, columns, where)
        except (ValueError, OverflowError, RecursionError) as error:
            raise GramgapError(
                f'{where}: {error}. Write an object for each document, as in {{"text": "..."}} or '
                '{"input_ids": [5, 7]}, or name its field with --text-column, as in meta.body.'
            ) from error
    if reading.source_column and keys and not has_label:
        raise GramgapError(
            f"{path}: no row has a field {reading.source_column!r}. "
            "Name the one that holds the labels with --source-column."
        )


def _lines(path: Path, reading: Reading) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines(path, reading), 1):
        try:
            yield number, BLANK_LINE if line.isspace() or not line else json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
            )
            raise GramgapError(
                f"{path}, line {number}: {cause}. Write one object a line, or one array of objects."
            ) from error


def _row(row: dict[str, Any], columns: Columns, where: str) -> Iterator[Record]:
    value = _at(row, columns.document)
    source = cells.label(_optional(row, columns.source))
    is_empty_chat = value == [] and columns.document[-1].lower() in CHATS
    record = Text("", source) if is_empty_chat else cells.document(value, source)
    masks = (mask for field in columns.masks if (mask := _optional(row, field)) is not None)
    if isinstance(record, Tokens) and (value := next(masks, None)) is not None:
        mask = np.array(value).ravel()
        yield from unmasked(record, mask, np.array([len(mask)]), where)
    else:
        yield record


def _optional(row: Any, field: Field | None, absent: object = None) -> Any:
    if field is None:
        return absent
    for key in field:
        if not isinstance(row, dict) or key not in row:
            return absent
        row = row[key]
    return row


def _at(row: Any, field: Field) -> Any:
    for key in field:
        if row is None:
            return None
        if not isinstance(row, dict) or key not in row:
            raise ValueError(f"there is no field {'.'.join(field)!r}")
        row = row[key]
    return row
