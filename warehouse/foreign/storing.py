"""Scored rows as a sample, in which a target is known by its sequence's tokens and its place among them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...kernels.documents import hash_spans
from ...kernels.errors import GramgapError
from ..corpus import Corpus, SplitName
from ..layout import TARGETS
from ..runs import RunWriter
from ..samples import store_sample
from ..store import Artefact, Warehouse
from ..units import as_piece
from .rows import ScoredRows


def store_rows(
    warehouse: Warehouse, corpus: Corpus, split: SplitName, batches: Sequence[ScoredRows]
) -> Artefact:
    """Without document numbers, the sequence is the unit."""
    if len({rows.docs is None for rows in batches}) > 1:
        raise GramgapError("Give document numbers with every batch, or with none.")
    tokens = np.concatenate([rows.tokens.ravel() for rows in batches])
    firsts = np.cumsum([0, *(rows.tokens.size for rows in batches)])
    digest = hashlib.sha256(tokens.data)
    for rows in batches:
        digest.update(repr((rows.inputs.shape, rows.separator, rows.starts is None)).encode())
        for array in rows.scored, rows.depth, rows.targets[rows.scored].astype(np.int32), rows.docs:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    unit = "sequence" if batches[0].docs is None else "document"
    chunks = map(partial(_targets, corpus), batches, firsts)
    return store_sample(warehouse, corpus, split, digest.hexdigest(), chunks, origin=tokens, unit=unit)


def _targets(corpus: Corpus, rows: ScoredRows, first_place: int) -> dict[str, Any]:
    count, length = rows.inputs.shape
    row_starts = np.arange(count) * (length + 1)
    begins, ends = rows.begins, length + 1 - rows.scored[:, ::-1].argmax(axis=1)  # less its padding
    hashes = hash_spans(rows.tokens.ravel(), row_starts + begins, row_starts + ends)

    row, column = np.nonzero(rows.scored)
    visible, target = rows.depth[rows.scored], rows.targets[rows.scored]
    doc = None if rows.docs is None else rows.docs[rows.scored]
    return {
        "place": first_place + row_starts[row] + column + 1,
        "visible": visible,
        "depth": np.where(rows.is_separator(target), -1, visible),
        "target": target,
        "doc": doc,
        "unit": _sequence_units(rows, hashes)[row]
        if doc is None
        else as_piece(doc)
        if corpus.in_pieces
        else doc,
        "sequence_hash": hashes[row],
        "sequence_pos": column + 1 - begins[row],
    }


def _sequence_units(rows: ScoredRows, hashes: np.ndarray) -> np.ndarray:
    """A row that was found in its split is a piece of it. So rows that overlap are resampled together."""
    return hashes if rows.starts is None else np.where(rows.starts < 0, hashes, as_piece(rows.starts))


def first_copies(samples: Sequence[Artefact]) -> list[np.ndarray]:
    """For each sample, by idx: whether a target has not come before, in it or in an earlier one."""
    columns = ["sequence_hash", "sequence_pos"]
    tables = [pq.ParquetFile(sample.path(TARGETS)).read(columns) for sample in samples]
    sequence, pos = (column.to_numpy() for column in pa.concat_tables(tables).columns)
    first = np.zeros(len(pos), bool)
    first[np.unique(sequence + pos, return_index=True)[1]] = True  # hashes are too far apart to meet
    return np.split(first, np.cumsum([len(table) for table in tables])[:-1])


def finish_without_repeats(writer: RunWriter) -> None:
    """Mark a recorded run finished, with each target once in a probe, however many ranks scored it."""
    run, warehouse = writer.run, writer.warehouse
    probes: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    for name, file in sorted(run["files"].items()):
        if file["table"] == "scores" and (sample := warehouse.get("samples", file["sample"])).format > 1:
            for step in pq.ParquetFile(run.path(name)).read(["step"])["step"].unique().to_pylist():
                probes[step, sample["split"]].append((sample.id, name))

    @lru_cache(maxsize=4)  # most loops probe the same batches at every step
    def firsts_of(ids: tuple[str, ...]) -> list[np.ndarray]:
        return first_copies([warehouse.get("samples", id) for id in ids])

    kept: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for (step, _), parts in sorted(probes.items()):
        ids, names = zip(*sorted(parts), strict=True)
        for name, first in zip(names, firsts_of(ids), strict=True):
            if not first.all():
                kept[name][step] = first
    writer.thin({name: partial(_is_kept, by_step) for name, by_step in kept.items()}, state="finished")


def _is_kept(by_step: dict[int, np.ndarray], rows: pa.Table) -> np.ndarray:
    steps, idx, kept = rows["step"].to_numpy(), rows["idx"].to_numpy(), np.ones(len(rows), bool)
    for step, first in by_step.items():
        kept[steps == step] = first[idx[steps == step]]
    return kept
