"""Commands that bring a corpus in and take it out."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from .. import api, progress
from .options import WarehouseOption

CorpusArgument = Annotated[str, Argument(metavar="CORPUS", help="The corpus's name.")]


class ManyPaths(TyperCommand):
    """Lets --train and --val take several paths, as a shell's glob gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for arg in args:
            if arg.startswith("-"):
                option = arg if arg in ("--train", "--val") else None
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(arg)
        return super().parse_args(ctx, spread)


def ingest(
    name: CorpusArgument,
    train: Annotated[list[str], Option(metavar="PATH...", help="Files, folders or globs.")],
    val: Annotated[
        list[str] | None, Option(metavar="PATH...", help="Held-out files.", show_default="a seeded split")
    ] = None,
    tokenizer: Annotated[str | None, Option(metavar="T", help="A tokenizer.json or a hub name.")] = None,
    vocab_size: Annotated[
        int | None,
        Option(help="Of the BPE to train, or of the token ids.", show_default="8192, or the largest id + 1"),
    ] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="F",
            help="text, jsonl, csv, parquet, arrow, raw, npy, llmc, megatron, datatrove or nanochat.",
            show_default="by the file's own marks",
        ),
    ] = None,
    dtype: Annotated[str | None, Option(metavar="D", help="Of headerless token ids, such as uint16.")] = None,
    separator: Annotated[int | None, Option(metavar="ID", help="The token between documents.")] = None,
    encoding: Annotated[str | None, Option(help="Of text, JSON Lines and CSV.", show_default="utf-8")] = None,
    text_column: Annotated[
        str | None, Option(help="The column of documents.", show_default="input_ids, text or messages")
    ] = None,
    source_column: Annotated[
        str | None, Option(help="The column of labels, or a field such as meta.set.", show_default="source")
    ] = None,
    padding: Annotated[int | None, Option(metavar="ID", help="The token that fills out rows.")] = None,
    split_on: Annotated[
        str | None, Option(metavar="REGEX", help="A document starts at each match in the text.")
    ] = None,
    val_fraction: Annotated[
        float | None, Option(help="Share of documents held out.", show_default="0.1")
    ] = None,
    seed: Annotated[int | None, Option(help="Of the split.", show_default="0")] = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Read text or token files into a corpus."""
    with progress.shown():
        corpus = api.ingest(
            name,
            train,
            val,
            tokenizer=tokenizer,
            vocab_size=vocab_size,
            format=format,
            dtype=dtype,
            separator=separator,
            encoding=encoding,
            text_column=text_column,
            source_column=source_column,
            padding=padding,
            split_on=split_on,
            val_fraction=val_fraction,
            seed=seed,
            warehouse=warehouse,
        )
        leaks = api.estimate_leaks(corpus)
    facts = corpus.artefact
    print(f"Corpus {corpus.name}: vocabulary {corpus.vocab_size:,}")
    for split, tokens in facts["tokens"].items():
        print(f"{split:>5}: {facts['documents'][split]:,} documents, {tokens:,} tokens")
    for note in facts["notes"]:
        print(progress.printable(note))
    if leaks.judged:
        judged = "val documents" if leaks.judged == leaks.documents else "sampled val documents"
        fate = " Runs leave them out of every gap and verdict." if leaks.leaked else ""
        print(
            f"Leaked: {leaks.leaked:,} of {leaks.judged:,} {judged} ({leaks.leaked / leaks.judged:.0%}) "
            f"are mostly copied from train.{fate}"
        )


def export(
    corpus: CorpusArgument,
    out: Annotated[Path, Option(metavar="DIR", help="Where the arrays go.")],
    separator: Annotated[int | None, Option(metavar="ID", help="A token to end each document.")] = None,
    raw: Annotated[bool, Option("--raw", help="Write headerless .bin, as nanoGPT reads, not .npy.")] = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Write a corpus as token arrays."""
    for path in api.export_corpus(corpus, out, separator=separator, raw=raw, warehouse=warehouse):
        print(progress.printable(path))
