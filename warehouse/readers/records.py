"""What every reader is told, and what it yields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NO_ENDS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Reading:
    """What the user said about the files. None means that nothing was said."""

    dtype: str | None = None
    separator: int | None = None
    vocab_size: int | None = None
    encoding: str | None = None
    text_column: str | None = None
    source_column: str | None = None
    padding: int | None = None
    split_on: str | None = None


class Text(NamedTuple):
    """A document, or a part of one that goes on in the next record."""

    text: str
    source: str | None = None
    ends: bool = True


class Tokens(NamedTuple):
    """A stretch of documents. Ids after the last end belong to one that goes on in the next record."""

    ids: np.ndarray
    ends: np.ndarray = NO_ENDS  # the offset in `ids` at which each document ends
    sources: Sequence[str | None] | None = None  # one for each end

    @classmethod
    def of(cls, documents: Sequence[np.ndarray], sources: Sequence[str | None]) -> "Tokens":
        return cls(np.concatenate(documents), np.cumsum([len(ids) for ids in documents]), sources)


class Masked(Tokens):
    """Whole rows whose padding a mask has marked, so that what is left of them is text."""


class Skipped(NamedTuple):
    what: str  # a plural, such as "blank lines"
    n: int = 1


Record = Text | Tokens | Skipped
