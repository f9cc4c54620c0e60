"""Corpora in and out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...warehouse.corpus import Corpus
from ...warehouse.export import export
from ...warehouse.files import fingerprint
from ...warehouse.ingestion.request import Request
from ...warehouse.ingestion.rereading import standing_id
from ...warehouse.ingestion.synthetic import MarkovSource
from ...warehouse.readers.records import Reading
from ...warehouse.store import Warehouse, WarehouseLike, check_name
from ..studies.corpora import publish_corpus, with_progress

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def ingest(
    name: str,
    train: Paths,
    val: Paths | None = None,
    *,
    tokenizer: str | os.PathLike[str] | None = None,
    vocab_size: int | None = None,
    format: str | None = None,
    dtype: str | None = None,
    separator: int | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    source_column: str | None = None,
    padding: int | None = None,
    split_on: str | None = None,
    val_fraction: float | None = None,
    seed: int | None = None,
    warehouse: WarehouseLike = None,
) -> Corpus:
    """Read files, folders or globs into a corpus. The same bytes and options reuse the one made before.

    Text is encoded with `tokenizer`, or with a byte-level BPE of `vocab_size` (8,192) trained on the
    train side. Without `val`, a seeded `val_fraction` (0.1) of the documents is held out.
    `padding` is the id that fills out rows. A document starts at each match of the regex `split_on`.
    """
    check_name(name)
    reading = Reading(dtype, separator, vocab_size, encoding, text_column, source_column, padding, split_on)
    request = Request(_listed(train), _listed(val), format, reading, tokenizer, val_fraction, seed)
    warehouse = Warehouse(warehouse)
    id = standing_id(warehouse, name, request.fingerprint(), with_progress(name, request.write))
    return publish_corpus(warehouse, name, id, request.write)


def synthetic_corpus(name: str, source: MarkovSource, *, warehouse: WarehouseLike = None) -> Corpus:
    """Text whose true H(next | context) is `source.entropy`. A tenth of the documents are val."""

    def write(folder: Path, progress: Callable[[str], None]) -> dict[str, Any]:
        return source.write(folder)

    return publish_corpus(Warehouse(warehouse), name, fingerprint("markov", asdict(source)), write)


def export_corpus(
    corpus: Corpus | str,
    folder: str | os.PathLike[str],
    *,
    separator: int | None = None,
    raw: bool = False,
    warehouse: WarehouseLike = None,
) -> list[Path]:
    """Write token arrays, as .npy or as `raw` headerless .bin. A `separator` ends each document."""
    return export(Corpus.open(Warehouse(warehouse), corpus), Path(folder), separator, raw)


def _listed(paths: Paths | None) -> list[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
