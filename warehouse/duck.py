"""Open DuckDB, in memory and quietly."""

from typing import Any

import duckdb

# It would download them.
NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=NO_EXTENSIONS | config)
    # In a Jupyter without ipywidgets the bar is off, and setting it at all is an error.
    if connection.execute("select current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("set enable_progress_bar = false")
    return connection
