"""What decides which row of a table a context reads, in a form that is saved with the rows."""

import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .settings import require

if TYPE_CHECKING:
    from ..kernels.lookup import Counts

NO_SEPARATOR = -1


class Addressing(NamedTuple):
    hash_seed: int
    order: int
    separator: int
    exact: int
    hashes: int
    rows: int
    min_r: int
    counts: int  # their checksum, or 0 where they choose no row

    def to_tensor(self) -> Tensor:
        """As bytes, which stay exact even in a checkpoint whose every tensor is cast to bfloat16."""
        return torch.from_numpy(np.array(self, "<i8").view(np.uint8))

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "Addressing":
        return cls(*np.array(tensor.tolist(), np.uint8).view("<i8").tolist())

    def require_same_but_for_seed(self, saved: "Addressing") -> None:
        """The rest was asked for when the memory was made, so a checkpoint must not overrule it."""
        for name, theirs in saved._settings().items():
            ours = self._settings()[name]
            require(
                ours == theirs,
                f"These rows were trained with {name}={theirs!r}, and this memory has {name}={ours!r}, "
                "so it would read other rows. Make it as the saved one was made.",
            )
        require(
            self.counts == saved.counts,
            "These rows were trained with other counts than this memory has, so it would read other rows. "
            "Give it the counts of the corpus that the saved one had.",
        )

    def _settings(self) -> dict[str, int | str | None]:
        return {
            "order": self.order,
            "separator": None if self.separator == NO_SEPARATOR else self.separator,
            "addressing": "exact" if self.exact else "hashed",
            "hashes": self.hashes,
            "rows": self.rows,
            "min_r": self.min_r,
        }


def checksum(counts: "Counts") -> int:
    of_keys = zlib.crc32(np.ascontiguousarray(counts.keys).data, counts.packing.bits)
    return zlib.crc32(np.ascontiguousarray(counts.r).data, of_keys)
