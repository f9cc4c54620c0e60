"""Publish a corpus, and the one that a run has unless it names another."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...warehouse.corpus import Corpus
from ...warehouse.files import fingerprint
from ...warehouse.ingestion.stdlib import stdlib_documents
from ...warehouse.ingestion.writer import Writer
from ...warehouse.store import Warehouse, WarehouseLike
from ...warehouse.vocabulary import store_vocabulary
from ..progress import bar

Write = Callable[[Path, Callable[[str], None]], dict[str, Any]]  # takes a folder, and reports progress


def builtin_corpus(
    vocab_size: int = 2048, documents: int | None = None, *, warehouse: WarehouseLike = None
) -> Corpus:
    """The running Python's standard library, or a seeded subset of at most so many `documents` of it."""
    train, val = stdlib_documents(documents)
    id = fingerprint("stdlib", train, val, vocab_size)

    def write(folder: Path, progress: Callable[[str], None]) -> dict[str, Any]:
        facts = Writer(train, val, vocab_size=vocab_size, progress=progress).write(folder)
        return facts | {"pieces": True}  # a module is cut into many documents

    return publish_corpus(Warehouse(warehouse), f"stdlib-{id[:6]}", id, write)


def with_progress(name: str, write: Write) -> Callable[[Path], dict[str, Any]]:
    def shown(folder: Path) -> dict[str, Any]:
        with bar(f"ingest {name}") as update:
            return write(folder, lambda status: update(0, status))

    return shown


def publish_corpus(warehouse: Warehouse, name: str, id: str, write: Write) -> Corpus:
    warehouse.check_free("corpora", name, id)
    corpus = Corpus(name, warehouse.build("corpora", id, with_progress(name, write)))
    store_vocabulary(warehouse, corpus)
    warehouse.give_name("corpora", name, id)
    return corpus
