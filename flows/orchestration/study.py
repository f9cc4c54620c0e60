"""The frequency study as a flow."""

from pathlib import Path
from typing import Any

import polars as pl

from ...models.settings import Settings
from ...warehouse.store import Warehouse
from .. import api
from ..training.plan import Plan, training_corpus
from .tasks import flow, publish, report, task


@flow(name="frequency-study", flow_run_name="{name}")
def frequency_study(settings: Settings, name: str, warehouse: str) -> tuple[pl.DataFrame, Path]:
    train_with_control(settings, name, warehouse)
    table = api.headline(name, warehouse=warehouse)
    publish(table, "The gap by bin of r, at the last probe")
    return table, report(name, warehouse)


def train_with_control(
    settings: Settings,
    name: str,
    warehouse: str,
    control: str | None = None,
    axes: dict[str, Any] | None = None,
) -> None:
    corpus = ingest(settings, warehouse)
    control = api.check_study(settings, name, control, warehouse=warehouse)
    count(corpus, settings.order, warehouse)
    probe(settings, warehouse)
    train(settings, name, warehouse, control, axes)
    if control:
        train(settings.without_memory(), control, warehouse)


@task()
def ingest(settings: Settings, warehouse: str) -> str:
    return training_corpus(Warehouse(warehouse), settings).name


@task()
def count(corpus: str, order: int, warehouse: str) -> None:
    for with_target in False, True:
        api.count(corpus, order, with_target=with_target, warehouse=warehouse)


@task()
def probe(settings: Settings, warehouse: str) -> None:
    """Draw the fixed samples and look up their r. The trainer scores them as it goes."""
    Plan.of(Warehouse(warehouse), settings).samples()


@task(task_run_name="train {name}")
def train(
    settings: Settings,
    name: str,
    warehouse: str,
    control: str | None = None,
    axes: dict[str, Any] | None = None,
) -> None:
    api.train(settings, name, control=control, axes=axes, warehouse=warehouse)
