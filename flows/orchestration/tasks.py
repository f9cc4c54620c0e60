"""Steps as Prefect tasks. They pass names, never arrays, and the warehouse decides what is already done."""

from functools import partial
from pathlib import Path

import prefect
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from ...models.settings import Settings
from ...warehouse.corpus import Corpus
from ...warehouse.counts import count_corpus
from ...warehouse.store import Warehouse
from .. import api, progress
from ..training.plan import Plan, training_corpus

task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)
flow = partial(prefect.flow, persist_result=False, validate_parameters=False)


@task()
def ingest(settings: Settings, warehouse: str) -> str:
    return training_corpus(Warehouse(warehouse), settings).name


@task()
def count(corpus: str, order: int, warehouse: str) -> None:
    store = Warehouse(warehouse)
    with progress.bar(f"count {corpus}"):
        for with_target in False, True:
            count_corpus(store, Corpus.open(store, corpus), order, with_target=with_target)


@task()
def probe(settings: Settings, warehouse: str) -> None:
    """Draw the fixed samples and look up their r. The trainer scores them as it goes."""
    Plan.of(Warehouse(warehouse), settings).samples()


@task(task_run_name="train {name}")
def train(settings: Settings, name: str, warehouse: str, control: str | None = None) -> str:
    return api.train(settings, name, control=control, warehouse=warehouse)


@task()
def report(runs: list[str], warehouse: str) -> Path:
    return api.report(*runs, warehouse=warehouse)


def publish(rows: list[dict], description: str) -> None:
    """Show a headline table on the flow run's page."""
    create_table_artifact(rows, description=description)
