"""Which column of a table holds the documents, and which their source."""

from collections.abc import Iterable

from ...kernels.errors import GramgapError
from .records import Reading, Skipped

NULL_ROW = Skipped("rows whose document is null")


def find(names: Iterable[str], wanted: str) -> list[str]:
    """The columns that could be meant: an exact match, else any in another letter case."""
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return [name for name in alike if name == wanted] or alike


def document_column(names: list[str], reading: Reading, where: str, tokens: bool = True) -> str:
    defaults = ["input_ids", "text"] if tokens else ["text"]
    wanted = [reading.text_column] if reading.text_column else defaults
    for name in wanted:
        if found := optional_column(names, name, where):
            return found
    raise GramgapError(
        f"{where}: there is no column {' or '.join(map(repr, wanted))}, only "
        f"{', '.join(repr(name[:40]) for name in names[:12]) or 'none'}. "
        "Name the one that holds the documents with --text-column."
    )


def optional_column(names: list[str], wanted: str, where: str) -> str | None:
    found = find(names, wanted)
    if len(found) > 1:
        raise GramgapError(f"{where}: {len(found)} columns are named {wanted!r}. Rename all but one.")
    return found[0] if found else None
