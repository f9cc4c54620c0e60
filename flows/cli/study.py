"""Commands that train: `run` and `sweep`."""

from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...kernels.errors import GramgapError
from .. import api, progress
from .options import (
    ConfigArgument,
    KeepLeakedOption,
    MemoryOption,
    NameOption,
    SchedulerOption,
    SetOption,
    WarehouseOption,
)
from .output import conclude_with
lazy from ...models.settings import Settings
lazy from ...warehouse.relations import check_budgets
lazy from ...warehouse.store import Warehouse, check_name
lazy from ..api.sweeps import SweepResult
lazy from ..config import parse_pairs
lazy from ..orchestration.conclusions import Conclusion
lazy from ..orchestration.runner import run_as_flow
lazy from ..orchestration.server import prefect_server
lazy from ..studies.reports import Report
lazy from ..studies.training.estimate import Estimate

PresetOption = Annotated[
    str | None, Option(help="tiny, demo, bare, blocks, dc or full.", show_default="demo")
]
CorpusOption = Annotated[str | None, Option(help="An ingested corpus.", show_default="the built-in one")]


def changes_from(pairs: list[str] | None, corpus: str | None) -> dict[str, Any]:
    return parse_pairs(pairs) | ({"corpus": corpus} if corpus else {})


def run(
    config: ConfigArgument = None,
    preset: PresetOption = None,
    corpus: CorpusOption = None,
    name: NameOption = None,
    set: SetOption = None,
    seeds: Annotated[int, Option(help="How many seeds to train. A verdict takes two or more.")] = 1,
    against: Annotated[
        list[str] | None,
        Option(metavar="RIVALS", help="Also train rivals of equal params, flops or time, as in params,time."),
    ] = None,
    control: Annotated[
        str | None,
        Option(metavar="RUN", help="A stored run to compare it with.", show_default="it, less its memory"),
    ] = None,
    again: Annotated[
        str | None,
        Option(metavar="RUN", help="Take a stored run's settings, and call the new one RUN-again."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what one seed would take, and stop.")] = False,
    keep_leaked: KeepLeakedOption = False,
    memory: MemoryOption = "4GB",
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Count, train, probe and report, beside a control with no memory and a count baseline."""
    if again is not None and (preset or config):
        raise GramgapError(
            "--again takes all of a run's settings. Change them with --set, not a preset or file."
        )
    changes = changes_from(set, corpus)
    root = str(Warehouse(warehouse).root)
    rivals = list(dict.fromkeys(each.strip() for given in against or () for each in given.split(",")))
    check_budgets(rivals)
    if name is not None or again is not None:
        name = check_name(f"{again}-again" if name is None else name)

    @cache
    def settings() -> Settings:
        """It loads torch, which can be done while Prefect's server starts."""
        if again is None:
            return api.configure(preset, config, changes)
        return api.settings_of(again, changes, warehouse=root)

    if dry_run:
        with progress.shown():
            estimate = api.dry_run(settings(), warehouse=root)
            dense = (
                api.dry_run(settings(), of_dense_rival=True, warehouse=root) if "params" in rivals else None
            )
        _print_estimate(estimate)
        if dense:
            print("\nThe rival params:")
            _print_estimate(dense)
        return
    with progress.shown(), prefect_server(meanwhile=settings, trains=True):
        name = name or api.default_name(settings())
        study = partial(
            api.run,
            settings(),
            name,
            seeds=seeds,
            against=rivals,
            control=control,
            memory=memory,
            keep_leaked=keep_leaked,
        )

        def concluded(report: Report) -> Conclusion:
            headline = api.headline(name, keep_leaked=keep_leaked, warehouse=root)
            return Conclusion({name: report.finding}, headline, [report])

        path, conclusion = run_as_flow("frequency-study", name, study, concluded, root, scheduler)
    conclude_with(conclusion.findings[name], path)


def sweep(
    file: Annotated[Path, Argument(metavar="SWEEP.toml", help="Settings, with a grid, arms or seeds.")],
    corpus: Annotated[str | None, Option(help="An ingested corpus.", show_default="the file's")] = None,
    name: Annotated[str | None, Option(help="What to call the sweep.", show_default="the file's")] = None,
    set: SetOption = None,
    keep_leaked: KeepLeakedOption = False,
    memory: MemoryOption = "4GB",
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Train a grid of runs against their controls, and compare them."""
    plan = api.read_sweep(file, changes_from(set, corpus), name)
    store = Warehouse(warehouse)
    store.root.mkdir(parents=True, exist_ok=True)
    with progress.shown(), prefect_server(trains=True):

        def concluded(result: SweepResult) -> Conclusion:
            if result.report is None:
                return Conclusion(failures=result.failures)
            findings = {plan.name: result.report.finding}
            return Conclusion(findings, result.table, [result.report], result.failures)

        study = partial(api.sweep, plan, keep_leaked=keep_leaked, memory=memory)
        result, conclusion = run_as_flow(
            "sweep", plan.name, study, concluded, str(store.root), scheduler, "steps"
        )
    if result.report:
        conclude_with(conclusion.findings[plan.name], result.report)
    if result.failures:
        listed = "".join(f"\n{name}: {why}" for name, why in result.failures.items())
        raise GramgapError(f"{len(result.failures)} of {len(plan.members)} runs failed.{listed}")


def _print_estimate(estimate: Estimate) -> None:
    fits = estimate.memory <= estimate.memory_available and estimate.disk <= estimate.disk_available
    more = "; --set data.tokens=none takes them all" if estimate.tokens < estimate.tokens_available else ""
    print(
        f"parameters  {estimate.backbone_parameters:,} in the backbone, "
        f"{estimate.table_parameters:,} in rows, {estimate.memory_parameters:,} more in memories\n"
        f"text        {estimate.tokens:,} of the corpus's {estimate.tokens_available:,} train tokens{more}\n"
        f"passes      {estimate.passes:.2f}, in {estimate.steps:,} steps\n"
        f"memory      {estimate.memory / 1e9:,.2f} GB on {estimate.device}, of "
        f"{estimate.memory_available / 1e9:,.1f} GB free\n"
        f"disk        {estimate.disk / 1e9:,.2f} GB at most, of "
        f"{estimate.disk_available / 1e9:,.1f} GB free\n"
        f"fits        {'yes' if fits else 'no: it would be refused'}"
    )
