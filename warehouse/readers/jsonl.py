"""JSON Lines: an object a document, with text or token ids."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...kernels.errors import GramgapError
from .columns import NULL_ROW, document_column, optional_column
from .records import Reading, Record, Skipped, Text, Tokens
from .text import lines


def read(path: Path, reading: Reading) -> Iterator[Record]:
    keys, column, source_column = None, "", None
    for number, line in enumerate(lines(path, reading), 1):
        if line.isspace() or not line:
            yield Skipped("blank lines")
            continue
        try:
            row = json.loads(line)
            if not isinstance(row, dict):
                raise ValueError("it is no JSON object")
            if row.keys() != keys:
                keys, where = row.keys(), f"{path}, line {number}"
                column = document_column(list(keys), reading, where)
                source_column = optional_column(list(keys), "source", where)
            source = row.get(source_column)
            yield _document(row[column], None if source is None else _whole(str(source)))
        except (ValueError, OverflowError, RecursionError) as error:
            cause = (
                f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
            )
            raise GramgapError(
                f'{path}, line {number}: {cause}. Write one object a line, as in {{"text": "..."}} '
                'or {"input_ids": [5, 7]}.'
            ) from error


def _document(value: Any, source: str | None) -> Record:
    if value is None:
        return NULL_ROW
    if isinstance(value, str):
        return Text(_whole(value), source)
    if isinstance(value, list) and set(map(type, value)) <= {int}:
        return Tokens(np.array(value, np.int64), np.array([len(value)]), [source])
    raise ValueError(f"{json.dumps(value)[:40]} is neither text nor a list of token ids")


def _whole(text: str) -> str:
    text.encode()  # JSON can spell half a surrogate pair, which is no character
    return text
