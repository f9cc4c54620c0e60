"""A Markov source with Zipf-distributed tokens and a known entropy, to check the floor against."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...kernels.errors import GramgapError
from ...kernels.rows import hash_rows
from ..corpus import SPLITS, token_dtype, tokens_file, write_documents

MENUS = 1 << 14  # the sets of continuations that contexts are hashed onto


@dataclass(frozen=True)
class MarkovSource:
    """Each context of `order` tokens has `continuations` equally likely next tokens, drawn by Zipf's law."""

    vocab_size: int = 256
    order: int = 3
    continuations: int = 4
    zipf: float = 1.0
    documents: int = 2000
    length: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        if not (
            1 <= self.continuations <= self.vocab_size <= 1 << 16
            and 1 <= self.order < self.length
            and self.documents >= 10
        ):
            raise GramgapError(
                "A Markov source needs continuations <= vocab_size <= 65,536, documents longer than "
                "the order, and 10 or more of them."
            )

    @property
    def entropy(self) -> float:
        return float(np.log(self.continuations))

    def generate(self) -> np.ndarray:
        """[documents, length]"""
        rng = np.random.default_rng(self.seed)
        chances = np.arange(1.0, self.vocab_size + 1) ** -self.zipf
        chances /= chances.sum()
        menus = np.array(
            [rng.choice(self.vocab_size, self.continuations, False, chances) for _ in range(MENUS)]
        )
        tokens = rng.choice(self.vocab_size, (self.documents, self.length), p=chances).astype(np.int32)
        for end in range(self.order, self.length):
            menu = hash_rows(tokens[:, end - self.order : end].copy(), self.order, 1, MENUS, self.seed)[:, 0]
            tokens[:, end] = menus[menu, rng.integers(self.continuations, size=self.documents)]
        return tokens

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the facts for the manifest."""
        sides = dict(zip(SPLITS, np.split(self.generate(), [self.documents * 9 // 10]), strict=True))
        for split, tokens in sides.items():
            tokens.astype(token_dtype(self.vocab_size)).tofile(folder / tokens_file(split))
            count = len(tokens)
            columns = {
                "doc": range(count),
                "length": [self.length] * count,
                "source": ["markov"] * count,
                "continues": [False] * count,
            }
            write_documents(folder, split, pa.table(columns))
        return {
            "vocab_size": self.vocab_size,
            "documents": {split: len(tokens) for split, tokens in sides.items()},
            "tokens": {split: tokens.size for split, tokens in sides.items()},
            "separator": None,
            "notes": [
                f"A synthetic source whose true entropy at order {self.order} is {self.entropy:.4f} nats."
            ],
        }
