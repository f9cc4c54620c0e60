"""The frequency study as a flow."""

from pathlib import Path

import polars as pl

from ...models.settings import Settings
from .. import api
from .tasks import count, flow, ingest, probe, publish, report, train


@flow(name="train-with-control", flow_run_name="{name}")
def train_with_control(settings: Settings, name: str, warehouse: str) -> str:
    """A sweep's subflow."""
    return _train_with_control(settings, name, warehouse)


@flow(name="frequency-study", flow_run_name="{name}")
def frequency_study(settings: Settings, name: str, warehouse: str) -> tuple[pl.DataFrame, Path]:
    run = _train_with_control(settings, name, warehouse)
    table = api.headline(run, warehouse=warehouse)
    publish(table.to_dicts(), "Gap by bin of r at the last probe")
    return table, report([run], warehouse)


def _train_with_control(settings: Settings, name: str, warehouse: str) -> str:
    corpus = ingest(settings, warehouse)
    count(corpus, settings.order, warehouse)
    probe(settings, warehouse)
    control = api.control_name(settings, name)
    run = train(settings, name, warehouse, control)
    if control:
        train(settings.without_memory(), control, warehouse)
    return run
