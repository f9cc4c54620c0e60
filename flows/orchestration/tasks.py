"""How steps become Prefect tasks. They pass names, never arrays, and the warehouse decides what is done."""

from functools import partial
from pathlib import Path

import polars as pl
import prefect
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from .. import api

task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)
flow = partial(prefect.flow, persist_result=False, validate_parameters=False)


@task()
def report(run: str, warehouse: str) -> Path:
    return api.report(run, warehouse=warehouse)


def publish(table: pl.DataFrame, description: str) -> None:
    """Show a headline table on the flow run's page."""
    create_table_artifact(table.to_dicts(), description=description)
