"""Which column of a table holds the documents, which their source, and which their mask."""

from collections.abc import Iterable
from typing import NamedTuple

from ...kernels.errors import GramgapError
from .records import Reading, Skipped

NULL_ROW = Skipped("rows whose document is null")
MASK = "attention_mask"
CHATS = ("messages", "conversations", "conversation")

Field = tuple[str, ...]  # a column, then the keys that lead into it


class Columns(NamedTuple):
    document: Field
    source: Field | None
    masks: tuple[Field, ...]  # where its mask may be; the first that is there counts

    @classmethod
    def among(
        cls, names: list[str], reading: Reading, where: str, nested: bool = True, sparse: bool = False
    ) -> "Columns":
        """Only a table with `nested` cells can hold token ids, messages or fields.

        In a `sparse` one each row has its own columns, and may lack the label.
        """
        defaults = ["input_ids", "text", *CHATS] if nested else ["text"]
        wanted = [reading.text_column] if reading.text_column else defaults
        document = next(filter(None, (_field(names, name, where, nested) for name in wanted)), None)
        if document is None:
            raise _absent(names, wanted[:3], where, "the documents with --text-column")
        source = _field(names, reading.source_column or "source", where, nested)
        if source is None and reading.source_column and not sparse:
            raise _absent(names, [reading.source_column], where, "the labels with --source-column")
        return cls(document, source, _masks(names, document, where) if nested else ())


def find(names: Iterable[str], wanted: str) -> list[str]:
    """The columns that could be meant: an exact match, else any in another letter case."""
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return [name for name in alike if name == wanted] or alike


def optional_column(names: list[str], wanted: str, where: str) -> str | None:
    found = find(names, wanted)
    if len(found) > 1:
        raise GramgapError(f"{where}: {len(found)} columns are named {wanted!r}. Rename all but one.")
    return found[0] if found else None


def _field(names: list[str], wanted: str, where: str, nested: bool) -> Field | None:
    if column := optional_column(names, wanted, where):
        return (column,)
    outer, *keys = wanted.split(".")
    if nested and keys and (column := optional_column(names, outer, where)):
        return (column, *keys)
    return None


def _masks(names: list[str], document: Field, where: str) -> tuple[Field, ...]:
    """A mask stands beside its ids and is named like them: chosen_input_ids has chosen_attention_mask."""
    *outer, name = document
    wanted = [MASK]
    if "input_ids" in name and name != "input_ids":
        wanted.insert(0, name.replace("input_ids", MASK))
    inner = [(*outer, each) for each in wanted if outer]
    columns = (optional_column(names, each, where) for each in wanted)
    return (*inner, *((column,) for column in columns if column))


def _absent(names: list[str], wanted: list[str], where: str, remedy: str) -> GramgapError:
    return GramgapError(
        f"{where}: there is no column {' or '.join(map(repr, wanted))}, only "
        f"{', '.join(repr(name[:40]) for name in names[:12]) or 'none'}. Name the one that holds {remedy}."
    )
