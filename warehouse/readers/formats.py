"""The formats, and the marks by which a file shows its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import arrow, csv, datatrove, jsonl, llmc, megatron, npy, raw, text
from .records import Reading, Record


@dataclass(frozen=True)
class Format:
    read: Callable[[Path, Reading], Iterator[Record]]
    heeds: tuple[str, ...]  # the options that mean something to it and not to all
    runs_on: bool = False  # its shards are one stream, and a document may span two
    separator_starts: bool = False
    companions: tuple[Callable[[Path], Path], ...] = ()


FORMATS = {
    "text": Format(text.read, ("encoding",)),
    "jsonl": Format(jsonl.read, ("encoding", "text_column")),
    "csv": Format(csv.read, ("encoding", "text_column")),
    "parquet": Format(arrow.read_parquet, ("text_column",)),
    "arrow": Format(arrow.read_ipc, ("text_column",)),
    "raw": Format(raw.read, ("dtype",), runs_on=True),
    "npy": Format(npy.read, ("dtype",), runs_on=True),
    "llmc": Format(llmc.read, ("dtype",), runs_on=True, separator_starts=True),
    "megatron": Format(megatron.read, ("dtype",), companions=(megatron.index_of,)),
    "datatrove": Format(datatrove.read, ("dtype",), companions=(datatrove.index_of, datatrove.metadata_of)),
}
# Tools whose files are one of the above.
ALIASES = {
    **dict.fromkeys(["nanogpt", "dolma", "olmo"], "raw"),
    **dict.fromkeys(["llm.c", "modded-nanogpt"], "llmc"),
    "nanochat": "parquet",
    "gpt-neox": "megatron",
}
TEXT_SUFFIXES = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst"], "text"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
}
BINARY_SUFFIXES = {".parquet": "parquet", ".arrow": "arrow", ".bin": "raw", ".npy": "raw", ".ds": "datatrove"}
MAGICS = {(b"PAR1",): "parquet", (b"ARROW1",): "arrow", (b"\x93NUMPY",): "npy", llmc.MAGICS: "llmc"}


def recognise(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in text.COMPRESSED:
        return TEXT_SUFFIXES.get(Path(path.stem).suffix.lower())
    if suffix in TEXT_SUFFIXES:
        return TEXT_SUFFIXES[suffix]
    if suffix == ".bin" and megatron.index_of(path).exists():
        return "megatron"
    with path.open("rb") as file:
        head = file.read(8)
    return next(
        (name for magic, name in MAGICS.items() if head.startswith(magic)), BINARY_SUFFIXES.get(suffix)
    )
