"""Documents whose ids already carry a tokenizer's special tokens are read as they stand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....kernels.errors import require
from ....models.sequences import SlidingRows
from ....warehouse.corpus import SPLITS, Corpus


def share_starting_with(corpus: Corpus, token: int | None) -> float:
    splits = map(corpus.split, SPLITS)
    return _share([split.tokens[np.unique(split.borders)[:-1]] for split in splits], token)


def share_ending_with(corpus: Corpus, token: int | None) -> float:
    splits = map(corpus.split, SPLITS)
    return _share([split.tokens[np.unique(split.borders)[1:] - 1] for split in splits], token)


def require_whole_prefix(corpus: Corpus, prefix: tuple[int, ...]) -> None:
    """A row has room for one start token, so a longer prefix must be in the documents already."""
    if len(prefix) < 2:
        return
    for split in map(corpus.split, SPLITS):
        borders = np.unique(split.borders)
        require(
            bool((np.diff(borders) >= len(prefix)).all())
            and all((split.tokens[borders[:-1] + i] == token).all() for i, token in enumerate(prefix)),
            f"The tokenizer puts {len(prefix)} tokens before a text, ids {list(prefix)}, and only one can be "
            f"put before the documents of {corpus.name}. Ingest the ids that this tokenizer gives, special "
            "tokens included, so that every document begins with them all.",
        )


def _share(tokens: list[np.ndarray], token: int | None) -> float:
    return 0.0 if token is None else float(np.mean(np.concatenate(tokens) == token))


@dataclass(frozen=True)
class PartlyStartedRows(SlidingRows):
    """The start token goes only before the documents that do not begin with it."""

    carried: int = 0  # that token; as a field, it is part of the sample's key

    @cached_property
    def _rows(self) -> np.ndarray:
        firsts = self.spans[:, 0]
        started = self.stream.tokens[firsts - self.stream.depth(firsts)] == self.carried
        as_they_stand = SlidingRows(self.stream, self.length, self.spans[started], has_start=False)
        others = SlidingRows(self.stream, self.length, self.spans[~started], has_start=True)
        return np.concatenate([as_they_stand._rows, others._rows])
