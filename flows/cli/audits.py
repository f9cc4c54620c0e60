"""`gramgap audit`."""

from typing import Annotated

from typer import Argument, Option

from .. import api, progress
from .options import KeepLeakedOption, WarehouseOption
from .output import conclude, show

AUDITS = (
    "select pathway, mode, n_targets, n_docs, delta, delta_low, delta_high, verdict from audits where step "
    "= coalesce(?, (select max(step) from stored_audits))"
)
AUDITS_OVER_SEEDS = (
    "select pathway, mode, seeds, n_docs, delta, delta_low, delta_high, verdict from audits_over_seeds where "
    "step = coalesce(?, (select max(step) from stored_audits))"
)
BENEFITS = (
    "select pathway as without, seeds, delta, delta_low, delta_high, verdict from benefits_over_seeds where "
    "variant = (select variant from stored_runs where run = ?) order by pathway"
)


def audit(
    run: Annotated[str, Argument(metavar="RUN")],
    pathway: Annotated[
        list[str] | None,
        Option(
            help="Such as D, C.1, trigram or D+C; may be repeated.", show_default="each, and all together"
        ),
    ] = None,
    mode: Annotated[
        list[str] | None, Option(help="zero, mean or resample; may be repeated.", show_default="zero")
    ] = None,
    step: Annotated[int | None, Option(help="The checkpoint.", show_default="the last")] = None,
    retrain: Annotated[
        list[str] | None, Option(metavar="PATHWAY", help="Also train without this; may be repeated.")
    ] = None,
    seeds: Annotated[int, Option(help="How many seeds to audit, and to retrain from.")] = 1,
    keep_leaked: KeepLeakedOption = False,
    warehouse: WarehouseOption = None,
) -> None:
    """Measure how far val loss rises when a memory cannot be read."""
    modes = [each for given in mode or ["zero"] for each in given.split(",")]
    with progress.shown():
        api.audit(run, pathway, modes, step=step, seeds=seeds, warehouse=warehouse)
        retrained = api.retrain(run, retrain, seeds, warehouse=warehouse) if retrain else []
        path = api.report(run, keep_leaked=keep_leaked, warehouse=warehouse)
    if retrained:
        show(api.sql(BENEFITS, [run], runs=retrained, keep_leaked=keep_leaked, warehouse=warehouse))
        print()
    table = api.sql(
        AUDITS_OVER_SEEDS if seeds > 1 else AUDITS,
        [step],
        runs=[run],
        keep_leaked=keep_leaked,
        warehouse=warehouse,
    )
    conclude(table, path, api.leak_summary(run, keep_leaked=keep_leaked, warehouse=warehouse))
