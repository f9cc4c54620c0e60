"""One split's files as a single stream of documents, which can be read more than once."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import cast

import pyarrow as pa

from ...kernels.errors import GramgapError
from ...kernels.limits import MAX_VOCAB_SIZE
from .binary import run_on
from .discovery import File
from .formats import FORMATS
from .records import Reading, Skipped, Text, Tokens


class Stream:
    """After a whole pass, `skipped` counts what was left out, by reason."""

    def __init__(self, files: list[File], reading: Reading) -> None:
        self.files, self.reading = files, reading
        self.skipped: Counter[str] = Counter()
        self._has_borders = reading.separator is not None or any(
            format != "text" and not FORMATS[format].runs_on for _, format in files
        )

    def __iter__(self) -> Iterator[Text | Tokens]:
        self.skipped = Counter()
        for name, files in groupby(self.files, key=lambda file: file.format):
            format, records = FORMATS[name], (record for file in files for record in self._read(file))
            if format.runs_on:
                records = run_on(
                    cast(Iterator[Tokens], records), self.reading.separator, format.separator_starts
                )
            yield from records

    @property
    def borderless(self) -> bool:
        """Whether nothing but a file's end marks a document. For tokens it is known after a pass."""
        return not self._has_borders

    @property
    def paths(self) -> list[Path]:
        """Every file whose bytes decide the result."""
        found = []
        for path, format in self.files:
            found += [path, *filter(Path.is_file, (of(path) for of in FORMATS[format].companions))]
        return found

    def _read(self, file: File) -> Iterator[Text | Tokens]:
        try:
            for record in FORMATS[file.format].read(file.path, self.reading):
                if isinstance(record, Skipped):
                    self.skipped[record.what] += record.n
                    continue
                if isinstance(record, Tokens):
                    self._check_ids(record, file.path)
                    self._has_borders |= len(record.ends) > 0
                yield record
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise GramgapError(
                f"{file.path} cannot be read as {file.format}: {str(error).strip().rstrip('.')}. "
                "Check that it is whole, or give its --format or --encoding."
            ) from error

    def _check_ids(self, record: Tokens, path: Path) -> None:
        size = self.reading.vocab_size or MAX_VOCAB_SIZE
        for id in (int(record.ids.min(initial=0)), int(record.ids.max(initial=0))):
            if not 0 <= id < size:
                raise GramgapError(
                    f"{path} holds the token id {id:,}, outside a vocabulary of {size:,}. "
                    "Check --dtype, and --vocab-size or --tokenizer."
                )
