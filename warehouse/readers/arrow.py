"""Parquet and Arrow IPC: a row a document, with text, token ids or chat messages."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...kernels.errors import GramgapError
from . import cells
from .columns import NULL_ROW, Columns, Field
from .padded import NO_MASK, unmasked
from .records import Reading, Record, Text, Tokens

ROWS = 2048
Lists = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray


def read_parquet(path: Path, reading: Reading) -> Iterator[Record]:
    with pq.ParquetFile(pa.OSFile(str(path)), buffer_size=1 << 20, pre_buffer=False) as file:
        columns = Columns.among(file.schema_arrow.names, reading, str(path))
        names = list({field[0] for field in (columns.document, columns.source, *columns.masks) if field})
        for batch in file.iter_batches(ROWS, columns=names, use_threads=False):
            yield from _rows(batch, path, columns)


def read_ipc(path: Path, reading: Reading) -> Iterator[Record]:
    with pa.OSFile(str(path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(str(path))
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            file.seek(0)
            batches = reader = pa.ipc.open_stream(file)
        columns = Columns.among(reader.schema.names, reading, str(path))
        for batch in batches:
            batch.validate(full=True)  # IPC buffers are used as they lie, so damage would be read past
            yield from _rows(batch, path, columns)


def _rows(batch: pa.RecordBatch, path: Path, columns: Columns) -> Iterator[Record]:
    documents = _at(batch, columns.document, path)
    name = ".".join(columns.document)
    if documents.null_count:
        yield NULL_ROW._replace(n=documents.null_count)
        batch = batch.filter(documents.is_valid())
        documents = _at(batch, columns.document, path)
    sources = _labels(_at(batch, columns.source, path)) if columns.source else [None] * len(batch)
    if isinstance(documents, Lists) and pa.types.is_struct(documents.type.value_type):
        try:
            yield from map(cells.conversation, documents.to_pylist(), sources)
        except ValueError as error:
            raise GramgapError(f"{path}: {error}. Name another column with --text-column.") from error
    elif isinstance(documents, Lists):
        ids, lengths = _flat(documents)
        if ids.dtype.kind not in "iu":
            raise GramgapError(f"{path}: the lists in {name!r} must hold whole numbers and no nulls.")
        rows = Tokens(ids, np.cumsum(lengths), sources)
        masks = next((_at(batch, mask, path) for mask in columns.masks if _has(batch, mask)), pa.nulls(0))
        if masks.null_count == len(masks):
            yield rows
        elif isinstance(masks, Lists):
            yield from unmasked(rows, *_flat(masks), str(path))
        else:
            raise GramgapError(f"{path}: attention_mask holds {masks.type}, not lists. Mend or drop it.")
    elif pa.types.is_primitive(documents.type) or (
        pa.types.is_nested(documents.type) and not pa.types.is_dictionary(documents.type)
    ):
        raise GramgapError(
            f"{path}: the column {name!r} holds {documents.type}. Name one that holds text, lists of token "
            "ids or chat messages with --text-column, or a field of one, as in meta.body."
        )
    else:
        yield from map(Text, documents.cast(pa.large_string()).to_pylist(), sources)


def _at(batch: pa.RecordBatch, field: Field, path: Path) -> pa.Array:
    array = batch[field[0]]
    for key in field[1:]:
        if not pa.types.is_struct(array.type) or (index := array.type.get_field_index(key)) < 0:
            raise GramgapError(f"{path}: there is no field {'.'.join(field)!r} in {array.type}.")
        array = array.flatten()[index]
    return array


def _has(batch: pa.RecordBatch, field: Field) -> bool:
    kind = batch.schema.field(field[0]).type
    for key in field[1:]:
        if not pa.types.is_struct(kind) or kind.get_field_index(key) < 0:
            return False
        kind = kind.field(key).type
    return True


def _labels(sources: pa.Array) -> list[str | None]:
    if pa.types.is_nested(sources.type) and not pa.types.is_dictionary(sources.type):
        return list(map(cells.label, sources.to_pylist()))
    return sources.cast(pa.string()).to_pylist()


def _flat(lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The cells, which are floats or objects if one is null, and the length of each list."""
    lists = lists.cast(pa.large_list(lists.type.value_type))
    values = lists.flatten()
    lengths = lists.value_lengths().fill_null(NO_MASK).to_numpy()
    return values.to_numpy(zero_copy_only=False) if len(values) else np.empty(0, np.int64), lengths
