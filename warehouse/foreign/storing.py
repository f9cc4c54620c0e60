"""Scored rows as a sample. A target is known by its sequence's tokens and its place among them.

In located rows it is known by its place in the corpus, and by its sequence only to runs that lack that.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...kernels.errors import GramgapError
from ..corpus import Corpus, SplitName
from ..layout import TARGETS
from ..runs import RunWriter
from ..samples import store_sample
from ..store import Artefact, Warehouse
from ..units import as_piece
from .rows import ScoredRows

RANKED_BY = "place", "visible", "sequence_hash", "sequence_pos"


def store_rows(
    warehouse: Warehouse, corpus: Corpus, split: SplitName, batches: Sequence[ScoredRows]
) -> Artefact:
    """Without document numbers, the sequence is the unit."""
    if batches[0].located:
        return _store_located(warehouse, corpus, split, batches)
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
    chunks = map(partial(_targets, corpus), batches, firsts.tolist())
    return store_sample(warehouse, corpus, split, digest.hexdigest(), chunks, origin=tokens, unit=unit)


def _store_located(
    warehouse: Warehouse, corpus: Corpus, split: SplitName, batches: Sequence[ScoredRows]
) -> Artefact:
    """The corpus supplies their contexts, documents and units, as it does for a trained run."""
    chunks = [_located_targets(rows) for rows in batches]
    digest = hashlib.sha256()
    for name in RANKED_BY:
        digest.update(np.concatenate([chunk[name] for chunk in chunks], dtype=np.int64).data)
    depth = corpus.split(split).depth
    chunks = ({**chunk, "depth": depth(chunk["place"])} for chunk in chunks)
    return store_sample(warehouse, corpus, split, digest.hexdigest(), chunks)


def _located_targets(rows: ScoredRows) -> dict[str, np.ndarray]:
    assert rows.located
    stored, places, visible = rows.located
    return {"place": places[stored], "visible": visible[stored], **_in_sequences(rows)}


def _in_sequences(rows: ScoredRows) -> dict[str, np.ndarray]:
    row, column = np.nonzero(rows.stored)
    return {
        "target": rows.targets[rows.stored],
        "sequence_hash": rows.hashes[row],
        "sequence_pos": column + 1 - rows.begins[row],
    }


def _targets(corpus: Corpus, rows: ScoredRows, first_place: int) -> dict[str, Any]:
    row, column = np.nonzero(rows.scored)
    visible, target = rows.depth[rows.scored], rows.targets[rows.scored]
    doc = None if rows.docs is None else rows.docs[rows.scored]
    return {
        "place": first_place + row * rows.tokens.shape[1] + column + 1,
        "visible": visible,
        "depth": np.where(rows.is_separator(target), -1, visible),
        "doc": doc,
        "unit": _sequence_units(rows)[row] if doc is None else as_piece(doc) if corpus.in_pieces else doc,
        **_in_sequences(rows),
    }


def _sequence_units(rows: ScoredRows) -> np.ndarray:
    """A row that was found in its split is a piece of it. So rows that overlap are resampled together."""
    hashes = rows.hashes
    return hashes if rows.starts is None else np.where(rows.starts < 0, hashes, as_piece(rows.starts))


def once_each(batches: Sequence[ScoredRows]) -> list[ScoredRows]:
    """A probe's located batches, with each place stored once. Other runs pair with a place's first copy."""
    cells = [_located_targets(rows) for rows in batches]
    best = _best_copies({name: np.concatenate([each[name] for each in cells]) for name in RANKED_BY})
    ends, thinned = np.cumsum([len(each["place"]) for each in cells]), []
    for rows, ours in zip(batches, np.split(best, ends[:-1]), strict=True):
        assert rows.located
        stored = rows.stored.copy()
        stored[rows.stored] = ours
        thinned.append(replace(rows, located=rows.located._replace(stored=stored)))
    return thinned


def _best_copies(targets: Mapping[str, np.ndarray]) -> np.ndarray:
    """Of each place, the one with the most context. Ties go by the sequence, and so by no rank or order."""
    place, visible, sequence, sequence_pos = (targets[name] for name in RANKED_BY)
    order = np.lexsort((sequence_pos, sequence, -visible, place))
    best = np.zeros(len(place), bool)
    best[order] = np.diff(place[order], prepend=-1) != 0
    return best


def first_copies(samples: Sequence[Artefact]) -> list[np.ndarray]:
    """For each sample, by idx: whether a target is the one that counts, of its copies in them all."""
    tables = [pq.ParquetFile(sample.path(TARGETS)).read(list(RANKED_BY)) for sample in samples]
    together = pa.concat_tables(tables)
    targets = {name: together[name].to_numpy() for name in RANKED_BY}
    if all(sample["origin"] != "own" for sample in samples):
        first = _best_copies(targets)
    else:
        first = np.zeros(len(together), bool)
        identity = targets["sequence_hash"] + targets["sequence_pos"]  # hashes are too far apart to meet
        first[np.unique(identity, return_index=True)[1]] = True
    return np.split(first, np.cumsum([len(table) for table in tables])[:-1])


def finish_without_repeats(writer: RunWriter) -> None:
    """Mark a recorded run finished, with each target once in a probe, however many ranks scored it."""
    run, warehouse = writer.run, writer.warehouse
    probes: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    for name, file in sorted(run.files_of("scores").items()):
        if (sample := warehouse.get("samples", file["sample"])).format > 1:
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
    steps = rows["step"].to_numpy()
    idx = rows["idx"].to_numpy()
    kept = np.ones(len(rows), bool)
    for step, first in by_step.items():
        kept[steps == step] = first[idx[steps == step]]
    return kept
