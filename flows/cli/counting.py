"""Commands that count contexts and look them up."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Argument, Option

from ...kernels.errors import GramgapError
from .. import api, progress
from .corpora import CorpusArgument
from .options import MemoryOption, SchedulerOption, WarehouseOption
from .output import OutputFormat, show
lazy from ...queries.findings.run import Finding
lazy from ...warehouse.counts import StoredCounts
lazy from ...warehouse.store import Warehouse
lazy from ..orchestration.conclusions import Conclusion
lazy from ..orchestration.runner import run_as_flow
lazy from ..orchestration.server import prefect_server

ContextOrderOption = Annotated[int, Option(help="Tokens in a context, 1 to 9.")]


def count(
    corpus: CorpusArgument,
    order: ContextOrderOption = 3,
    with_target: Annotated[
        bool, Option("--with-target", help="Count each context with its target, for the entropy views.")
    ] = False,
    memory: MemoryOption = "4GB",
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Count every context of a corpus's train split, exactly."""
    work = partial(api.count, corpus, order, with_target=with_target, memory=memory)
    what = "pairs of context and target" if with_target else "contexts"

    def summary(counts: StoredCounts) -> str:
        facts = counts.artefact
        found = f"{facts['contexts']:,} distinct {what}, {facts['instances']:,} instances"
        return f"Corpus {corpus}, order {order}: {found}"

    with progress.shown():
        if scheduler:
            name = f"{corpus}, order {order}, with targets" if with_target else f"{corpus}, order {order}"
            counts = _count_on_cluster(name, work, summary, scheduler, warehouse)
        else:
            counts = work(warehouse=warehouse)
    print(summary(counts))


def _count_on_cluster(
    name: str,
    work: Callable[..., StoredCounts],
    summary: Callable[[StoredCounts], str],
    scheduler: str,
    warehouse: WarehouseOption,
) -> StoredCounts:
    with prefect_server():

        def concluded(counts: StoredCounts) -> Conclusion:
            return Conclusion({name: Finding([summary(counts)], [])})

        return run_as_flow("count", name, work, concluded, str(Warehouse(warehouse).root), scheduler)[0]


def lookup(
    corpus: CorpusArgument,
    text: Annotated[list[str], Argument(metavar="TEXT...", help="Quote it to keep a leading space.")],
    ids: Annotated[bool, Option("--ids", help="TEXT is token ids, as in 17 4 256.")] = False,
    order: ContextOrderOption = 3,
    format: Annotated[OutputFormat, Option(help="Of the result.")] = OutputFormat.table,
    warehouse: WarehouseOption = None,
) -> None:
    """Show r, the exact train count, of each context in a text."""
    typed = " ".join(text)
    with progress.shown():
        frame = api.lookup(corpus, parse_ids(typed) if ids else typed, order, warehouse=warehouse)
    show(frame, format)


def parse_ids(typed: str) -> list[int]:
    if not re.fullmatch(r"[0-9\s,\[\]]*", typed):
        raise GramgapError(f"{typed[:60]!r} is not a list of token ids. Write it as 17 4 256, or drop --ids.")
    return [int(id) for id in re.findall("[0-9]+", typed)]
