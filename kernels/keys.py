"""Collision-free keys: n tokens packed into 64-bit words that sort as the tokens do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .compiled import kernel
from .errors import GramgapError
from .limits import MAX_ORDER, MAX_VOCAB_SIZE


@dataclass(frozen=True)
class Packing:
    """Keys are uint64 [keys, words]. Every word but the first is full, so the first is the short one."""

    order: int
    vocab_size: int
    with_target: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise GramgapError(f"An order of {self.order} cannot be counted. Choose 1 to {MAX_ORDER}.")
        if not 1 <= self.vocab_size <= MAX_VOCAB_SIZE + 1:  # with a start token
            raise GramgapError(f"A vocabulary must hold 1 to 2^31 - 1 tokens, not {self.vocab_size:,}.")

    @property
    def length(self) -> int:
        return self.order + self.with_target

    @cached_property
    def bits(self) -> int:
        """Of one token."""
        return max(1, (int(self.vocab_size) - 1).bit_length())

    @cached_property
    def widths(self) -> np.ndarray:
        """How many tokens each word holds."""
        full = 64 // self.bits
        others, first = divmod(self.length - 1, full)
        return np.array([first + 1] + [full] * others)

    @property
    def words(self) -> int:
        return len(self.widths)

    def pack(self, tokens: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The key that ends just before each place, and whether it is made of the vocabulary's tokens."""
        keys, known = np.empty((len(places), self.words), np.uint64), np.empty(len(places), np.bool_)
        places = np.ascontiguousarray(places, np.int64)
        _pack(read_only(tokens), read_only(places), self.widths, self.bits, self.vocab_size, keys, known)
        return keys, known

    def rough_order(self, keys: np.ndarray) -> np.ndarray:
        """Indices that sort the keys by their leading bits. Sorting values is far faster than an argsort."""
        index_bits = len(keys).bit_length()
        ranked = keys[:, 0] << (64 - self.bits * int(self.widths[0]))
        ranked &= (1 << 64) - (1 << index_bits)
        ranked |= np.arange(len(keys), dtype=np.uint64)
        ranked.sort()
        ranked &= (1 << index_bits) - 1
        return ranked.view(np.int64)

    def to_columns(self, keys: np.ndarray) -> np.ndarray:
        """int32 [length, keys]: the keys' first tokens, then their second, and so on."""
        columns = np.empty((self.length, len(keys)), np.int32)
        for column, (word, shift) in zip(columns, self._positions, strict=True):
            np.right_shift(keys[:, word], shift, out=column, casting="unsafe")
        columns &= (1 << self.bits) - 1
        return columns

    def from_columns(self, columns: list[np.ndarray]) -> np.ndarray:
        keys = np.zeros((len(columns[0]), self.words), np.uint64)
        for column, (word, shift) in zip(columns, self._positions, strict=True):
            keys[:, word] |= np.left_shift(column, shift, dtype=np.uint64, casting="unsafe")
        return keys

    @cached_property
    def _positions(self) -> list[tuple[int, int]]:
        """The word and the shift of each token."""
        return [(w, self.bits * i) for w, width in enumerate(self.widths) for i in reversed(range(width))]


def read_only(array: np.ndarray) -> np.ndarray:
    """A memory map and an array of our own then share one compiled kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@kernel()
def _pack(
    tokens: np.ndarray,
    places: np.ndarray,
    widths: np.ndarray,
    bits: int,
    vocab_size: int,
    keys: np.ndarray,
    known: np.ndarray,
) -> None:
    length = 0
    for width in widths:
        length += width
    for i in range(len(places)):
        place = places[i] - length
        known[i] = inside = 0 <= place <= len(tokens) - length
        for word in range(len(widths)):
            value = np.uint64(0)
            for _ in range(widths[word] if inside else 0):
                token = np.uint64(np.int64(tokens[np.uint64(place)]))  # a negative id becomes a huge one
                if token >= np.uint64(vocab_size):
                    known[i] = False
                value = value << np.uint64(bits) | token
                place += 1
            keys[i, word] = value
