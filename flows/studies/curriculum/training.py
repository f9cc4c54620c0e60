"""One network: checked, trained through the stages, and scored once on the test trials."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, replace
from statistics import median
from typing import Any

import numpy as np
import torch

from ....kernels.errors import require
from ....models import identity
from ....models.changes import changes
from ....models.curriculum.checks import CheckResult, run_self_checks
from ....models.curriculum.glyphs import glyph_distances
from ....models.curriculum.isolation import check_design, check_isolated
from ....models.curriculum.network import build_network
from ....models.curriculum.readouts import read_out
from ....models.curriculum.scoring import score
from ....models.curriculum.settings import STACK, CurriculumSettings
from ....models.curriculum.stages import held_out_trials
from ....models.curriculum.trainer import CurriculumTrainer
from ....models.designs import sources_of
from ....models.runtime import torch_threads
from ....models.sources import blaming
from ....warehouse.files import fingerprint
from ....warehouse.outdated import LATER_CURRICULUM_SETTINGS, curriculum_config
from ....warehouse.runs import RunWriter, writing_run
from ....warehouse.store import Artefact, Warehouse, WarehouseLike
from ... import progress
from ...curriculum_config import as_config
from ..training.checkpoints import checkpointed, save
from .rows import film_rows, score_rows, trial_sample

THREADS = 1  # a second gains a quarter on an idle machine, and loses tenfold on a busy one


def self_checks() -> list[CheckResult]:
    """Read the task's pixels back. Each check must also fire on a fault planted for it."""
    return run_self_checks()


def train_curriculum(
    settings: CurriculumSettings,
    name: str,
    axes: Mapping[str, Any] | None = None,
    *,
    warehouse: WarehouseLike = None,
) -> str:
    """Train through the stages, then score the network that did best on dev, once, on the test trials."""
    warehouse, network = Warehouse(warehouse), settings.network
    id = run_id(warehouse, settings)
    warehouse.check_free("runs", name, id)
    record = {"variant": _key(replace(settings, seed=0))} | ({} if axes is None else {"axes": dict(axes)})
    record |= {"uses": {"network": network.use}} if network.source else {}
    with torch_threads(THREADS), blaming(sources_of([network])):
        facts = _facts(settings)
        dev = trial_sample(warehouse, "dev", held_out_trials("dev", settings.dev_trials))
        test = trial_sample(warehouse, "val", held_out_trials("test", settings.test_trials))
    with writing_run(warehouse, id, facts, [dev, test]) as writer:
        warehouse.give_name("runs", name, id, **record)
        if writer is None:
            progress.note(f"{name} is already trained.")
        else:
            with torch_threads(THREADS), blaming(sources_of([network])):
                _train(settings, name, writer, dev, test)
    return name


def run_id(warehouse: Warehouse, settings: CurriculumSettings) -> str:
    """Formats 1 to 4 keyed a run in two other ways. Their results are still those of version 1."""
    config = as_config(settings)
    earlier = {key: config[key] for key in config if key not in LATER_CURRICULUM_SETTINGS}
    by_network_s_name = changes(replace(settings, network=STACK)) | {"network": config["network"]}
    ids = fingerprint("curriculum", earlier), fingerprint("curriculum", by_network_s_name, "1")
    for id in ids if identity.CURRICULUM.key == "1" else ():
        if warehouse.has("runs", id) and curriculum_config(warehouse.get("runs", id)) == config:
            return id
    return _key(settings)


def _key(settings: CurriculumSettings) -> str:
    return fingerprint("curriculum", changes(settings), identity.CURRICULUM.key)


def _facts(settings: CurriculumSettings) -> dict[str, Any]:
    network = settings.network
    checks = [*run_self_checks(rounds=10), check_design(network, settings.seed)]
    failed = [each.check for each in checks if not each.passed]
    require(not failed, f"The curriculum fails its own check that {' and that '.join(failed)}.")
    return {
        "study": "curriculum",
        "config": as_config(settings),
        "code": identity.CURRICULUM.key,
        "sources": {"network": network.code} if network.source else {},
        "seed": settings.seed,
        "torch": torch.__version__,
        "runtime": {"device": "cpu", "precision": "float32", "threads": THREADS},
        "checks": [asdict(each) for each in checks],
        "glyph_distance": {"minimum": min(glyph_distances()), "median": median(glyph_distances())},
    }


def _train(settings: CurriculumSettings, name: str, writer: RunWriter, dev: Artefact, test: Artefact) -> None:
    trainer = CurriculumTrainer(settings)
    # Steps that a resumed run takes again are timed again, so it keeps their number too.
    timed_steps, timed_seconds = writer.run.manifest.get("timed", (0, 0.0))
    events: Any = checkpointed(writer, trainer)
    with progress.bar(f"train {name}", settings.steps) as update, closing(events):
        for event in events:
            timed_steps += 1
            timed_seconds += event.seconds
            dev_loss = event.dev and float(np.nanmean(event.dev.losses, dtype=np.float64))
            writer.add("steps", event.step, {"train_loss": event.loss, "val_loss": dev_loss})
            if event.dev:
                writer.add("answers", event.step, score_rows(event.dev)["answers"], dev)
                writer.mark(timed=[timed_steps, timed_seconds])
            if event.step == settings.steps:
                _test(trainer, writer, test)
            losses = progress.Losses(name, event.step, None, event.loss, dev_loss)
            update(event.step, f"stage {event.stage}, loss {event.loss:.3f}", losses)
    writer.mark(
        chosen_step=trainer.chosen_step,
        parameters=sum(each.numel() for each in trainer.chosen.parameters()),
        seconds=timed_seconds / timed_steps * settings.steps if timed_steps else None,
    )
    save(writer, trainer.step, trainer.state())


def _test(trainer: CurriculumTrainer, writer: RunWriter, sample: Artefact) -> None:
    settings, network = trainer.settings, trainer.chosen.eval()
    check_isolated(settings.network, network)  # training may have opened a path that was too faint before
    trials = held_out_trials("test", settings.test_trials)
    scores = score(network, trials)
    for table, columns in score_rows(scores).items():
        writer.add(table, trainer.step, columns, sample)
    for columns in film_rows(trials, scores):
        writer.add("films", trainer.step, columns, sample)
    for readout in read_out(network, build_network(settings.network, settings.seed), settings.test_trials):
        writer.add("readouts", trainer.step, readout._asdict())
