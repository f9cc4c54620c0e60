"""The seeded split, and the borders that we make where the input has none."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..readers.records import Text
from .pieces import Borders, Layout, effective_units, in_pieces, is_one_stream, with_enough_units
from .spool import Spool
from .tokenising import WORD_END

CHARACTERS_A_TOKEN = 4  # for sizing pieces before there is a tokenizer


@dataclass(frozen=True)
class SeededSplit:
    """A document's side depends on its content alone, so duplicates stay together."""

    val_fraction: float = 0.1
    seed: int = 0

    def in_val(self, hashes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        from ...kernels.rows import mix_high_bits

        salt = hashlib.sha256(str(self.seed).encode()).digest()
        mixed = mix_high_bits(hashes ^ np.frombuffer(salt, "<u8")[0])
        chosen = mixed < np.uint64(self.val_fraction * 2.0**64)
        return chosen if lengths[~chosen].any() else np.zeros_like(chosen)

    def deal[D](self, documents: D, hashes: np.ndarray, lengths: np.ndarray, scale: int = 1) -> Layout[D]:
        """A token has the length `scale`."""
        in_val = self.in_val(hashes, lengths)
        units = min(effective_units(lengths[in_val]), effective_units(lengths[~in_val]))
        return Layout(documents, lengths // scale, in_val, units if self.val_fraction else math.inf)


def lay_out_tokens(spool: Spool, borders: Borders, split: SeededSplit | None) -> Layout[Spool]:
    """Without a `split`, the documents are one side as the user gave it."""

    def laid_out(spool: Spool) -> Layout[Spool]:
        if split is not None:
            return split.deal(spool, spool.hashes(), spool.lengths)
        return Layout(
            spool, spool.lengths, np.zeros(len(spool.lengths), bool), effective_units(spool.lengths)
        )

    def cut(sizes: np.ndarray) -> Layout[Spool]:
        starts, long = spool.starts, spool.lengths > sizes
        spans = zip(starts[:-1][long], starts[1:][long], sizes[long], strict=True)
        places = [np.arange(start + size, end, size) for start, end, size in spans]
        return laid_out(spool.cut_at(np.concatenate([starts[:0], *places]), continues=True))

    if is_one_stream(spool.lengths, borders):
        return in_pieces(spool.lengths, cut)
    return with_enough_units(laid_out(spool), cut, borders)


def lay_out_text(
    texts: Iterable[Text], borders: Borders | None, split: SeededSplit
) -> Layout[Iterable[Text]]:
    """The split of text that has no tokenizer yet. With no `borders`, the documents are never cut."""

    def laid_out(texts: Iterable[Text]) -> Layout[Iterable[Text]]:
        return split.deal(texts, *_measure(texts), scale=CHARACTERS_A_TOKEN)

    def cut(sizes: np.ndarray) -> Layout[Iterable[Text]]:
        return laid_out(TextPieces(texts, sizes * CHARACTERS_A_TOKEN))

    whole = laid_out(texts)
    if borders is None:
        return whole
    if is_one_stream(whole.lengths, borders):
        return in_pieces(whole.lengths, cut)
    return with_enough_units(whole, cut, borders)


def train_texts(layout: Layout[Iterable[Text]]) -> Iterator[str]:
    doc = 0
    for text, _, ends in layout.documents:
        if not layout.in_val[doc]:
            yield text
        doc += ends


class TextPieces:
    """Texts cut where a word ends. After a whole pass, `continues` says which pieces follow a cut."""

    def __init__(self, texts: Iterable[Text], sizes: np.ndarray) -> None:
        self._texts, self._sizes = texts, sizes
        self.continues: list[bool] = []

    def __iter__(self) -> Iterator[Text]:
        doc, held, continues = 0, "", [False]
        for text, source, ends in self._texts:
            held, start, size = held + text, 0, int(self._sizes[doc])
            while len(held) - start > 2 * size:
                word_end = WORD_END.search(held, start + size, start + 2 * size)
                cut = word_end.start() if word_end else start + size
                yield Text(held[start:cut], source)
                continues.append(True)
                start = cut
            held = held[start:]
            if ends:
                yield Text(held, source)
                continues.append(False)
                doc, held = doc + 1, ""
        self.continues = continues[:-1]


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
