"""Parquet and Arrow IPC: a row a document, with text or token ids."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...kernels.errors import GramgapError
from .columns import NULL_ROW, document_column, optional_column
from .records import Reading, Record, Skipped, Text, Tokens

ROWS = 2048


def read_parquet(path: Path, reading: Reading) -> Iterator[Record]:
    with pq.ParquetFile(pa.OSFile(str(path)), buffer_size=1 << 20, pre_buffer=False) as file:
        columns = _columns(file.schema_arrow, path, reading)
        for batch in file.iter_batches(ROWS, columns=[name for name in columns if name], use_threads=False):
            yield from _rows(batch, path, *columns)


def read_ipc(path: Path, reading: Reading) -> Iterator[Record]:
    with pa.OSFile(str(path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(str(path))
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            file.seek(0)
            batches = reader = pa.ipc.open_stream(file)
        columns = _columns(reader.schema, path, reading)
        for batch in batches:
            batch.validate(full=True)  # IPC buffers are used as they lie, so damage would be read past
            yield from _rows(batch, path, *columns)


def _columns(schema: pa.Schema, path: Path, reading: Reading) -> tuple[str, str | None, str | None]:
    column = document_column(schema.names, reading, str(path))
    source, mask = (optional_column(schema.names, name, str(path)) for name in ("source", "attention_mask"))
    return column, source, mask


def _rows(
    batch: pa.RecordBatch, path: Path, column: str, source: str | None, mask: str | None
) -> Iterator[Record]:
    if nulls := batch[column].null_count:
        yield NULL_ROW._replace(n=nulls)
        batch = batch.filter(batch[column].is_valid())
    documents = batch[column]
    sources = batch[source].cast(pa.string()).to_pylist() if source else [None] * len(batch)
    if isinstance(documents, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lists = documents.cast(pa.large_list(documents.type.value_type))
        ids, ends = lists.flatten(), np.cumsum(lists.value_lengths().to_numpy())
        if len(ids) and (not pa.types.is_integer(ids.type) or ids.null_count):
            raise GramgapError(f"{path}: the lists in {column!r} must hold whole numbers and no nulls.")
        ids = ids.to_numpy() if len(ids) else np.empty(0, np.int64)
        if mask:
            padding = np.flatnonzero(batch[mask].flatten().to_numpy(zero_copy_only=False) == 0)
            ids, ends = np.delete(ids, padding), ends - np.searchsorted(padding, ends)
            yield Skipped("padding tokens, where attention_mask is 0", len(padding))
        yield Tokens(ids, ends, sources)
    elif pa.types.is_primitive(documents.type) or (
        pa.types.is_nested(documents.type) and not pa.types.is_dictionary(documents.type)
    ):
        raise GramgapError(
            f"{path}: the column {column!r} holds {documents.type}. "
            "Name one that holds text or lists of token ids with --text-column."
        )
    else:
        yield from map(Text, documents.cast(pa.large_string()).to_pylist(), sources)
