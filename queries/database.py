"""DuckDB over a warehouse. A view or macro is created when a query first names it."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from ..kernels.errors import GramgapError, ReadError, first_line, require
from ..warehouse.catalog import Catalog, Row
from ..warehouse.duck import connect
from ..warehouse.sources import Sources, TableSource
from ..warehouse.store import Warehouse
from .bins import bin_definitions
from .parsing import EVERYTHING, literal, names_used

if TYPE_CHECKING:
    import polars as pl

POOLS = 2003
RESAMPLING = {"mix32", "replicate_means"}  # functions that are written in numpy


@cache
def definitions() -> dict[str, str]:
    """Each `.sql` file creates the view or macro that it is named after."""
    return {
        path.stem: path.read_text(encoding="utf-8") for path in (Path(__file__).parent / "sql").rglob("*.sql")
    }


class Database:
    """A snapshot of the warehouse, or of just some of its runs."""

    def __init__(
        self,
        warehouse: Warehouse,
        runs: Sequence[str] | None = None,
        *,
        order: int | None = None,
        bins: Sequence[int] | None = None,
        seed: int = 0,
        keep_leaked: bool = False,
    ) -> None:
        warehouse.require()
        self.catalog = Catalog(warehouse, runs, order, keep_leaked)
        self._sources = Sources(self.catalog).by_name()
        self._definitions = definitions() | bin_definitions(bins)
        self._seed = int(seed)
        self._created: set[str] = set()
        self._kept: set[str] = set()
        self._spill = tempfile.TemporaryDirectory(prefix="gramgap-")
        self.connection = connect(python_enable_replacements=False, temp_directory=self._spill.name)
        self.connection.execute(
            "set parquet_metadata_cache = true;"
            f"set variable pools = {POOLS}; set variable keep_leaked = {bool(keep_leaked)}"
        )

    def frame(
        self, query: str, parameters: Mapping[str, Any] | Sequence[Any] | None = None
    ) -> "pl.DataFrame":
        """Pass users' text in `parameters`, for `$name` or `?`."""
        import polars as pl

        try:
            names = names_used(query)
            self._create(self._definitions if EVERYTHING in names else names)
            result = self.connection.sql(query, params=parameters)
            if result is None:
                return pl.DataFrame()
            for column, times in Counter(result.columns).items():
                require(
                    times == 1,
                    f"The result has several columns named {column!r}. Rename all but one with AS.",
                )
            return pl.DataFrame(result)
        except duckdb.IOException as error:
            raise ReadError(self._explain(error)) from error
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise GramgapError(self._explain(error)) from error

    @property
    def has_read_probes(self) -> bool:
        return any(name.endswith(("_scores", "_matches")) for name in self._created)

    def keep(self, *views: str) -> None:
        """Compute views once, for all the queries that follow."""
        for view in (view for view in views if view not in self._kept):
            self._kept.add(view)
            self.frame(f"create table kept_{view} as from {view}")
            self.connection.execute(f"create or replace view {view} as from kept_{view}")

    def export(self, query: str, path: Path) -> int:
        """Write its rows as one Parquet file, which may be larger than memory. Gives their number."""
        self.frame(f"describe {query}")
        try:
            copy = f"copy ({query}) to {literal(str(path))} (format parquet, compression zstd)"
            return self.connection.execute(copy).fetchall()[0][0]
        except duckdb.Error as error:
            raise GramgapError(self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
            views = sorted(name for name, text in self._definitions.items() if f"create view {name} " in text)
            return f"{first_line(error)} The views are: {', '.join(views)}."
        return str(error)

    def _create(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._created:
                continue
            if name in self._sources:
                self._create_source(name, self._sources[name])
                self._created.add(name)
            elif name in self._definitions:
                self._created.add(name)
                self._create(names_used(self._definitions[name]))
                self.connection.execute(self._definitions[name])
            elif name in RESAMPLING:
                from .resampling import create_functions  # a query without intervals loads no numpy

                create_functions(self.connection, self._seed, POOLS)
                self._created |= RESAMPLING

    def _create_source(self, name: str, source: TableSource) -> None:
        rows = sorted(source.rows(), key=lambda row: row.get("layout", ()))
        facts = [
            {"file": file} | {fact: row.get(fact) for fact in source.facts} for file, row in enumerate(rows)
        ]
        shape = json.dumps([{"file": "uint64"} | source.facts])
        self.connection.execute(
            f"create table {name}_facts as select unnest(from_json({literal(json.dumps(facts))}, "
            f"'{shape}'), max_depth := 2)"
        )
        if not source.columns:
            select = f"select * exclude (file) from {name}_facts"
        elif not rows:
            empty = ", ".join(f"null::{type} as {column}" for column, type in source.columns.items())
            select = f"select {', '.join(source.facts)}, {empty} from {name}_facts where false"
        else:
            layouts = dict.fromkeys(row.get("layout", ()) for row in rows)
            select = " union all ".join(_scan(name, source, rows, layout) for layout in layouts)
        self.connection.execute(f"create view {name} as {select}")


def _scan(name: str, source: TableSource, rows: list[Row], layout: tuple[tuple[str, str], ...]) -> str:
    """Read the files that have one layout, each with its facts."""
    numbers = [number for number, row in enumerate(rows) if row.get("layout", ()) == layout]
    # DuckDB would read *, ? and [ in a path as a glob, and a key=value folder as a column.
    paths = ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", str(rows[number]["path"]))) for number in numbers)
    columns = [f"{dict(layout).get(column, column)} as {column}" for column in source.columns]
    return (
        f"select {', '.join([*source.facts, *columns])} from read_parquet([{paths}], hive_partitioning = "
        f"false) as files join {name}_facts on files.file_index + {numbers[0]} = file"
    )
