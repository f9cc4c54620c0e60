"""A corpus's own text, in its own split, under another tokenizer."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from ..kernels.errors import GramgapError
from .corpus import SPLITS, Corpus, SplitName, documents_file, write_documents
from .files import fingerprint
from .ingestion.writer import Writer
from .readers.records import Text
from .store import Warehouse


def under_tokenizer(warehouse: Warehouse, corpus: Corpus, tokenizer: Tokenizer) -> Corpus:
    """The corpus itself if its ids are already this tokenizer's, or if it has no text to say otherwise."""
    if corpus.tokenizer is None or corpus.tokenizer.get_vocab() == tokenizer.get_vocab():
        return corpus
    own = json.loads(corpus.tokenizer.to_str())
    if own["normalizer"] or (own["decoder"] or {}).get("type") != "ByteLevel":
        raise GramgapError(
            f"{corpus.name} has another tokenizer than the model, and one that cannot give its text back "
            "exactly. Ingest the text again with --tokenizer MODEL."
        )
    tokenizer.no_truncation()
    tokenizer.no_padding()
    id = fingerprint("retokenised", corpus.id, tokenizer.to_str())

    def write(folder: Path) -> dict[str, Any]:
        train, val = (list(_texts(corpus, split)) for split in SPLITS)
        facts = Writer(train, val, tokenizer).write(folder)
        for split in SPLITS:  # contexts still cross the borders that we made
            documents = pq.ParquetFile(folder / documents_file(split)).read().drop_columns("continues")
            write_documents(
                folder,
                split,
                documents.append_column("continues", corpus.split(split).documents["continues"]),
            )
        return facts | {
            "notes": [*facts["notes"], f"This is the text of {corpus.name} under the model's tokenizer."]
        }

    name = f"{corpus.name[:150]}@tokenizer-{id[:6]}"
    artefact = warehouse.build("corpora", id, write, [corpus.artefact])
    warehouse.give_name("corpora", name, id)
    return Corpus(name, artefact)


def _texts(corpus: Corpus, name: SplitName) -> Iterator[Text]:
    split = corpus.split(name)
    sources = split.documents["source"].to_pylist()
    for source, tokens in zip(sources, np.split(split.tokens, split.starts[1:-1]), strict=False):
        yield Text(corpus.decode(tokens.tolist()), source)
