"""What a user asked to ingest: checked, found on disk and fingerprinted before any work starts."""

import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...kernels.errors import GramgapError
from ...kernels.limits import MAX_VOCAB_SIZE
from ..files import checksum, fingerprint
from ..readers.binary import DTYPES
from ..readers.discovery import discover
from ..readers.formats import ALIASES, FORMATS, File
from ..readers.own_split import refuse_own_split
from ..readers.records import Reading
from ..readers.stream import DocumentStream
from ..readers.walking import identity
from .splitting import SeededSplit
from .tokenising import load_tokenizer, vocab_size_of
from .writer import DEFAULT_VOCAB, Writer, holds_text

Names = Sequence[str | os.PathLike[str]]

READERS_VERSION = 3  # raise it when the same bytes and options come to give another corpus


class Request:
    def __init__(
        self,
        train: Names,
        val: Names,
        format: str | None,
        reading: Reading,
        tokenizer: str | os.PathLike[str] | None,
        val_fraction: float | None,
        seed: int | None,
    ) -> None:
        self.tokenizer = None
        if tokenizer is not None:
            if reading.vocab_size is not None:
                raise GramgapError(
                    "A tokenizer has its own vocabulary. Give --tokenizer or --vocab-size, not both."
                )
            self.tokenizer = load_tokenizer(tokenizer)
            reading = replace(reading, vocab_size=vocab_size_of(self.tokenizer))
        _check_values(reading)

        format = format and format.lower()
        if format not in (None, *FORMATS, *ALIASES):
            raise GramgapError(f"{format!r} is no format. Choose from {', '.join([*FORMATS, *ALIASES])}.")
        known = format and ALIASES.get(format, format)
        fallback = reading.dtype and "raw"
        (train_files, self.skipped), (val_files, more) = (
            discover(names, known, fallback) for names in (train, val)
        )
        self.skipped += more
        if not train_files or (val and not val_files):
            raise GramgapError(f"{'--val' if train_files else '--train'} names no files. Check the path.")
        train_files = _without_val(train_files, val_files, self.skipped)
        is_pooled_by_hand = (val or val_fraction is not None) and _are_files(train)
        if not is_pooled_by_hand:
            refuse_own_split(train_files, "--train")
        if not _are_files(val):
            refuse_own_split(val_files, "--val")
        if format == "nanochat" and not val_files and len(train_files) > 1:
            val_files = [train_files.pop()]
        _check_heeded(reading, {file.format for file in train_files + val_files})

        self.streams = [DocumentStream(files, reading) for files in (train_files, val_files) if files]
        self.split = _seeded_split(val_fraction, seed, bool(val_files))
        # Looking at each first record refuses a bad header before every byte is hashed.
        text = [holds_text(stream) for stream in self.streams]
        self.reading = replace(reading, vocab_size=reading.vocab_size or (DEFAULT_VOCAB if text[0] else None))

    def fingerprint(self) -> str:
        with ThreadPoolExecutor() as pool:
            contents = [list(pool.map(checksum, stream.paths)) for stream in self.streams]
        formats = [[file.format for file in stream.files] for stream in self.streams]
        tokenizer = self.tokenizer and self.tokenizer.to_str()
        options = {**asdict(self.reading), **asdict(self.split), "tokenizer": tokenizer}
        given = {option: value for option, value in options.items() if value is not None}
        return fingerprint("ingest", READERS_VERSION, contents, formats, given)

    def write(self, folder: Path, progress: Callable[[str], None]) -> dict[str, Any]:
        train = self.streams[0]
        val = self.streams[1] if len(self.streams) > 1 else self.split
        vocab_size, separator = self.reading.vocab_size, self.reading.separator
        facts = Writer(train, val, self.tokenizer, vocab_size, separator, progress).write(folder)
        skipped = sum((stream.skipped for stream in self.streams), +self.skipped)
        facts["notes"] += [f"Skipped {what}: {count:,}." for what, count in skipped.items()]
        return {**facts, "skipped": dict(skipped), "readers_version": READERS_VERSION}


def _without_val(train: list[File], val: list[File], skipped: Counter[str]) -> list[File]:
    held_out = {identity(file.path) for file in val}
    kept = [file for file in train if identity(file.path) not in held_out]
    if not kept:
        raise GramgapError(
            f"Every file of --train, such as {train[0].path}, is also a file of --val. "
            "Name other files for one side, or drop --val for a seeded split."
        )
    skipped["files of --train that --val names"] += len(train) - len(kept)
    return kept


def _are_files(names: Names) -> bool:
    return all(Path(name).expanduser().is_file() for name in names)


def _check_values(reading: Reading) -> None:
    if reading.vocab_size is not None and not 0 < reading.vocab_size <= MAX_VOCAB_SIZE:
        raise GramgapError(f"--vocab-size must be from 1 to {MAX_VOCAB_SIZE:,}, not {reading.vocab_size:,}.")
    size = reading.vocab_size or MAX_VOCAB_SIZE
    if reading.separator is not None and not 0 <= reading.separator < size:
        raise GramgapError(
            f"--separator must be a token id from 0 to {size - 1:,}, not {reading.separator:,}."
        )
    if reading.split_on == "":
        raise GramgapError("--split-on is empty. Give a regular expression, such as '^# '.")
    if reading.dtype not in (None, *DTYPES):
        raise GramgapError(f"{reading.dtype!r} is no --dtype of token ids. Choose from {', '.join(DTYPES)}.")
    try:
        io.TextIOWrapper(io.BytesIO(), reading.encoding)
    except LookupError as error:
        raise GramgapError(f"{reading.encoding!r} is no --encoding. Try utf-8, utf-16 or cp1252.") from error


def _check_heeded(reading: Reading, formats: set[str]) -> None:
    if reading.padding is not None and reading.separator is None and formats & {"raw", "llmc"}:
        raise GramgapError("These files have no rows, so --padding needs a --separator to find them.")
    for option in ("dtype", "encoding", "text_column", "source_column", "padding", "split_on"):
        is_heeded = any(option in FORMATS[format].heeds for format in formats)
        if getattr(reading, option) is not None and not is_heeded:
            raise GramgapError(
                f"--{option.replace('_', '-')} means nothing to {' or '.join(sorted(formats))} files. "
                "Drop it, or name another --format."
            )


def _seeded_split(val_fraction: float | None, seed: int | None, has_val: bool) -> SeededSplit:
    given = {
        key: value for key, value in {"val_fraction": val_fraction, "seed": seed}.items() if value is not None
    }
    if given and has_val:
        raise GramgapError("--val-fraction and --seed choose val documents, and val is given. Drop them.")
    split = replace(SeededSplit(), **given)
    if not 0 <= split.val_fraction < 1:
        raise GramgapError(f"--val-fraction must be at least 0 and below 1, not {val_fraction}.")
    return split
