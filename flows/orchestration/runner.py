"""A study as a flow run, with a task for each step."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from functools import cached_property, partial
from typing import Any, Literal

from prefect.context import TaskRunContext

from ..studies.graph import Outcome, Runner, Step, performed, retried
from ..studies.jobs import PHASES
from .cluster import on_cluster
from .conclusions import Conclusion
from .page import FlowPage, flow_page, task_run
from .tasks import flow, submitter, task
lazy from .worker_progress import WorkerProgress

Spread = Literal["steps", "jobs"] | None  # what a cluster is given


def _call(work: Callable[[], Any]) -> Any:
    """Work travels as a callable, which neither Prefect nor Dask looks inside."""
    context = TaskRunContext.get()
    token = task_run.set(context.task_run.id if context else None)
    try:
        return work()
    finally:
        task_run.reset(token)


def _task(kind: str, name: str) -> Any:
    return task(name=kind, task_run_name=_literally(name))(_call)


def _literally(name: str) -> str:
    """Prefect takes a name for a template."""
    return name.replace("{", "{{").replace("}", "}}")


class TaskRunner(Runner):
    """Make it inside a flow. It submits from there, or each job would carry its parent task along."""

    def __init__(self, spread: Spread, page: FlowPage) -> None:
        self.spread, self.page, self.in_flow = spread, page, copy_context()
        if spread == "jobs":
            self.map = self._submit_jobs

    def run(self, steps: Iterable[Step], keep_going: bool = False) -> dict[Step, Outcome]:
        steps = list(steps)
        self.page.expect([step.name for step in steps if step.kind != "ingest"])  # ingest precedes the plan
        return super().run(steps, keep_going)

    def start(self, step: Step) -> Outcome:
        as_task = _task(step.kind, step.name)
        work = partial(performed, step.name, step.work)
        if self.spread == "steps" and step.kind not in ("ingest", "report"):
            return self._workers.submit(as_task, work)
        result = as_task(work)
        return lambda: result

    def gpus(self) -> list[str]:
        return [] if self.spread == "steps" else super().gpus()

    @cached_property
    def _workers(self) -> WorkerProgress:
        return WorkerProgress(submitter().client)

    def _submit_jobs(self, work: Callable[[Any], Any], jobs: list[Any]) -> Iterator[Any]:
        step, futures = TaskRunContext.get(), []
        for number, job in enumerate(jobs, 1):
            name = f"{PHASES[work.__name__]} {number} of {len(jobs)}"
            as_task = _task("job", f"{step.task_run.name}: {name}" if step else name)
            futures.append(self.in_flow.run(as_task.submit, partial(retried, partial(work, job))))
        while futures:  # a result that has been taken is not kept
            yield futures.pop(0).result()


class _KeptHere[**P, R]:
    """A part of a flow that does not travel. Prefect sends the whole flow with each task, though no worker
    runs it, and a closure over a lazy import cannot be pickled."""

    def __init__(self, work: Callable[P, R]) -> None:
        self.work = work

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.work(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_as_flow[T](
    kind: str,
    name: str,
    study: Callable[..., T],
    conclude: Callable[[T], Conclusion],
    warehouse: str,
    scheduler: str | None = None,
    spread: Spread = "jobs",
) -> tuple[T, Conclusion]:
    """`study` takes a `runner`. Gives its result, and the conclusion that its page shows."""
    study, conclude = _KeptHere(study), _KeptHere(conclude)

    @flow(name=kind, flow_run_name=_literally(name))
    def watched(warehouse: str) -> tuple[T, Conclusion]:
        with flow_page(kind, name) as page:
            result = study(runner=TaskRunner(spread if scheduler else None, page), warehouse=warehouse)
            page.conclude(conclusion := conclude(result))
        return result, conclusion

    with on_cluster(watched, scheduler, warehouse, gpu=spread == "steps") as bound:
        return bound(warehouse)
