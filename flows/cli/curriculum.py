"""`gramgap curriculum`, and its task's self-checks."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Option
lazy import polars as pl

from ...kernels.errors import GramgapError
from .. import api, progress
from .options import ConfigArgument, NameOption, SchedulerOption, SetOption, WarehouseOption
from .output import conclude, show
lazy from ...models.curriculum.glyphs import glyph_distances
lazy from ...warehouse.relations import with_retrains
lazy from ...warehouse.store import Warehouse, check_name
lazy from ..config import parse_pairs
lazy from ..orchestration.conclusions import Conclusion
lazy from ..orchestration.runner import run_as_flow
lazy from ..orchestration.server import prefect_server
lazy from ..studies.reports import Report

LADDER = (
    "select stage, criterion, threshold, accuracy, accuracy_low, accuracy_high, passed, wiped_accuracy, "
    "chance from stages"
)
OVER_SEEDS = "select stage, criterion, threshold, seeds, accuracy, worst, best, passed from networks"


def curriculum(
    config: ConfigArgument = None,
    preset: Annotated[str | None, Option(help="tiny or full.", show_default="full")] = None,
    name: NameOption = None,
    set: SetOption = None,
    seeds: Annotated[int, Option(help="How many seeds to train.")] = 1,
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Test a persistent state with arithmetic on a pixel screen."""
    settings = api.configure_curriculum(preset, parse_pairs(set), file=config)
    store = Warehouse(warehouse)
    name = check_name(api.curriculum_name(settings) if name is None else name)
    with progress.shown(), prefect_server(trains=True):

        def concluded(report: Report) -> Conclusion:
            ladder = api.sql(OVER_SEEDS, runs=with_retrains(store, [name]), warehouse=store)
            if ladder["seeds"].max() == 1:
                ladder = api.sql(LADDER, runs=[name], warehouse=store)
            return Conclusion({name: report.finding}, ladder, [report])

        study = partial(api.curriculum, settings, name, seeds=seeds)
        path, conclusion = run_as_flow(
            "curriculum", name, study, concluded, str(store.root), scheduler, "steps"
        )
    conclude(conclusion.headline, path, conclusion.findings[name].sentences)


def self_check() -> None:
    """Check the curriculum's task by reading its pixels back."""
    results, distances = api.self_checks(), pl.Series(glyph_distances())
    show(pl.DataFrame([asdict(each) | {"passed": each.passed} for each in results]))
    print(
        f"\nGlyphs differ by at least {distances.min()} pixels, and by {distances.median():g} at the median."
    )
    if not all(each.passed for each in results):
        raise GramgapError("The task fails a self-check, so no curriculum result can be trusted.")
