"""The seeded split, and the borders that we make where the input has none."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..readers.records import Text
from .spool import Spool
from .tokenising import WORD_END

FEW_DOCUMENTS = 20  # below this many, the bootstrap gives no interval
LONG_DOCUMENT = 1 << 16
CHARACTERS_A_TOKEN = 4  # for sizing pieces before there is a tokenizer


@dataclass(frozen=True)
class SeededSplit:
    """A document's side depends on its content alone, so duplicates stay together."""

    val_fraction: float = 0.1
    seed: int = 0

    def in_val(self, hashes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        salt = hashlib.sha256(str(self.seed).encode()).digest()
        mixed = hashes ^ np.frombuffer(salt, "<u8")[0]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # splitmix64
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
        chosen = mixed < np.uint64(self.val_fraction * 2.0**64)
        return chosen if lengths[~chosen].any() else np.zeros_like(chosen)


def piece_sizes(lengths: np.ndarray) -> np.ndarray | None:
    """Tokens in a piece of each borderless document, or None if the documents serve as they are."""
    if len(lengths) == 1 or (len(lengths) < FEW_DOCUMENTS and np.any(lengths > LONG_DOCUMENT)):
        return (lengths // 1000).clip(256, 4096)
    return None


def with_made_borders(spool: Spool) -> Spool:
    if (sizes := piece_sizes(spool.lengths)) is None:
        return spool
    spans = zip(spool.starts[:-1], spool.starts[1:], sizes, strict=True)
    places = np.concatenate([np.arange(start + size, end, size) for start, end, size in spans])
    return spool.cut_at(places, continues=True)


class TextSplit:
    """The split of text that has no tokenizer yet. Iterating yields its documents or pieces."""

    def __init__(self, texts: Iterable[Text], borderless: bool, split: SeededSplit) -> None:
        self._texts, self._sizes = texts, None
        hashes, lengths = _measure(texts)
        self.continues = np.zeros(len(lengths), bool)
        if borderless and (sizes := piece_sizes(lengths // CHARACTERS_A_TOKEN)) is not None:
            self._sizes = sizes * CHARACTERS_A_TOKEN
            hashes, lengths = _measure(self)
            self.continues = np.array([continues for _, continues in self._pieces(self._sizes)])
        self.in_val = split.in_val(hashes, lengths)

    def __iter__(self) -> Iterator[Text]:
        if self._sizes is None:
            return iter(self._texts)
        return (Text(text) for text, _ in self._pieces(self._sizes))

    def train_texts(self) -> Iterator[str]:
        doc = 0
        for text, _, ends in self:
            if not self.in_val[doc]:
                yield text
            doc += ends

    def _pieces(self, sizes: np.ndarray) -> Iterator[tuple[str, bool]]:
        doc, held, continues = 0, "", False
        for text, _, ends in self._texts:
            held, start, size = held + text, 0, int(sizes[doc])
            while len(held) - start > 2 * size:
                word_end = WORD_END.search(held, start + size, start + 2 * size)
                cut = word_end.start() if word_end else start + size
                yield held[start:cut], continues
                start, continues = cut, True
            held = held[start:]
            if ends:
                yield held, continues
                doc, held, continues = doc + 1, "", False


def _measure(texts: Iterable[Text]) -> tuple[np.ndarray, np.ndarray]:
    """Each document's hash and length."""
    rows, digest, length = bytearray(), hashlib.sha256(), 0
    for text, _, ends in texts:
        digest.update(text.encode())
        length += len(text)
        if ends:
            rows += digest.digest()[:8] + length.to_bytes(8, "little")
            digest, length = hashlib.sha256(), 0
    return np.frombuffer(rows, "<u8")[0::2], np.frombuffer(rows, "<i8")[1::2]
