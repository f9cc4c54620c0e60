"""JSON that is not a value a line, read a block at a time so that a large file needs little memory."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...kernels.errors import GramgapError
from .records import Reading
from .text import MAX_LINE, blocks

MARK = re.compile(r"[^ \t\r\n]")
DECODER = json.JSONDecoder()


def elements(path: Path, reading: Reading) -> Iterator[tuple[int, Any]]:
    """Those of one array, or else indented objects that follow one another. Each comes with its line."""
    text = _Cursor(blocks(path, reading))
    try:
        if text.peek() == "[":
            yield from _array(text)
        else:
            while text.peek():
                yield text.element()
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise GramgapError(
            f"{path}, line {text.line}: {cause}. Write one whole array of objects, or one object a line."
        ) from error


def _array(text: "_Cursor") -> Iterator[tuple[int, Any]]:
    text.take("[")
    if text.peek() == "]":
        text.take("]")
    else:
        yield text.element()
        while text.take(",]") == ",":
            yield text.element()
    if text.peek():
        raise ValueError("more follows the array's end")


class _Cursor:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._held, self._at = blocks, "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (mark := MARK.search(self._held, self._at)):
            self._move_to(len(self._held))
            if not self._read_more():
                return ""
        self._move_to(mark.start())
        return mark[0]

    def take(self, allowed: str) -> str:
        if not (mark := self.peek()):
            raise ValueError("the file ends inside the array")
        if mark not in allowed:
            raise ValueError(f"{mark!r} stands where {' or '.join(map(repr, allowed))} should")
        self._at += 1
        return mark

    def element(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        while True:
            try:
                value, end = DECODER.raw_decode(self._held, self._at)
            except json.JSONDecodeError as error:
                too_long = len(self._held) - self._at > MAX_LINE
                if too_long or not self._read_more():
                    self._move_to(error.pos)
                    raise
            else:
                self._move_to(end)
                return line, value

    def _move_to(self, place: int) -> None:
        self.line += self._held.count("\n", self._at, place)
        self._at = place

    def _read_more(self) -> bool:
        if block := next(self._blocks, ""):
            self._held, self._at = self._held[self._at :] + block, 0
        return bool(block)
