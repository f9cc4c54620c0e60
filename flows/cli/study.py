"""Commands that train: `run` and `sweep`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...kernels.errors import GramgapError
from .. import api, progress
from .options import KeepLeakedOption, MemoryOption, NameOption, SchedulerOption, SetOption, WarehouseOption
from .output import conclude

if TYPE_CHECKING:
    from ..training.estimate import Estimate


def run(
    config: Annotated[
        Path | None, Argument(metavar="[CONFIG.toml]", help="Settings over the preset's.")
    ] = None,
    preset: Annotated[str | None, Option(help="tiny, demo, blocks, dc or full.", show_default="demo")] = None,
    corpus: Annotated[str | None, Option(help="An ingested corpus.", show_default="the built-in one")] = None,
    name: NameOption = None,
    set: SetOption = None,
    again: Annotated[
        str | None,
        Option(metavar="RUN", help="Take a stored run's settings, and call the new one RUN-again."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what the run would take, and stop.")] = False,
    keep_leaked: KeepLeakedOption = False,
    memory: MemoryOption = "4GB",
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Count, train, probe and report, beside a control with no memory and a count baseline."""
    from ...warehouse.store import Warehouse, check_name
    from ..config import parse_pairs
    from ..orchestration.cluster import on_cluster
    from ..orchestration.planning import planned_study
    from ..orchestration.server import prefect_server

    changes = parse_pairs(set) | ({"corpus": corpus} if corpus else {})
    if again is None:
        settings = api.configure(preset, config, changes)
    elif preset or config:
        raise GramgapError(
            "--again takes all of a run's settings. Change them with --set, not a preset or file."
        )
    else:
        settings, name = api.settings_of(again, changes, warehouse=warehouse), name or f"{again}-again"
    if dry_run:
        with progress.shown():
            estimate = api.dry_run(settings, warehouse=warehouse)
        return _print_estimate(estimate)
    name, root = (
        check_name(api.default_name(settings) if name is None else name),
        str(Warehouse(warehouse).root),
    )

    with progress.shown(), prefect_server(meanwhile=partial(planned_study, settings, name, root)):
        from ..orchestration.study import frequency_study

        with on_cluster(frequency_study, scheduler, root) as flow:
            table, path = flow(settings, name, root, memory, bool(scheduler), keep_leaked)
    conclude(table, path, api.leak_summary(name, keep_leaked=keep_leaked, warehouse=root))


def sweep(
    file: Annotated[Path, Argument(metavar="SWEEP.toml", help="Settings, with a grid, arms or seeds.")],
    corpus: Annotated[str | None, Option(help="An ingested corpus.", show_default="the file's")] = None,
    name: Annotated[str | None, Option(help="What to call the sweep.", show_default="the file's")] = None,
    set: SetOption = None,
    keep_leaked: KeepLeakedOption = False,
    scheduler: SchedulerOption = None,
    warehouse: WarehouseOption = None,
) -> None:
    """Train a grid of runs against their controls, and compare them."""
    from ...warehouse.store import Warehouse
    from ..config import parse_pairs
    from ..orchestration.cluster import on_cluster
    from ..orchestration.server import prefect_server

    plan = api.read_sweep(file, parse_pairs(set) | ({"corpus": corpus} if corpus else {}), name)
    store = Warehouse(warehouse)
    store.root.mkdir(parents=True, exist_ok=True)
    with progress.shown(), prefect_server():
        from ..orchestration.sweep import sweep_flow

        flow = sweep_flow(plan, str(store.root), bool(scheduler), keep_leaked)
        with on_cluster(flow, scheduler, str(store.root), gpu=True) as flow:
            result = flow()
    if result.table is not None and result.report:
        first = result.table["run"][0]  # a sweep's runs mostly share their probes
        conclude(
            result.table, result.report, api.leak_summary(first, keep_leaked=keep_leaked, warehouse=store)
        )
    if result.failures:
        listed = "".join(f"\n{name}: {why}" for name, why in result.failures.items())
        raise GramgapError(f"{len(result.failures)} of {len(plan.members)} runs failed.{listed}")


def _print_estimate(estimate: "Estimate") -> None:
    fits = estimate.memory <= estimate.memory_available and estimate.disk <= estimate.disk_available
    more = "; --set data.tokens=none takes them all" if estimate.tokens < estimate.tokens_available else ""
    print(
        f"parameters  {estimate.backbone_parameters:,} in the backbone, "
        f"{estimate.table_parameters:,} in tables\n"
        f"text        {estimate.tokens:,} of the corpus's {estimate.tokens_available:,} train tokens{more}\n"
        f"passes      {estimate.passes:.2f}, in {estimate.steps:,} steps\n"
        f"memory      {estimate.memory / 1e9:,.2f} GB on {estimate.device}, of "
        f"{estimate.memory_available / 1e9:,.1f} GB free\n"
        f"disk        {estimate.disk / 1e9:,.2f} GB at most, of "
        f"{estimate.disk_available / 1e9:,.1f} GB free\n"
        f"fits        {'yes' if fits else 'no: it would be refused'}"
    )
