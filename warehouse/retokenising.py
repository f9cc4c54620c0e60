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
from .ingestion.tokenising import encode
from .ingestion.writer import Writer
from .readers.records import Text
from .store import Warehouse

SAMPLE = 1 << 12  # tokens by which two tokenizers of one vocabulary are compared
CHUNK = 1 << 24


def under_tokenizer(warehouse: Warehouse, corpus: Corpus, tokenizer: Tokenizer | None) -> Corpus:
    """The corpus itself if its ids are already this tokenizer's, or if there is nothing to say otherwise."""
    if tokenizer is None or not _must_encode(corpus, tokenizer):
        return corpus
    id = _derived_id(warehouse, corpus, tokenizer)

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
        if "pieces" in corpus.artefact.manifest:
            facts["pieces"] = corpus.artefact["pieces"]
        return facts | {
            "notes": [*facts["notes"], f"This is the text of {corpus.name} under the model's tokenizer."]
        }

    name = f"{corpus.name[:150]}@tokenizer-{id[:6]}"
    artefact = warehouse.build("corpora", id, write, [corpus.artefact])
    warehouse.give_name("corpora", name, id)
    return Corpus(name, artefact)


def longest_text(corpus: Corpus, tokenizer: Tokenizer | None, most: int) -> list[int]:
    """At `most` so many first ids of the longest document, under the tokenizer. Nothing is stored."""
    split = max(map(corpus.split, SPLITS), key=lambda split: np.diff(split.borders).max(initial=0))
    longest = int(np.diff(split.borders).argmax())
    tokens = split.tokens[split.borders[longest] : split.borders[longest + 1]]
    if tokenizer is None or not _must_encode(corpus, tokenizer):
        return tokens[:most].tolist()
    text = Text(corpus.decode(tokens[: 16 * most].tolist()))  # the other's tokens may be far longer
    return np.concatenate([each.ids for each in encode([text], tokenizer)])[:most].tolist()


def _must_encode(corpus: Corpus, tokenizer: Tokenizer) -> bool:
    """Raises if it must be done and cannot be."""
    own = corpus.tokenizer
    if own is None:
        return False
    parts = json.loads(own.to_str())
    exact = not parts["normalizer"] and (parts["decoder"] or {}).get("type") == "ByteLevel"
    vocabulary, other = own.get_vocab(), tokenizer.get_vocab()
    if vocabulary == other:  # its merges, or its rule for words, may still differ
        text = corpus.decode(corpus.train.tokens[:SAMPLE].tolist()) if exact else ""
        ours, theirs = (each.encode(text, add_special_tokens=False).ids for each in (own, tokenizer))
        return ours != theirs
    if vocabulary.items() <= other.items() and own.get_vocab(False) == tokenizer.get_vocab(False):
        return exact and not _holds_special(corpus)  # it only adds tokens, so our ids will do
    if not exact:
        raise GramgapError(
            f"{corpus.name} has another tokenizer than the model, and one that cannot give its text back "
            "exactly. Ingest the text again with --tokenizer MODEL."
        )
    return True


def _derived_id(warehouse: Warehouse, corpus: Corpus, tokenizer: Tokenizer) -> str:
    """Version 0.1 confused special tokens with their text. Its corpora serve wherever they met none."""
    earlier = fingerprint("retokenised", corpus.id, tokenizer.to_str())
    if warehouse.has("corpora", earlier):
        stored = Corpus(corpus.name, warehouse.get("corpora", earlier))
        if not _holds_special(corpus) and not _holds_special(stored):
            return earlier
    return fingerprint(earlier, "special tokens are not text")


def _special_ids(corpus: Corpus) -> list[int]:
    """But for the unknown token, which does stand for text."""
    assert corpus.tokenizer is not None
    unknown = getattr(corpus.tokenizer.model, "unk_token", None)
    added = corpus.tokenizer.get_added_tokens_decoder()
    return [id for id, token in added.items() if token.special and token.content != unknown]


def _holds_special(corpus: Corpus) -> bool:
    special = _special_ids(corpus)
    return any(
        np.isin(tokens[first : first + CHUNK], special).any()
        for tokens in (corpus.train.tokens, corpus.val.tokens)
        for first in range(0, len(tokens), CHUNK)
    )


def _texts(corpus: Corpus, name: SplitName) -> Iterator[Text]:
    """Without the special tokens at either end of a document, which are the old tokenizer's."""
    split, special = corpus.split(name), _special_ids(corpus)
    sources = split.documents["source"].to_pylist()
    for source, tokens in zip(sources, np.split(split.tokens, split.starts[1:-1]), strict=False):
        text = np.flatnonzero(~np.isin(tokens, special))
        if len(inner := text[:-1][np.diff(text) > 1]):
            id = int(tokens[inner[0] + 1])
            raise GramgapError(
                f"{corpus.name} has the special token {corpus.decode([id])} inside a document, which the "
                f"model's tokenizer cannot express. Ingest it again with --separator {id}, or from its text."
            )
        yield Text(corpus.decode(tokens[text].tolist()), source)
