"""Arithmetic on a pixel screen: a five-stage test of persistent state."""

from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from ...kernels.errors import require
from ...models import identity
from ...models.changes import changes
from ...models.curriculum.checks import CheckResult, run_self_checks
from ...models.curriculum.glyphs import glyph_distances
from ...models.curriculum.network import build_network
from ...models.curriculum.scoring import score
from ...models.curriculum.settings import CurriculumSettings
from ...models.curriculum.stages import held_out_trials
from ...models.curriculum.trainer import CurriculumTrainer
from ...models.runtime import torch_threads
from ...models.trainer import under
from ...warehouse.audits import NORMAL, store_audit
from ...warehouse.files import fingerprint
from ...warehouse.runs import RunWriter, writing_run
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from .. import progress
from ..presets import CURRICULA
from ..sections import converted
from .graph import IN_PROCESS, Runner, Step
from .training.checkpoints import checkpointed, load, save
from .trials import film_rows, score_rows, trial_sample

THREADS = 1  # a second gains a quarter on an idle machine, and loses tenfold on a busy one


def self_checks() -> list[CheckResult]:
    """Read the task's pixels back. Each check must also fire on a fault planted for it."""
    return run_self_checks()


def curriculum_name(settings: CurriculumSettings) -> str:
    presets = [name for name, preset in CURRICULA.items() if preset() == settings]
    return f"curriculum-{presets[0] if presets else fingerprint(changes(settings))[:6]}"


def curriculum(
    settings: CurriculumSettings,
    name: str | None = None,
    *,
    runner: Runner = IN_PROCESS,
    warehouse: WarehouseLike = None,
) -> Path:
    """What `gramgap curriculum` does. Returns the report's path."""
    from .reports import report

    name = name or curriculum_name(settings)
    train = Step("train", name, partial(train_curriculum, settings, name, warehouse=warehouse))
    probe = Step("probe", name, partial(audit_state, name, warehouse=warehouse), needs=[train])
    runner.run([train, probe])[probe]()
    return runner.do("report", name, partial(report, name, warehouse=warehouse))


def train_curriculum(settings: CurriculumSettings, name: str, *, warehouse: WarehouseLike = None) -> str:
    """Train through the stages, then score the network that did best on dev, once, on the test trials."""
    warehouse = Warehouse(warehouse)
    id = _key(warehouse, settings)
    warehouse.check_free("runs", name, id)
    checks = run_self_checks(rounds=10)
    require(all(each.passed for each in checks), "The task fails its self-checks. Run `gramgap self-check`.")
    dev = trial_sample(warehouse, "dev", held_out_trials("dev", settings.dev_trials))
    test = trial_sample(warehouse, "val", held_out_trials("test", settings.test_trials))
    facts = {
        "study": "curriculum",
        "config": asdict(settings),
        "code": identity.CURRICULUM.key,
        "seed": settings.seed,
        "torch": torch.__version__,
        "runtime": {"device": "cpu", "precision": "float32", "threads": THREADS},
        "checks": [asdict(each) for each in checks],
        "glyph_distance": {"minimum": min(glyph_distances()), "median": median(glyph_distances())},
    }
    with writing_run(warehouse, id, facts, [dev, test]) as writer:
        warehouse.give_name("runs", name, id)
        if writer is None:
            progress.note(f"{name} is already trained.")
        else:
            with torch_threads(THREADS):
                _train(settings, name, writer, dev, test)
    return name


def _key(warehouse: Warehouse, settings: CurriculumSettings) -> str:
    """Format 1 keyed a run by all of its settings. Its results are still those of version 1."""
    code = identity.CURRICULUM.key
    in_format_1 = fingerprint("curriculum", asdict(settings))
    return (
        in_format_1
        if code == "1" and warehouse.has("runs", in_format_1)
        else fingerprint("curriculum", changes(settings), code)
    )


def _train(settings: CurriculumSettings, name: str, writer: RunWriter, dev: Artefact, test: Artefact) -> None:
    trainer = CurriculumTrainer(settings)
    events: Any = checkpointed(writer, trainer)
    with progress.bar(f"train {name}", settings.steps) as update, closing(events):
        for event in events:
            dev_loss = event.dev and float(np.nanmean(event.dev.losses, dtype=np.float64))
            writer.add("steps", event.step, {"train_loss": event.loss, "val_loss": dev_loss})
            if event.dev:
                writer.add("answers", event.step, score_rows(event.dev)["answers"], dev)
            if event.step == settings.steps:
                trials = held_out_trials("test", settings.test_trials)
                scores = score(trainer.chosen, trials)
                for table, columns in [
                    *score_rows(scores).items(),
                    *(("films", f) for f in film_rows(trials, scores)),
                ]:
                    writer.add(table, event.step, columns, test)
            losses = progress.Losses(name, event.step, None, event.loss, dev_loss)
            update(event.step, f"stage {event.stage}, loss {event.loss:.3f}", losses)
    parameters = sum(each.numel() for each in trainer.chosen.parameters())
    writer.mark(chosen_step=trainer.chosen_step, parameters=parameters)
    save(writer, trainer.step, trainer.state())


def audit_state(name: str, *, warehouse: WarehouseLike = None) -> None:
    """Score the test trials with the state wiped at every tick of silence, as the pathway `state`."""
    warehouse = Warehouse(warehouse)
    run = warehouse.named("runs", name)
    settings = converted(CurriculumSettings, run["config"])
    network, trials = (
        build_network(settings.network, settings.seed),
        held_out_trials("test", settings.test_trials),
    )
    network.load_state_dict(under("chosen.", load(run, settings.steps)))
    sample = trial_sample(warehouse, "val", trials)
    with progress.bar(f"audit {name}"), torch_threads(THREADS):
        for condition in NORMAL, ("state", "zero"):
            store_audit(
                warehouse,
                run,
                settings.steps,
                sample,
                condition,
                lambda wipe=condition != NORMAL: score_rows(score(network, trials, wipe_in_silence=wipe)),
            )
