"""Plain text, where a file is a document, and the decoding that JSON Lines and CSV share with it."""

import io
from collections.abc import Generator, Iterator
from pathlib import Path

from ...kernels.errors import GramgapError
from .compression import open_bytes
from .records import Reading, Text

MAX_LINE = 1 << 25  # characters in a line of JSON or a CSV field; plain text has no limit
BLOCK = 1 << 20


def read(path: Path, reading: Reading) -> Iterator[Text]:
    rest = blocks(path, reading)
    block = next(rest)
    for following in rest:
        yield Text(block, ends=False)
        block = following
    yield Text(block)


def blocks(path: Path, reading: Reading) -> Generator[str, None, None]:
    """At least one, even of an empty file."""
    with _open(path, reading) as file:
        line, block = 1, file.read(BLOCK).removeprefix("\ufeff")
        yield _checked(block, path, line, reading)
        while following := file.read(BLOCK):
            line, block = line + block.count("\n"), following
            yield _checked(block, path, line, reading)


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
    # Escaping keeps a bad byte in its place, so that the error can name its line.
    return io.TextIOWrapper(open_bytes(path), reading.encoding or "utf-8", errors="surrogateescape")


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
