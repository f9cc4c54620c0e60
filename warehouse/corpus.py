"""An ingested corpus: the tokens of each split in one flat file, and a Parquet row per document."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..kernels.arithmetic import since_border
from .layout import TOKENIZER
from .store import Artefact, Warehouse

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SplitName = Literal["train", "val"]
SPLITS: tuple[SplitName, ...] = ("train", "val")

DOCUMENTS = pa.schema(
    [
        ("doc", pa.int64()),
        ("length", pa.int64()),
        ("source", pa.string()),
        ("continues", pa.bool_()),  # the border before it is one that we made, so contexts cross it
    ]
)


def token_dtype(vocab_size: int) -> np.dtype:
    return np.dtype("<u2" if vocab_size <= 1 << 16 else "<u4")


def tokens_file(split: SplitName) -> str:
    return f"{split}.tokens"


def documents_file(split: SplitName) -> str:
    return f"{split}.parquet"


@dataclass(frozen=True)
class Split:
    """One side of a corpus. A token's index in `tokens` is its *place*."""

    tokens: np.ndarray  # memory-mapped, without separators
    documents: pa.Table

    @cached_property
    def starts(self) -> np.ndarray:
        """[documents + 1]: the place at which each document starts, then the total."""
        return np.concatenate([[0], np.cumsum(self.documents["length"].to_numpy())]).astype(np.int64)

    @cached_property
    def borders(self) -> np.ndarray:
        """The starts that no context crosses, from 0 to the total. Empty documents repeat a value."""
        return self.starts[np.append(~self.documents["continues"].to_numpy(), True)]

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `doc` and `pos` of each place."""
        doc = np.searchsorted(self.starts, places, side="right") - 1
        return doc, places - self.starts[doc]

    def depth(self, places: np.ndarray) -> np.ndarray:
        """How many tokens before each place may be its context."""
        return since_border(self.borders, places)


@dataclass(frozen=True)
class Corpus:
    """The manifest states `vocab_size`, and `documents` and `tokens` as {split: how many}."""

    name: str
    artefact: Artefact

    @classmethod
    def open(cls, warehouse: Warehouse, corpus: "Corpus | str") -> "Corpus":
        """By its name, unless it is open already."""
        return cls(corpus, warehouse.named("corpora", corpus)) if isinstance(corpus, str) else corpus

    @classmethod
    def of_run(cls, warehouse: Warehouse, run: str) -> "Corpus":
        name = warehouse.record("runs", run)["corpus"]
        return cls(name, warehouse.get("corpora", warehouse.named("runs", run)["corpus_id"]))

    @property
    def id(self) -> str:
        return self.artefact.id

    @property
    def vocab_size(self) -> int:
        return self.artefact["vocab_size"]

    @cached_property
    def train(self) -> Split:
        return self._read("train")

    @cached_property
    def val(self) -> Split:
        return self._read("val")

    def split(self, name: SplitName) -> Split:
        return self.train if name == "train" else self.val

    def _read(self, split: SplitName) -> Split:
        path = self.artefact.path(tokens_file(split))
        dtype = token_dtype(self.vocab_size)
        tokens = np.memmap(path, dtype, mode="r") if path.stat().st_size else np.empty(0, dtype)
        return Split(np.asarray(tokens), pq.ParquetFile(self.artefact.path(documents_file(split))).read())

    @cached_property
    def in_pieces(self) -> bool:
        """Whether gramgap cut its documents from longer texts. Format 1 shows it only in their borders."""
        continued = (self.split(split).documents["continues"].to_numpy().any() for split in SPLITS)
        return self.artefact.manifest.get("pieces", False) or any(continued)

    @property
    def tokenizer_fingerprint(self) -> str | None:
        return self.artefact["files"].get(TOKENIZER, {}).get("sha256")

    @cached_property
    def tokenizer(self) -> "Tokenizer | None":
        """None for a corpus that came as token ids alone."""
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self.artefact.path(TOKENIZER))) if self.tokenizer_fingerprint else None

    def decode(self, ids: Sequence[int]) -> str:
        if self.tokenizer is None:
            return " ".join(map(str, ids))
        return self.tokenizer.decode(list(ids), skip_special_tokens=False)


def write_documents(folder: Path, split: SplitName, documents: pa.Table) -> None:
    pq.write_table(documents.cast(DOCUMENTS), folder / documents_file(split), compression="zstd")
