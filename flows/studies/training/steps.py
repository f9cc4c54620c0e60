"""The steps that count for some runs and train them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from ....warehouse.derived import budget_notice
from ....warehouse.jobs import Jobs
from ... import progress
from ..graph import Step
from .data import RunData
from .planning import Named
from .running import train_run


def training_steps(runs: Iterable[Named], jobs: Jobs) -> tuple[list[Step], dict[str, Step]]:
    """A count for each distinct data, then a training for each distinct run; and the latter by name."""
    by_id: dict[str, list[Named]] = defaultdict(list)
    for run in runs:
        by_id[run.plan.id].append(run)
    counts: dict[RunData, Step] = {}
    trains: dict[str, Step] = {}
    for alike in by_id.values():
        name, plan, _ = alike[0]
        records = {run.name: run.record for run in alike}
        if plan.data not in counts:
            counts[plan.data] = Step("count", plan.corpus.name, partial(plan.data.count, jobs))
            if notice := budget_notice(plan.warehouse, plan.corpus.artefact):
                progress.note(notice)
        parent = plan.settings.fork and trains.get(plan.settings.fork.run)
        needs = [counts[plan.data], *filter(None, [parent])]
        takes_any_gpu = plan.settings.train.device in ("auto", "cuda")
        trains |= dict.fromkeys(
            records, Step("train", name, partial(train_run, plan, records), needs, takes_any_gpu)
        )
    return [*counts.values(), *dict.fromkeys(trains.values())], trains
