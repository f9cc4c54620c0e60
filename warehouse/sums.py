"""Which stored sums stand for a run's rows. They are a short cut: without them, a query reads the rows."""

from .catalog import Catalog
from .files import fingerprint
from .store import Artefact

SUMS_OF = {"scores": "unit_sums", "trace": "trace_sums"}  # each table of rows, and the table of its sums
DEFINITION = 1  # raise it when the same rows would give other sums, as by a new rule for leaks
WORTH_SUMMING = 1 << 24  # bytes of rows; fewer are read in about the time that a query takes to plan


def sums_id(catalog: Catalog, run: Artefact, table: str) -> str:
    """Of all that decides them, so that sums of other rows, another order or other leaks are never found."""
    rows = sorted([file["sha256"], file["sample"]] for file in run.files_of(table).values())
    leaks = catalog.leaks(run) if table == "scores" else None  # a trace keeps its leaked documents
    return fingerprint("sums", DEFINITION, run.id, table, rows, catalog.order(run), leaks)


def stored_sums(catalog: Catalog, run: Artefact, table: str) -> Artefact | None:
    return catalog.find("sums", sums_id(catalog, run, table)) if table in tables_to_sum(run) else None


def tables_to_sum(run: Artefact) -> list[str]:
    if run["state"] != "finished":
        return []
    sizes = {table: sum(file["bytes"] for file in run.files_of(table).values()) for table in SUMS_OF}
    return [table for table, size in sizes.items() if size >= WORTH_SUMMING]
