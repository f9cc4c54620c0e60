"""What a trained network's state is worth to it."""

from functools import partial

from ....models.curriculum.network import build_network
from ....models.curriculum.scoring import score
from ....models.curriculum.settings import CurriculumSettings
from ....models.curriculum.stages import held_out_trials
from ....models.designs import sources_of
from ....models.runtime import torch_threads
from ....models.sources import blaming
from ....models.trainer import under
from ....warehouse.audits import NORMAL, store_audit
from ....warehouse.outdated import curriculum_config
from ....warehouse.store import Warehouse, WarehouseLike
from ... import progress
from ...curriculum_config import from_config
from ..training.checkpoints import load
from ..training.stored import same_code
from .rows import score_rows, trial_sample
from .training import THREADS


def audit_state(name: str, *, warehouse: WarehouseLike = None) -> None:
    """Score the test trials with the state wiped at every tick of silence, as the pathway `state`."""
    warehouse = Warehouse(warehouse)
    config = curriculum_config(warehouse.named("runs", name))
    audit_with(from_config(config, partial(same_code, warehouse, name)), name, warehouse)


def audit_with(settings: CurriculumSettings, name: str, warehouse: Warehouse) -> None:
    """With the settings that trained it, whose code may since have been edited on disk."""
    run = warehouse.named("runs", name)
    trials = held_out_trials("test", settings.test_trials)
    sample = trial_sample(warehouse, "val", trials)
    with progress.bar(f"audit {name}"), torch_threads(THREADS), blaming(sources_of([settings.network])):
        network = build_network(settings.network, settings.seed)
        network.load_state_dict(under("chosen.", load(run, settings.steps)))
        for condition in NORMAL, ("state", "zero"):
            store_audit(
                warehouse,
                run,
                settings.steps,
                sample,
                condition,
                lambda wipe=condition != NORMAL: score_rows(score(network, trials, wipe_in_silence=wipe)),
            )
