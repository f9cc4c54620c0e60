"""Write what a run's rows add up to, for the views of gaps and of the trace to read instead."""

from pathlib import Path

from ..warehouse.store import Warehouse
from .database import Database

LEAST_MEMORY = 500_000_000  # below this DuckDB fails, where it would otherwise spill

# By table of rows. The trace's sums are in order of r, so that one r is found without reading the others.
QUERIES = {
    "scores": """
        select step, split, unit, r, sum(total)::bigint as total, sum(n)::bigint as n from unit_sums
        group by step, split, unit, r order by step, split, unit, r
    """,
    "trace": "select step, split, r, total, n from trace_sums order by r, split, step",
}


def write_sums(
    warehouse: Warehouse, run: str, order: int | None, table: str, memory: int, path: Path
) -> None:
    database = Database(warehouse, [run], order=order)
    database.connection.execute(f"set memory_limit = '{max(memory, LEAST_MEMORY)} bytes'")
    database.export(QUERIES[table], path)
