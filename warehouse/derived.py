"""A corpus cut down to a token budget, so that r never includes text left out of training."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.errors import GramgapError
from .corpus import TOKENIZER, Corpus, documents_file, tokens_file, write_documents
from .files import fingerprint, link_or_copy
from .store import Artefact, Warehouse


def within_budget(warehouse: Warehouse, corpus: Corpus, tokens: int) -> Corpus:
    """The corpus with exactly `tokens` train tokens and the same val; itself if it has no more than that.

    Documents are taken in one fixed shuffled order, so a smaller budget is part of every larger one.
    """
    if tokens < 1:
        raise GramgapError(f"A token budget must be at least 1, not {tokens}.")
    if corpus.artefact["tokens"]["train"] <= tokens:
        return corpus
    name, id = f"{corpus.name}@{tokens}", fingerprint("budget", corpus.id, tokens)
    warehouse.check_free("corpora", name, id)
    artefact = warehouse.build(
        "corpora", id, lambda folder: _write(folder, corpus, tokens), [corpus.artefact]
    )
    warehouse.give_name("corpora", name, id)
    return Corpus(name, artefact)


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
