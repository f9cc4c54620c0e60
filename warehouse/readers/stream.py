"""One split's files as a single stream of documents, which can be read more than once."""

import lzma
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from ...kernels.errors import GramgapError
from ...kernels.limits import MAX_VOCAB_SIZE
from .binary import CHUNK, run_on
from .formats import FORMATS, File
from .padded import RowSample, unpadded
from .records import Masked, Reading, Record, Skipped, Text, Tokens
from .split_on import Splitter

ROWS = 1 << 12  # small records gathered into one


class DocumentStream:
    """After a whole pass, `skipped` counts what was left out, by reason."""

    def __init__(self, files: list[File], reading: Reading) -> None:
        self.files, self.reading = files, reading
        self.skipped: Counter[str] = Counter()
        self._has_borders = (
            reading.separator is not None
            or reading.split_on is not None
            or any(format != "text" and not FORMATS[format].runs_on for _, format in files)
        )

    def __iter__(self) -> Iterator[Text | Tokens]:
        self.skipped = Counter()
        records = self._documents() if self.reading.split_on is None else self._split(self.reading.split_on)
        if self.reading.padding is not None:
            records = self._unpadded(records, self.reading.padding)
        sample = RowSample()
        for record in records:
            if isinstance(record, Tokens) and not isinstance(record, Masked):
                sample.add(record)
            yield record
        sample.refuse_padding(self.reading.separator, self._name)

    @property
    def borderless(self) -> bool:
        """Whether nothing but a file's end marks a document. For tokens it is known after a pass."""
        return not self._has_borders

    @property
    def paths(self) -> list[Path]:
        """Every file whose bytes decide the result."""
        found = []
        for path, format in self.files:
            found += [path, *filter(Path.is_file, FORMATS[format].companions(path))]
        return found

    @property
    def _name(self) -> str:
        first = self.files[0].path
        return str(first) if len(self.files) == 1 else f"{first} and the files after it"

    def _documents(self) -> Iterator[Text | Tokens]:
        for name, files in groupby(self.files, key=lambda file: file.format):
            format = FORMATS[name]
            records = (record for file in files for record in self._read(file))
            if format.runs_on:
                records = run_on(
                    cast(Iterator[Tokens], records), self.reading.separator, format.separator_starts
                )
            yield from records

    def _split(self, pattern: str) -> Iterator[Text]:
        splitter = Splitter(pattern)
        for file in self.files:
            yield from splitter.documents(self._read(file), are_rows=file.format != "text")
        if not splitter.matches:
            raise GramgapError(
                f"--split-on {pattern!r} matches nothing in {self._name}. It is a Python regular expression, "
                "in which ^ and $ match at every line."
            )

    def _unpadded(self, records: Iterable[Text | Tokens], id: int) -> Iterator[Text | Tokens]:
        for record in self._counted(unpadded(records, id)):
            if isinstance(record, Tokens):
                self._check_ids(record.ids, self._name)
            yield record

    def _read(self, file: File) -> Iterator[Text | Tokens]:
        padding = self.reading.padding  # it need not be in the vocabulary
        try:
            for record in _gathered(self._counted(FORMATS[file.format].read(file.path, self.reading))):
                if isinstance(record, Tokens):
                    ids = record.ids if padding is None else record.ids[record.ids != padding]
                    self._check_ids(ids, str(file.path))
                    self._has_borders |= len(record.ends) > 0
                yield record
        except (pa.ArrowException, lzma.LZMAError, EOFError, OSError, UnicodeError) as error:
            raise GramgapError(
                f"{file.path} cannot be read as {file.format}: {str(error).strip().rstrip('.')}. "
                "Check that it is whole, or give its --format or --encoding."
            ) from error

    def _counted(self, records: Iterable[Record]) -> Iterator[Text | Tokens]:
        for record in records:
            if isinstance(record, Skipped):
                self.skipped[record.what] += record.n
            else:
                yield record

    def _check_ids(self, ids: np.ndarray, where: str) -> None:
        size = self.reading.vocab_size or MAX_VOCAB_SIZE
        for id in (int(ids.min(initial=0)), int(ids.max(initial=0))):
            if not 0 <= id < size:
                raise GramgapError(
                    f"{where} holds the token id {id:,}, outside a vocabulary of {size:,}. "
                    f"Check --dtype, and --vocab-size or --tokenizer. If it is padding, give --padding {id}."
                )


def _gathered(records: Iterable[Text | Tokens]) -> Iterator[Text | Tokens]:
    """Join records that hold the ids of one whole document each, as lines of JSON do."""
    rows, labels, size = [], [], 0
    kind = Tokens
    for record in records:
        if isinstance(record, Tokens) and record.sources and len(record.ends) == 1:
            if rows and type(record) is not kind:
                yield kind.of(rows, labels)
                rows, labels, size = [], [], 0
            kind = type(record)
            rows.append(record.ids.astype(np.int64, copy=False))
            labels.extend(record.sources)
            size += len(record.ids)
            record = None
        if rows and (record is not None or len(rows) >= ROWS or size >= CHUNK):
            yield kind.of(rows, labels)
            rows, labels, size = [], [], 0
        if record is not None:
            yield record
    if rows:
        yield kind.of(rows, labels)
