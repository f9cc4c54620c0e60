"""Train one run, and store what the trainer yields."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ....models.checking.own import check_trained
from ....models.model import LanguageModel
from ....models.probe import Scores
from ....models.runtime import Runtime
from ....models.trainer import Trainer, TrainingEvent
from ....warehouse.outdated import COSTS_SINCE
from ....warehouse.runs import RunWriter, checkpoints, writing_run
from ... import progress
from .checkpoints import checkpointed, save
from .data import Samples
from .fork import shared_past
from .plan import Plan
from .stopwatch import Stopwatch


def train_run(plan: Plan, names: Mapping[str, Mapping[str, Any]]) -> str:
    """Train, go on from the last checkpoint, or reuse the run. Each name has its record. Gives the id."""
    warehouse, samples, (name, *_) = plan.warehouse, plan.data.samples, names
    facts = plan.facts() | {"torch": str(torch.__version__)}
    uses = {section: part.use for section, part in plan.settings.parts.items() if part.source}
    with writing_run(warehouse, plan.id, facts, [plan.corpus.artefact, *plan.data.probes]) as writer:
        said: dict[str, Any] = {"uses": uses} if uses else {}
        if writer is None and warehouse.get("runs", plan.id).format < COSTS_SINCE:
            said |= plan.costs
        for each, record in names.items():  # code may move, and a finished run's manifest never changes
            warehouse.give_name("runs", each, plan.id, corpus=plan.corpus.name, **record, **said)
        if writer is None:
            progress.note(f"{name} is already trained.")
        else:
            _train(plan, name, writer, samples)
    return plan.id


def _train(plan: Plan, name: str, writer: RunWriter, samples: Samples) -> None:
    settings, steps = plan.settings, plan.schedule.steps
    if not checkpoints(writer.run):
        writer.mark(runtime=asdict(plan.runtime))
        if settings.fork:
            plan.data.store_traced()  # the rows that it inherits are of these
            parent, files = shared_past(plan)
            writer.inherit(
                parent, files, runtime=parent["runtime"], forked_from=[parent.id, settings.fork.step]
            )
    # Rounding depends on these, so a run that is resumed keeps the ones it began with.
    began_with = Runtime.choose(replace(settings.train, **writer.run["runtime"]))
    writer.meanwhile(partial(_store_traced, writer, plan))
    writer.mark(**plan.costs)
    model, stopwatch = plan.model(), Stopwatch()

    def notify(text: str) -> None:
        progress.note(text)
        writer.mark(slowed_by=text)

    trainer = Trainer(model, plan.data.dataset, began_with, notify)
    events: Any = checkpointed(writer, trainer, settings.train.checkpoints)
    val_status = ""  # the latest, since not every step has one
    with progress.bar(f"train {name}", steps) as update, closing(events):
        for event in events:
            stopwatch.lap(event)
            _store(writer, event, samples)
            val = _val(event)
            losses = progress.Losses(name, event.step, event.epoch, event.online.mean, val and val.mean)
            val_status = f", val loss {losses.val_loss:.2f}" if val else val_status
            update(
                event.step,
                f"epoch {event.epoch:.1f}, online loss {losses.online_loss:.2f}{val_status}",
                losses,
            )
            if event.step == steps:
                writer.mark(seconds=steps * stopwatch.seconds_a_step)
                _store_occupancy(writer, steps, model)
                if model.sources:
                    check_trained(model, plan.data.dataset.training, began_with)
    weights = {key: each for key, each in trainer.state().items() if not key.startswith("optimizer.")}
    save(writer, trainer.step, weights)  # the optimiser's state would double its size


def _store_traced(writer: RunWriter, plan: Plan) -> None:
    needs = writer.run.manifest["needs"]
    if more := [
        ["samples", each.id] for each in plan.data.store_traced() if ["samples", each.id] not in needs
    ]:
        writer.mark(needs=needs + more)


def _val(event: TrainingEvent) -> Scores | None:
    return event.val_trace or event.probes.get("val")


def _store(writer: RunWriter, event: TrainingEvent, samples: Samples) -> None:
    step, val = event.step, _val(event)
    writer.add(
        "steps", step, {"epoch": event.epoch, "train_loss": event.online.mean, "val_loss": val and val.mean}
    )
    for split, scores in ("train", event.online), ("val", val):
        if scores and scores.rms:
            columns = {"split": split, "pathway": list(scores.rms), "rms": list(scores.rms.values())}
            writer.add("injections", step, columns)
    traced = {"train": event.online, "val": event.val_trace} if event.val_trace else {}
    for table, by_split in ("scores", event.probes), ("trace", traced):
        for split, scores in by_split.items():
            writer.add(table, step, {"idx": scores.idx, "loss": scores.losses}, samples[table, split])
            if scores.guessed is not None:
                writer.add(
                    "guesses", step, {"idx": scores.idx, "guessed": scores.guessed}, samples[table, split]
                )


def _store_occupancy(writer: RunWriter, step: int, model: LanguageModel) -> None:
    for name, memory in model.by_name.items():
        for part, sharing in memory.occupancy().items():
            contexts, buckets = np.unique(sharing, return_counts=True)
            columns = {"pathway": model.pathway_name(name, part), "contexts": contexts, "buckets": buckets}
            writer.add("occupancy", step, columns)
