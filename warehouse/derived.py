"""Corpora made from another, so that counts never include text that training left out."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.errors import GramgapError
from .corpus import SPLITS, Corpus, documents_file, tokens_file, write_documents
from .files import digest, fingerprint, link_or_copy
from .layout import TOKENIZER
from .store import Artefact, Warehouse

BLOCKS_AT_ONCE = 1 << 20


def within_budget(warehouse: Warehouse, corpus: Corpus, tokens: int) -> Corpus:
    """The corpus with exactly `tokens` train tokens and the same val; itself if it has no more than that.

    Documents are taken in one fixed shuffled order, so a smaller budget is part of every larger one.
    """
    if tokens < 1:
        raise GramgapError(f"A token budget must be at least 1, not {tokens}.")
    if corpus.artefact["tokens"]["train"] <= tokens:
        return corpus
    name = f"{corpus.name}@{tokens}"
    id = fingerprint("budget", corpus.id, tokens)
    warehouse.check_free("corpora", name, id)
    artefact = warehouse.build(
        "corpora", id, lambda folder: _write(folder, corpus, tokens), [corpus.artefact]
    )
    warehouse.give_name("corpora", name, id)
    return Corpus(name, artefact)


def of_blocks(warehouse: Warehouse, corpus: Corpus, places: np.ndarray, order: int) -> Corpus:
    """Each train target at `places` with its context, as a document. It has no val and no name."""

    def write(folder: Path) -> dict[str, Any]:
        for split, targets in zip(SPLITS, (places, places[:0]), strict=True):
            with (folder / tokens_file(split)).open("wb") as file:
                for some in np.array_split(targets, 1 + len(targets) // BLOCKS_AT_ONCE):
                    file.write(corpus.train.tokens[some[:, None] + np.arange(-order, 1)].tobytes())
            same = {"length": order + 1, "source": None, "continues": False}
            columns = {name: pa.repeat(value, len(targets)) for name, value in same.items()}
            write_documents(folder, split, pa.table({"doc": np.arange(len(targets)), **columns}))
        return {
            "vocab_size": corpus.vocab_size,
            "documents": {"train": len(places), "val": 0},
            "tokens": {"train": len(places) * (order + 1), "val": 0},
        }

    id = fingerprint("blocks", corpus.id, order, digest(places))
    return Corpus(corpus.name, warehouse.build("corpora", id, write, [corpus.artefact]))


def budget_notice(warehouse: Warehouse, corpus: Artefact) -> str | None:
    """How much of the ingested text a budget left out, if it did."""
    for kind, id in corpus.needs:
        if corpus.id == fingerprint("budget", id, kept := corpus["tokens"]["train"]):
            whole = warehouse.get(kind, id)["tokens"]["train"]
            return (
                f"Training takes {kept:,} of the corpus's {whole:,} train tokens; "
                "--set data.tokens=none takes them all."
            )
    return None


def _write(folder: Path, parent: Corpus, budget: int) -> dict[str, Any]:
    train, facts = parent.train, parent.artefact.manifest
    whole = np.diff(train.starts)
    order = np.random.RandomState(0).permutation(len(whole))  # the legacy generator never changes
    totals = np.cumsum(whole[order])
    last = int(np.searchsorted(totals, budget))
    lengths = np.full_like(whole, -1)
    lengths[order[: last + 1]] = whole[order[: last + 1]]
    lengths[order[last]] -= totals[last] - budget
    kept = np.flatnonzero(lengths >= 0)

    with (folder / tokens_file("train")).open("wb") as file:
        for start, length in zip(train.starts[kept].tolist(), lengths[kept].tolist(), strict=True):
            file.write(train.tokens[start : start + length].data)
    continues = train.documents["continues"].to_numpy() & np.roll(lengths == whole, 1)
    documents = {
        "doc": np.arange(len(kept)),
        "length": lengths[kept],
        "source": train.documents["source"].take(kept),
        "continues": continues[kept],
    }
    write_documents(folder, "train", pa.table(documents))
    for name in {tokens_file("val"), documents_file("val"), TOKENIZER} & facts["files"].keys():
        link_or_copy(parent.artefact.path(name), folder / name)
    note = f"Train is a seeded sample of {budget:,} of {len(train.tokens):,} tokens; r counts those alone."
    return {
        **facts,
        "pieces": parent.in_pieces,
        "documents": {**facts["documents"], "train": len(kept)},
        "tokens": {**facts["tokens"], "train": budget},
        "notes": [*facts["notes"], note],
    }
