"""The formats, and the marks by which a file shows its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import arrow, csv, datatrove, dolma, jsonl, llmc, megatron, npy, raw, text
from .compression import COMPRESSED
from .records import Reading, Record


class File(NamedTuple):
    path: Path
    format: str


@dataclass(frozen=True)
class Format:
    read: Callable[[Path, Reading], Iterator[Record]]
    heeds: tuple[str, ...]  # the options that mean something to it and not to all
    runs_on: bool = False  # its shards are one stream, and a document may span two
    separator_starts: bool = False
    companions: Callable[[Path], list[Path]] = lambda path: []


OF_TABLES = ("text_column", "source_column", "split_on")
OF_IDS = ("dtype", "padding")
FORMATS = {
    "text": Format(text.read, ("encoding", "split_on")),
    "jsonl": Format(jsonl.read, (*OF_TABLES, "encoding", "padding")),
    "csv": Format(csv.read, (*OF_TABLES, "encoding")),
    "parquet": Format(arrow.read_parquet, (*OF_TABLES, "padding")),
    "arrow": Format(arrow.read_ipc, (*OF_TABLES, "padding")),
    "raw": Format(raw.read, OF_IDS, runs_on=True),
    "npy": Format(npy.read, OF_IDS, runs_on=True),
    "llmc": Format(llmc.read, OF_IDS, runs_on=True, separator_starts=True),
    "megatron": Format(megatron.read, OF_IDS, companions=megatron.companions),
    "datatrove": Format(datatrove.read, OF_IDS, companions=datatrove.companions),
    "dolma": Format(dolma.read, OF_IDS, companions=lambda path: [dolma.borders_of(path)]),
}
# Tools whose files are one of the above.
ALIASES = {
    **dict.fromkeys(["nanogpt", "dolma", "olmo"], "raw"),  # a shard is "dolma" if its borders lie beside it
    **dict.fromkeys(["llm.c", "modded-nanogpt"], "llmc"),
    "json": "jsonl",
    "tsv": "csv",
    "nanochat": "parquet",
    "gpt-neox": "megatron",
}
TEXT_SUFFIXES = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst"], "text"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
}
BINARY_SUFFIXES = {".parquet": "parquet", ".arrow": "arrow", ".bin": "raw", ".npy": "raw", ".ds": "datatrove"}
MAGICS = {(b"PAR1",): "parquet", (b"ARROW1",): "arrow", (npy.MAGIC,): "npy", llmc.MAGICS: "llmc"}


def recognise(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in COMPRESSED:
        return TEXT_SUFFIXES.get(Path(path.stem).suffix.lower())
    if suffix in TEXT_SUFFIXES:
        return TEXT_SUFFIXES[suffix]
    if megatron.is_indexed(path):
        return "megatron"
    with path.open("rb") as file:
        head = file.read(8)
    return next(
        (name for magic, name in MAGICS.items() if head.startswith(magic)), BINARY_SUFFIXES.get(suffix)
    )
