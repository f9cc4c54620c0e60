"""The finding of a run, or of several, as the report gives it. Nothing here writes, or loads torch."""

from ...kernels.errors import require
from ...queries.database import Database
from ...queries.findings.curriculum import curriculum_finding
from ...queries.findings.run import Finding, finding_of, with_caveat
from ...queries.findings.standings import Standings
from ...warehouse.relations import with_controls, with_retrains
from ...warehouse.store import Warehouse, WarehouseLike


def finding(*runs: str, keep_leaked: bool = False, warehouse: WarehouseLike = None) -> Finding:
    """Its `sentences`, `remarks`, `advice` and `table`. Several runs are ranked."""
    require(bool(runs), "Name at least one run. `gramgap runs` lists them.")
    warehouse = Warehouse(warehouse)
    database = Database(warehouse, with_controls(warehouse, runs), keep_leaked=keep_leaked)
    catalog = database.catalog
    if all(catalog.runs[name]["study"] == "curriculum" for name in runs):
        return curriculum_finding(Database(warehouse, with_retrains(warehouse, runs)), runs, {})
    for name in runs:
        require(bool(catalog.order(catalog.runs[name])), f"{name} has no corpus, so it has no rank.")
    if len(runs) == 1:
        database.keep("gap_intervals")
    found = finding_of(database, runs[0]) if len(runs) == 1 else Standings(database, runs).finding()
    return with_caveat(found, database, runs[0])
