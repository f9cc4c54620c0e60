"""Plain text, where a file is a document, and the decoding that JSON Lines and CSV share with it."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ...kernels.errors import GramgapError
from .records import Reading, Text

MAX_LINE = 1 << 25  # characters in a line of JSON or a CSV field; plain text has no limit
BLOCK = 1 << 20
COMPRESSED = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}


def read(path: Path, reading: Reading) -> Iterator[Text]:
    with _open(path, reading) as file:
        line, block = 1, file.read(BLOCK).removeprefix("\ufeff")
        while following := file.read(BLOCK):
            yield Text(_checked(block, path, line, reading), ends=False)
            line, block = line + block.count("\n"), following
        yield Text(_checked(block, path, line, reading))


def lines(path: Path, reading: Reading) -> Iterator[str]:
    with _open(path, reading) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise GramgapError(
                    f"{path}, line {number}: a line may have up to {MAX_LINE:,} characters. "
                    "Write one document a line, or save a document this long as a .txt file."
                )
            yield _checked(line, path, number, reading).removeprefix("\ufeff")


def _open(path: Path, reading: Reading) -> io.TextIOWrapper:
    stream = pa.input_stream(path.open("rb"), compression=COMPRESSED.get(path.suffix.lower()))
    # Escaping keeps a bad byte in its place, so that the error can name its line.
    return io.TextIOWrapper(stream, reading.encoding or "utf-8", errors="surrogateescape")


def _checked(text: str, path: Path, first_line: int, reading: Reading) -> str:
    try:
        text.encode()
        bad = text.find("\0")
    except UnicodeEncodeError as error:
        bad = error.start
    if bad >= 0:
        line = first_line + text.count("\n", 0, bad)
        raise GramgapError(
            f"{path}, line {line}: byte 0x{ord(text[bad]) & 0xFF:02x} is not {reading.encoding or 'UTF-8'} "
            "text. Name the file's encoding, as in --encoding cp1252 or --encoding utf-16."
        )
    return text
