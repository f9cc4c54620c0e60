"""Commands for losses and models from elsewhere."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from .. import api, progress
from .counting import ContextOrderOption
from .options import KeepLeakedOption, WarehouseOption
from .output import conclude_with
lazy from ..config import parse_pairs

RequiredCorpusOption = Annotated[str, Option(help="The ingested corpus that r refers to.")]
RequiredNameOption = Annotated[str, Option(help="What to call the run.")]


def import_losses(
    file: Annotated[Path, Argument(metavar="FILE", help="Parquet or CSV rows, or an NPZ probe file.")],
    corpus: RequiredCorpusOption,
    name: RequiredNameOption,
    step: Annotated[int | None, Option(help="NPZ: when it was scored.")] = None,
    split: Annotated[Literal["train", "val"] | None, Option(help="NPZ: what it holds.")] = None,
    blocks: Annotated[
        bool, Option("--blocks", help="NPZ: rows are `c0 .. next SEP` blocks; keep `next` alone.")
    ] = False,
    separator: Annotated[
        int | None,
        Option(metavar="ID", help="NPZ: the token between documents.", show_default="the corpus's"),
    ] = None,
    ignore_index: Annotated[int, Option(help="NPZ: the target that marks padding.")] = -100,
    padding: Annotated[
        int | None,
        Option(metavar="ID", help="NPZ: the id that fills out rows, if its targets are not ignored."),
    ] = None,
    order: ContextOrderOption = 3,
    control: Annotated[
        str | None, Option(metavar="RUN", help="The run without memory to compare it with.")
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="KIND=RUN", help="Its rival in params, flops or time; may be repeated."),
    ] = None,
    set: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Its config. Runs that differ only in seed are pooled."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(metavar="KEY=NUMBER", help="Its parameters, active_parameters, flops or seconds."),
    ] = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Bring in per-target losses from another tool."""
    with progress.shown():
        targets = api.import_losses(
            file,
            corpus,
            name,
            step=step,
            split=split,
            blocks=blocks,
            order=order,
            separator=separator,
            ignore_index=ignore_index,
            padding=padding,
            control=control,
            against={kind: run for kind, _, run in (pair.partition("=") for pair in against or ())},
            config=parse_pairs(set),
            costs=parse_pairs(cost),
            warehouse=warehouse,
        )
    print(f"{targets:,} losses are in {name}. `gramgap report {name}` draws them.")


def score(
    model: Annotated[str, Argument(metavar="MODEL", help="A Hugging Face causal LM, by hub name or folder.")],
    corpus: RequiredCorpusOption,
    name: RequiredNameOption,
    targets: Annotated[
        int, Option(min=0, help="About how many to score in each split; 0 scores all.")
    ] = 200_000,
    length: Annotated[
        int | None, Option(help="Tokens that the model reads at a time.", show_default="its own, up to 2048")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(help="The model's tokenizer, by hub name or folder.", show_default="beside MODEL")
    ] = None,
    order: ContextOrderOption = 3,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Score a corpus with a pretrained model."""
    with progress.shown():
        api.score(
            model,
            corpus,
            name,
            targets=targets or None,
            length=length,
            tokenizer=tokenizer,
            order=order,
            device=device,
            warehouse=warehouse,
        )
        path = api.report(name, keep_leaked=keep_leaked, warehouse=warehouse)
    conclude_with(path.finding, path)
