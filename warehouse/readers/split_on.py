"""Documents that start at each match of a pattern, in a file's text or in rows that are its lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from ...kernels.errors import GramgapError
from .records import Text, Tokens

REACH = 1 << 16  # characters on either side of a match's start that the pattern can see


class Splitter:
    def __init__(self, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern, re.MULTILINE)
        except re.error as error:
            raise GramgapError(f"--split-on {pattern!r} is no regular expression: {error}.") from error
        self.matches = 0

    def documents(self, records: Iterable[Text | Tokens], are_rows: bool) -> Iterator[Text]:
        """Of one file. A change of source also starts a document."""
        for source, texts in groupby(map(_text, records), key=lambda record: record.source):
            parts = (_as_line(each.text) if are_rows else each.text for each in texts)
            yield from _documents(self._stretches(parts), source)

    def _stretches(self, parts: Iterable[str]) -> Iterator[tuple[str, bool]]:
        """The text in stretches, each with whether a match follows it."""
        held, given, searched = "", 0, 0  # `given` and `searched` are places in `held`
        for block, is_last in _blocks(parts):
            held += block
            settled = len(held) if is_last else len(held) - REACH
            for match in self._pattern.finditer(held, searched):
                if match.start() >= settled:
                    break
                self.matches += 1
                yield held[given : match.start()], True
                given, searched = match.span()
            yield held[given:settled], False
            dropped = max(0, settled - REACH)
            held = held[dropped:]
            given = settled - dropped
            searched = max(searched, settled) - dropped


def _documents(stretches: Iterable[tuple[str, bool]], source: str | None) -> Iterator[Text]:
    """White space is never a document of its own: it joins the next one, or at the end the last."""
    blank, is_open, is_due = "", False, False
    for text, match_follows in stretches:
        if text and not text.isspace():
            if is_due:
                yield Text("", source)
            yield Text(blank + text, source, ends=False)
            blank, is_open, is_due = "", True, False
        elif is_open and not is_due:
            yield Text(text, source, ends=False)
        else:
            blank += text
        is_due |= match_follows and is_open
    yield Text(blank, source)


def _blocks(parts: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Longer than REACH, but for the last."""
    gathered, size = [], 0
    for part in parts:
        gathered.append(part)
        if (size := size + len(part)) > 4 * REACH:
            yield "".join(gathered), False
            gathered, size = [], 0
    yield "".join(gathered), True


def _as_line(row: str) -> str:
    return row if row.endswith("\n") else row + "\n"


def _text(record: Text | Tokens) -> Text:
    if isinstance(record, Tokens):
        raise GramgapError("--split-on looks in text, and these documents are token ids. Give --separator.")
    return record
