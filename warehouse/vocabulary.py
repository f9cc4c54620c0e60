"""The bytes that each token of a corpus stands for."""

import codecs
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq

from .corpus import Corpus
from .layout import VOCABULARY, vocabulary_id
from .rows import write_rows
from .store import Artefact, Warehouse

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# A byte-level tokenizer spells a printable byte as itself, and the others as the characters from 256 up.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
UNSPELLED = {256 + at: byte for at, byte in enumerate(sorted({*range(256)} - {*PRINTABLE}))}


def store_vocabulary(warehouse: Warehouse, corpus: Corpus) -> Artefact | None:
    """None for a corpus that came as token ids alone."""

    def write(folder: Path) -> dict[str, Any]:
        assert corpus.tokenizer is not None
        added = corpus.tokenizer.get_added_tokens_decoder()
        raw = _spellings(corpus.tokenizer, corpus.vocab_size)
        special = {id for id, token in added.items() if token.special}
        columns = {
            "id": np.arange(len(raw), dtype=np.int32),
            "text": [each.decode(errors="replace") for each in raw],
            "raw": raw,
            "bytes": [0 if id in special else len(each) for id, each in enumerate(raw)],
        }
        write_rows(folder / VOCABULARY, "vocabulary", [columns])
        return {"corpus": corpus.id}

    if corpus.tokenizer_fingerprint is None:
        return None
    return warehouse.build("vocabularies", vocabulary_id(corpus.id), write, [corpus.artefact])


def token_sizes(warehouse: Warehouse, corpus: Corpus) -> np.ndarray | None:
    """In bytes, by id."""
    vocabulary = store_vocabulary(warehouse, corpus)
    return vocabulary and pq.ParquetFile(vocabulary.path(VOCABULARY)).read(["bytes"])["bytes"].to_numpy()


def token_spellings(warehouse: Warehouse, corpus: Corpus) -> list[bytes] | None:
    vocabulary = store_vocabulary(warehouse, corpus)
    return vocabulary and pq.ParquetFile(vocabulary.path(VOCABULARY)).read(["raw"])["raw"].to_pylist()


def spell(spellings: Sequence[bytes], ids: Iterable[int]) -> list[str]:
    """One text for each token, or else its id. A character that several spell goes to the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    return [
        decoder.decode(spellings[id] if 0 <= id < len(spellings) else b" %d" % id) for id in map(int, ids)
    ]


def _spellings(tokenizer: "Tokenizer", size: int) -> list[bytes]:
    decoder = str(json.loads(tokenizer.to_str())["decoder"])
    added = tokenizer.get_added_tokens_decoder()

    def spelled(id: int) -> bytes:
        token = tokenizer.id_to_token(id) or ""
        if id in added:
            return token.encode()
        if "ByteLevel" in decoder and max(unspelled := token.translate(UNSPELLED), default="") <= "\xff":
            return unspelled.encode("latin-1")
        if "ByteFallback" in decoder and (byte := re.fullmatch("<0x([0-9A-F]{2})>", token)):
            return bytes.fromhex(byte[1])
        # What it adds after another token, with the space that a decoder drops at a text's start.
        return tokenizer.decode([id, id]).removeprefix(tokenizer.decode([id])).encode()

    return [spelled(id) for id in range(size)]
