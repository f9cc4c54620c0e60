"""A sweep as one flow, with a subflow for each run."""

from functools import partial

from prefect import Flow

from ...warehouse.store import Warehouse
from ..api.study import Study
from ..api.sweeps import SweepResult, conclude
from ..sweep import Member, Sweep
from .study import train_study
from .tasks import flow, publish, task

member_flow = flow(name="train-with-control", flow_run_name="{name}")(train_study)


@task(task_run_name="{member.name}")
def train_member(member: Member, warehouse: str) -> None:
    planned = partial(
        Study.planned, member.settings, member.name, member.control, member.axes, warehouse=warehouse
    )
    member_flow(member.name, planned)


def sweep_flow(plan: Sweep, warehouse: str, submit: bool, keep_leaked: bool) -> Flow[[], SweepResult]:
    """The plan is no parameter of the flow, because Prefect caps the size of those."""

    @flow(name="sweep", flow_run_name=plan.name)
    def sweep() -> SweepResult:
        if submit:
            attempts = [train_member.submit(member, warehouse).result for member in plan.members]
        else:  # one after another on this thread, where Ctrl-C reaches the trainer
            attempts = [partial(train_member, member, warehouse) for member in plan.members]
        result = conclude(plan, attempts, Warehouse(warehouse), keep_leaked)
        if result.table is not None:
            publish(result.table, "Each run at its last probe, and its val loss against its control's")
        return result

    return sweep
