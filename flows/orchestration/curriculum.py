"""The curriculum as a flow."""

from pathlib import Path

import polars as pl

from ...models.curriculum.settings import CurriculumSettings
from .. import api
from .tasks import flow, publish, report, task

LADDER = (
    "select stage, criterion, threshold, accuracy, accuracy_low, accuracy_high, passed, wiped_accuracy, "
    "chance from stages"
)


@flow(name="curriculum", flow_run_name="{name}")
def curriculum(settings: CurriculumSettings, name: str, warehouse: str) -> tuple[pl.DataFrame, Path]:
    train(settings, name, warehouse)
    audit(name, warehouse)
    table = api.sql(LADDER, runs=[name], warehouse=warehouse)
    publish(table, "The final model on every stage's test trials")
    return table, report(name, warehouse)


@task(task_run_name="train {name}")
def train(settings: CurriculumSettings, name: str, warehouse: str) -> None:
    api.train_curriculum(settings, name, warehouse=warehouse)


@task()
def audit(name: str, warehouse: str) -> None:
    api.audit_state(name, warehouse=warehouse)
