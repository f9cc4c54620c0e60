"""One key range of counts as a sorted Parquet file: a column for each token of the key, and r."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..kernels.keys import Packing
from ..kernels.lookup import Counts
from .arrays import as_arrow, as_numpy
from .files import replacing

ROW_GROUP = 1 << 17  # the least that a lookup reads


class Partition(NamedTuple):
    name: str
    contexts: int
    instances: int
    firsts: Counts  # the first row of each row group


def key_columns(packing: Packing) -> list[str]:
    of_context = [f"c{i}" for i in range(packing.order)]
    return [*of_context, "target"] if packing.with_target else of_context


def write_partition(path: Path, counts: Counts) -> Partition:
    fields = [*((name, pa.int32()) for name in key_columns(counts.packing)), ("r", pa.int64())]
    schema = pa.schema([pa.field(*field, nullable=False) for field in fields])
    options = {"compression": "zstd", "use_dictionary": False, "use_byte_stream_split": True}
    with replacing(path, durable=False) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        for start in range(0, len(counts), ROW_GROUP):
            rows = counts[start : start + ROW_GROUP]
            columns = [*counts.packing.to_columns(rows.keys), rows.r]
            writer.write_table(pa.Table.from_arrays(list(map(as_arrow, columns)), schema=schema))
    firsts = Counts.joined(counts.packing, [counts[::ROW_GROUP]])  # a copy, which keeps no partition alive
    return Partition(path.name, len(counts), int(counts.r.sum()), firsts)


def read_partition(path: Path, packing: Packing, row_group: int | None = None) -> Counts:
    with pq.ParquetFile(path) as file:
        groups = range(file.num_row_groups) if row_group is None else [row_group]
        table = file.read_row_groups(groups, use_threads=False)
    *columns, r = map(as_numpy, table.columns)
    return Counts(packing, packing.from_columns(columns), r)
