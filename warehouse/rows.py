"""Write columns of arrays as one of the Parquet tables in `schemas`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .schemas import SCHEMAS, TRACE_STEPS_PER_NAT

Columns = Mapping[str, Any]  # arrays, masked where null; a scalar fills its column; a missing one is null

ROW_GROUP = 1 << 18
RISING = {"idx", "doc", "pos", "place", "visible", "sequence_pos"}
NOISY = {"loss", "rounded_loss", "target", "r", "r_target", "seen"}


def write_rows(path: Path, table: str, chunks: Iterable[Columns]) -> None:
    schema = pa.schema({name: _arrow_type(type) for name, type in SCHEMAS[table].items()})
    encodings = dict.fromkeys(RISING.intersection(schema.names), "DELTA_BINARY_PACKED")
    encodings |= dict.fromkeys(NOISY.intersection(schema.names), "BYTE_STREAM_SPLIT")
    with pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        column_encoding=encodings,
        use_dictionary=[name for name in schema.names if name not in encodings],  # type: ignore[arg-type]
        max_rows_per_page=ROW_GROUP,
    ) as writer:
        waiting: list[pa.RecordBatch] = []
        size = 0
        for columns in chunks:
            waiting.append(_record_batch(schema, columns))
            size += len(waiting[-1])
            if size >= ROW_GROUP:
                writer.write_table(pa.Table.from_batches(waiting, schema), row_group_size=2 * ROW_GROUP)
                waiting, size = [], 0
        if size:
            writer.write_table(pa.Table.from_batches(waiting, schema))


def round_for_trace(losses: np.ndarray) -> np.ndarray:
    return np.rint(losses * np.float32(TRACE_STEPS_PER_NAT)).astype(np.int32)


def _arrow_type(name: str) -> pa.DataType:
    return pa.list_(_arrow_type(name[:-2])) if name.endswith("[]") else pa.type_for_alias(name)


def _record_batch(schema: pa.Schema, columns: Columns) -> pa.RecordBatch:
    length = max((len(value) for value in columns.values() if not _is_scalar(value)), default=1)
    arrays = []
    for field in schema:
        value = columns.get(field.name)
        scalar = _is_scalar(value)
        arrays.append(
            pa.repeat(pa.scalar(value, field.type), length) if scalar else pa.array(value, field.type)
        )
    return pa.record_batch(arrays, schema=schema)


def _is_scalar(value: Any) -> bool:
    return value is None or np.isscalar(value)
