"""Write a corpus's files into a draft folder, and say what was done."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from ...kernels.errors import GramgapError
from ...kernels.threads import one_ahead
from ..corpus import SPLITS, SplitName, token_dtype, tokens_file, write_documents
from ..layout import TOKENIZER
from ..readers.records import Text, Tokens
from ..readers.stream import DocumentStream
from .pieces import Borders
from .splitting import SeededSplit, TextPieces, lay_out_text, lay_out_tokens, train_texts
from .spool import Spool, widen
from .tokenising import encode, train_bpe, vocab_size_of

DEFAULT_VOCAB = 8192

Documents = DocumentStream | list[Text]


@dataclass
class Writer:
    train: Documents
    val: Documents | SeededSplit
    tokenizer: Tokenizer | None = None
    vocab_size: int | None = None
    separator: int | None = None
    progress: Callable[[str], None] = lambda status: None
    notes: list[str] = field(default_factory=list)
    made_borders: bool = field(default=False, init=False)

    def write(self, folder: Path) -> dict[str, Any]:
        """Returns the facts for the manifest."""
        if isinstance(self.val, SeededSplit):
            spools = self._split(folder, self.val)
        else:
            spools = self._as_given(folder, self.val)
        if not spools[0].lengths.any():
            raise _empty(self.train, "train")
        if not spools[1].lengths.any():
            if not isinstance(self.val, SeededSplit):
                raise _empty(self.val, "val")
            self.notes.append("Nothing fell to val, so this corpus can be counted but gives no gap.")
        vocab_size = self._settle_vocabulary(folder, spools)
        for split, spool in zip(SPLITS, spools, strict=True):
            widen(spool.path, spool.dtype, token_dtype(vocab_size))
            columns = [np.arange(len(spool.lengths)), spool.lengths, spool.sources, spool.continues]
            write_documents(folder, split, pa.table(columns, ["doc", "length", "source", "continues"]))
        facts = {
            "vocab_size": vocab_size,
            "documents": {split: len(spool.lengths) for split, spool in zip(SPLITS, spools, strict=True)},
            "tokens": {split: int(spool.lengths.sum()) for split, spool in zip(SPLITS, spools, strict=True)},
            "separator": self.separator,
            "notes": self.notes,
        }
        return facts | {"pieces": True} if self.made_borders else facts

    def _as_given(self, folder: Path, val: Documents) -> tuple[Spool, Spool]:
        if self._needs_bpe():
            next(iter(_Only(Text, val)), None)  # ids cannot be from a tokenizer that is yet to be trained
            self._train_bpe(record.text for record in _Only(Text, self.train))
        return self._side(folder, "train", self.train), self._side(folder, "val", val)

    def _side(self, folder: Path, split: SplitName, documents: Documents) -> Spool:
        spool = self._spool(folder, split, documents)
        self._note_idle_separator(spool, f"{split} input")
        if borders := _borders(documents):
            spool = lay_out_tokens(spool, borders, None).documents
        self._note_borders(spool, f"{split} input")
        return spool

    def _split(self, folder: Path, split: SeededSplit) -> tuple[Spool, Spool]:
        if self._needs_bpe():  # it must not see val, so the split comes first and goes by text
            texts = lay_out_text(_Only(Text, self.train), _borders(self.train), split)
            self._train_bpe(train_texts(texts))
            whole = self._spool(folder, "train", texts.documents)
            in_val = texts.in_val
            if isinstance(texts.documents, TextPieces):
                whole = replace(whole, continues=np.array(texts.documents.continues))
        else:
            whole = self._spool(folder, "train", self.train)
            self._note_idle_separator(whole, "input")
            if borders := _borders(self.train):
                tokens = lay_out_tokens(whole, borders, split)
                whole, in_val = tokens.documents, tokens.in_val
            else:
                in_val = split.in_val(whole.hashes(), whole.lengths)
        self._note_borders(whole, "input")
        return _deal(whole, in_val, folder / tokens_file("val"))

    def _needs_bpe(self) -> bool:
        return self.tokenizer is None and holds_text(self.train)

    def _train_bpe(self, texts: Iterable[str]) -> None:
        if self.separator is not None:
            raise GramgapError("--separator is a token id, so with text it needs the --tokenizer it is from.")
        self.progress("training the tokenizer")
        wanted = self.vocab_size or DEFAULT_VOCAB
        self.tokenizer = train_bpe(texts, wanted)
        if (found := vocab_size_of(self.tokenizer)) < wanted:
            self.notes.append(f"The train text gave a vocabulary of only {found:,}, short of {wanted:,}.")

    def _spool(self, folder: Path, split: SplitName, documents: Iterable[Text | Tokens]) -> Spool:
        if self.tokenizer is not None and holds_text(documents):
            records = encode(_Only(Text, documents), self.tokenizer, self.separator)
        else:
            records = one_ahead(_Only(Tokens, documents))

        def reported() -> Iterator[Tokens]:
            total = 0
            for record in records:
                yield record
                total += len(record.ids)
                self.progress(f"{total:,} {split} tokens")

        spool = Spool.write(folder / tokens_file(split), reported(), self.separator)
        if self.separator is None:
            return spool
        is_named = isinstance(documents, DocumentStream) and documents.reading.padding == self.separator
        if (is_named or spool.is_padded_with_separators()) and not spool.lengths.all():
            self.notes.append(f"Skipped separators that are padding: {np.sum(spool.lengths == 0):,}.")
            return spool.only(spool.lengths > 0)
        return spool

    def _note_idle_separator(self, spool: Spool, what: str) -> None:
        if len(spool.lengths) == 1 and self.separator is not None:
            self.notes.append(f"The separator {self.separator} never divides the {what}: it is one document.")

    def _note_borders(self, spool: Spool, what: str) -> None:
        if spool.continues.any():
            self.made_borders = True
            self.notes.append(
                f"The {what} has too few document borders of its own, so we made borders that cut it into "
                f"{len(spool.lengths):,} pieces of about {np.median(spool.lengths):,.0f} tokens. They serve "
                "the split and the bootstrap; contexts cross them wherever both pieces are in one split."
            )

    def _settle_vocabulary(self, folder: Path, spools: tuple[Spool, Spool]) -> int:
        if self.tokenizer is None:
            return self.vocab_size or max(self.separator or 0, *(spool.top for spool in spools)) + 1
        (folder / TOKENIZER).write_text(self.tokenizer.to_str(), encoding="utf-8")
        return vocab_size_of(self.tokenizer)


def holds_text(documents: Iterable[Text | Tokens]) -> bool:
    return isinstance(next(iter(documents), None), Text)


def _empty(documents: Documents, split: SplitName) -> GramgapError:
    paths = [str(file.path) for file in documents.files[:3]] if isinstance(documents, DocumentStream) else []
    return GramgapError(
        f"The {split} input is empty: {', '.join(paths)} holds no text or tokens. Check --{split}."
    )


def _borders(documents: Documents) -> Borders | None:
    """None for a list, whose maker has cut it as it should be."""
    if not isinstance(documents, DocumentStream):
        return None
    return "files" if documents.borderless and documents.reading.split_on is None else "marked"


@dataclass(frozen=True)
class _Only[R: (Text, Tokens)]:
    """The same records, which must all be text or all be tokens."""

    kind: type[R]
    records: Iterable[Text | Tokens]

    def __iter__(self) -> Iterator[R]:
        for record in self.records:
            if not isinstance(record, self.kind):
                raise GramgapError(
                    "The input mixes text with token ids. Give each split as one or the other, and name the "
                    "ids' --tokenizer if the other split is text."
                )
            yield record


def _deal(whole: Spool, in_val: np.ndarray, val_path: Path) -> tuple[Spool, Spool]:
    """Move val's documents to their own file, and close the holes that they leave."""

    def dealt() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for tokens, documents, lengths in whole.chunks():
            leaves = np.repeat(in_val[documents], lengths)
            yield tokens[~leaves], tokens[leaves]

    with whole.path.open("r+b") as train, val_path.open("wb") as val:
        for of_train, of_val in one_ahead(dealt()):  # reading stays ahead of writing
            train.write(of_train.data)
            val.write(of_val.data)
        train.truncate()
    whole = replace(whole, continues=whole.continues & (in_val == np.roll(in_val, 1)))
    return whole.only(~in_val), replace(whole.only(in_val), path=val_path)
