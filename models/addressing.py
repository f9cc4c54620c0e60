"""What decides which row of a table a context reads, in a form that is saved with the rows."""

import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.errors import require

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
        """One bit a cell, then a checksum's bits. Casts and averages keep a zero zero, and a one nonzero."""
        fields = np.array(self, "<i8").tobytes()
        bits = np.unpackbits(np.frombuffer(fields + _seal(fields), np.uint8))
        return torch.from_numpy(bits.astype(np.float32))

    def to_buffer(self) -> Tensor:
        if torch.get_default_device().type == "meta":
            return self.to_tensor().as_subclass(AwaitingCheckpoint)
        return self.to_tensor()

    @classmethod
    def from_tensor(cls, tensor: Tensor) -> "Addressing":
        # Any share of another seed's bits, however small, sets a cell and so breaks the checksum.
        packed = np.packbits(tensor.detach().cpu().ne(0).numpy()).tobytes()
        size = 8 * len(cls._fields)
        fields, seal = packed[:size], packed[size:]
        require(
            seal == _seal(fields),
            "This memory's saved_addressing is damaged, or is an average over memories with different seeds "
            "or settings, whose rows stand for different n-grams. Average only memories that were made "
            "alike, with one seed, or load an undamaged checkpoint.",
        )
        return cls(*np.frombuffer(fields, "<i8").tolist())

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


class AwaitingCheckpoint(Tensor):
    """The buffer of a table made on `meta`, as `from_pretrained` makes it.

    Where a checkpoint lacks the buffer, transformers puts `empty_like` of it in its place. Uninitialised
    memory may hold another table's addressing, checksum and all, so here `empty_like` keeps the values.
    """

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func is Tensor.__deepcopy__:
                return args[0].clone().as_subclass(cls)
            result = func(*args, **(kwargs or {}))
            return result.copy_(args[0]) if func is torch.empty_like else result


def _seal(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")


def checksum(counts: "Counts") -> int:
    of_keys = zlib.crc32(np.ascontiguousarray(counts.keys).data, counts.packing.bits)
    return zlib.crc32(np.ascontiguousarray(counts.r).data, of_keys)
