"""What is worked out from a stored run: its targets' matches, the count baseline, and sums of its losses."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...warehouse.baseline import add_baseline
from ...warehouse.baseline_run import name_baseline
from ...warehouse.catalog import Catalog
from ...warehouse.corpus import Corpus
from ...warehouse.derived import of_blocks
from ...warehouse.jobs import HERE, Jobs
from ...warehouse.layout import SUMS
from ...warehouse.matching.storing import store_matches
from ...warehouse.relations import baseline_of
from ...warehouse.store import Warehouse
from ...warehouse.sums import sums_id, tables_to_sum
from .. import progress
from .jobs import shown

if TYPE_CHECKING:
    from .training.data import RunData


def match_run(warehouse: Warehouse, name: str, jobs: Jobs = HERE) -> None:
    """Match the targets of its probes and audits against train, unless that is done."""
    catalog = Catalog(warehouse, [name])
    samples = [catalog.get("samples", use.sample) for use in catalog.uses(traced=False)]
    store_matches(warehouse, Corpus.of_run(warehouse, name), samples, shown(jobs, "probes"))


def analyse_run(
    warehouse: Warehouse, name: str, jobs: Jobs = HERE, named: bool = False, data: "RunData | None" = None
) -> None:
    """Match a finished run, and score its count baseline. Once `named`, that is the run `RUN-counts` too."""
    match_run(warehouse, name, jobs)
    run = warehouse.named("runs", name)
    text = Corpus.of_run(warehouse, name)
    if run["study"] == "frequency" and run["config"]["data"]["layout"] == "blocks":
        from ..config import without_parts
        from .training.data import RunData

        # A rival must not see text that the run did not.
        blocks: Any = (data or RunData(warehouse, without_parts(run["config"]), text)).dataset.training
        text = of_blocks(warehouse, text, blocks.occurrences, blocks.order)
    with progress.bar("count baseline"):
        add_baseline(warehouse, name, text, shown(jobs, "5-grams"))
    if named or baseline_of(warehouse, name):
        name_baseline(warehouse, name)


def sum_run(warehouse: Warehouse, name: str, jobs: Jobs = HERE, order: int | None = None) -> None:
    """Store the sums of a large run that is finished and matched, unless that is done."""
    catalog = Catalog(warehouse, [name], order)
    run = catalog.runs[name]

    def write(table: str, folder: Path) -> dict[str, Any]:
        from ...queries.summing import write_sums  # training alone needs no DuckDB

        with progress.bar(f"sum {table}"):
            write_sums(warehouse, name, order, table, jobs.budget, folder / SUMS)
        return {"run": run.id, "table": table, "order": catalog.order(run)}

    for table in tables_to_sum(run):
        warehouse.build("sums", sums_id(catalog, run, table), partial(write, table), [run])
