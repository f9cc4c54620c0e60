"""`gramgap check` and `gramgap generate`."""

from itertools import groupby
from typing import Annotated

from typer import Argument, Option

from .. import api, progress
from .counting import parse_ids
from .options import ConfigArgument, WarehouseOption
from .study import CorpusOption, PresetOption, SetOption, changes_from


def check(
    config: ConfigArgument = None,
    preset: PresetOption = None,
    corpus: CorpusOption = None,
    set: SetOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Test that a model's losses can be believed, as `run` does before it trains."""
    with progress.shown():
        passed = api.check(api.configure(preset, config, changes_from(set, corpus)), warehouse=warehouse)
    for each in passed:
        print(f"ok  {each}")


def generate(
    run: Annotated[str, Argument(metavar="RUN")],
    prompt: Annotated[str, Option(metavar="TEXT", help="The start of a document.")] = "",
    ids: Annotated[bool, Option("--ids", help="The prompt is token ids, as in 17 4 256.")] = False,
    tokens: Annotated[int, Option(help="How many to generate.")] = 128,
    temperature: Annotated[float, Option(help="0 always takes the likeliest token.")] = 0.8,
    seed: Annotated[int, Option(help="Of the sampling.")] = 0,
    shortest: Annotated[int, Option(help="The fewest tokens that count as a copy.")] = 16,
    step: Annotated[int | None, Option(help="The checkpoint.", show_default="the last")] = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Continue a text with a trained model, and mark what it copies from train."""
    with progress.shown():
        made = api.generate(
            run,
            parse_ids(prompt) if ids else prompt,
            tokens,
            temperature=temperature,
            seed=seed,
            shortest=shortest,
            step=step,
            warehouse=warehouse,
        )
    text = made.prompt
    for copied, pieces in groupby(zip(made.copied, made.texts, strict=True), lambda piece: piece[0]):
        span = "".join(piece for _, piece in pieces)
        text += f"⟦{span}⟧" if copied else span
    print("\n".join(progress.printable(line.expandtabs()) for line in text.split("\n")))
    print(
        f"\n{sum(made.copied):,} of {tokens:,} tokens lie in ⟦runs of {shortest} or more⟧ that train holds."
    )
