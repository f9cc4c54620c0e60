"""Train one run, and store what the trainer yields."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

import torch

from ...models.gpt import GPT
from ...models.runtime import Runtime
from ...models.settings import Settings
from ...models.trainer import Step, Trainer
from ...warehouse.layout import writer_lock
from ...warehouse.relations import check_control
from ...warehouse.runs import RunWriter, checkpoints, is_finished, writing_run
from ...warehouse.store import Warehouse, WarehouseLike
from .. import progress
from ..analysis import analyse_run
from ..training.checkpoints import checkpointed, save
from ..training.data import Samples, source_corpus
from ..training.estimate import Estimate, estimate
from ..training.fork import shared_past
from ..training.naming import check_name_fits
from ..training.occupancy import store_occupancy
from ..training.plan import Plan


def dry_run(settings: Settings, *, warehouse: WarehouseLike = None) -> Estimate:
    """Parameters, memory, disk and passes, without training."""
    warehouse = Warehouse(warehouse)
    return estimate(warehouse, settings, source_corpus(warehouse, settings))


def train(
    settings: Settings,
    name: str,
    *,
    control: str | None = None,
    axes: Mapping[str, Any] | None = None,
    warehouse: WarehouseLike = None,
) -> str:
    """Train and probe, go on from the last checkpoint, or reuse the finished run. Returns `name`."""
    warehouse = Warehouse(warehouse)
    train_planned(plan_run(warehouse, settings, name, control), name, control, axes)
    analyse_run(warehouse, name)
    return name


def plan_run(warehouse: Warehouse, settings: Settings, name: str, control: str | None = None) -> Plan:
    check_control(name, control)
    alongside = [each for each in (name, settings.fork and settings.fork.run, control) if each]
    return check_run(Plan.of(warehouse, settings, alongside), name)


def check_run(plan: Plan, name: str) -> Plan:
    """Refuse a run that cannot be done, before anything of it is written."""
    warehouse, settings = plan.warehouse, plan.settings
    check_name_fits(plan, name)
    if not is_finished(warehouse, plan.id) and not warehouse.is_locked(writer_lock(plan.id)):
        estimate(warehouse, plan.resolved, plan.corpus).check()  # its own writer would hold the memory
        _ = plan.schedule  # checks the steps that the settings name
    if settings.fork:
        begun = warehouse.has_name("runs", name) and warehouse.has("runs", plan.id)
        if not (begun and checkpoints(warehouse.get("runs", plan.id))):
            shared_past(plan)
    return plan


def train_planned(
    plan: Plan, name: str, control: str | None = None, axes: Mapping[str, Any] | None = None
) -> str:
    warehouse, samples = plan.warehouse, plan.samples()
    plan.data.match()
    facts = plan.facts() | {"torch": str(torch.__version__)}
    with writing_run(warehouse, plan.id, facts, [plan.corpus.artefact, *samples.values()]) as writer:
        said = {key: value for key, value in {"control": control, "axes": axes}.items() if value is not None}
        warehouse.give_name("runs", name, plan.id, corpus=plan.corpus.name, **said)
        if writer is None:
            progress.note(f"{name} is already trained.")
        else:
            _train(plan, name, writer, samples)
    return name


def _train(plan: Plan, name: str, writer: RunWriter, samples: Samples) -> None:
    settings = plan.settings
    if not checkpoints(writer.run):
        writer.mark(runtime=asdict(plan.runtime))
        if settings.fork:
            parent, files = shared_past(plan)
            writer.inherit(
                parent, files, runtime=parent["runtime"], forked_from=[parent.id, settings.fork.step]
            )
    # Rounding depends on these, so a run that is resumed keeps the ones it began with.
    began_with = Runtime.choose(replace(settings.train, **writer.run["runtime"]))
    model = GPT(settings, plan.corpus.vocab_size, plan.table_counts())
    writer.mark(parameters=sum(each.numel() for each in model.parameters()))
    trainer = Trainer(model, plan.dataset, began_with)
    events: Any = checkpointed(writer, trainer, settings.train.checkpoints)
    with progress.bar(f"train {name}", plan.schedule.steps) as update, closing(events):
        for event in events:
            _store(writer, event, samples)
            update(event.step, f"epoch {event.epoch:.1f}, online loss {event.online.mean:.2f}")
            if event.step == plan.schedule.steps:
                store_occupancy(writer, plan, model)
    weights = {key: each for key, each in trainer.state().items() if not key.startswith("optimizer.")}
    save(writer, trainer.step, weights)  # the optimiser's state would double its size


def _store(writer: RunWriter, event: Step, samples: Samples) -> None:
    step, val = event.step, event.val_trace or event.probes.get("val")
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
