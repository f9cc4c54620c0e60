"""A stored run's plan, and its trained model."""

import shlex
from functools import partial
from pathlib import Path

from ....kernels.errors import GramgapError, require
from ....models import identity
from ....models.designs import Kind, Part
from ....models.model import LanguageModel
from ....models.trainer import under
from ....warehouse.corpus import Corpus
from ....warehouse.outdated import has_old_probe
from ....warehouse.runs import checkpoints
from ....warehouse.store import Warehouse
from ...config import from_config
from .checkpoints import load
from .data import RunData, data_settings
from .plan import Plan


def stored_plan(warehouse: Warehouse, name: str) -> Plan:
    run = warehouse.named("runs", name)
    require(run["study"] == "frequency", f"{name} was not trained by `gramgap run`, so it has no model here.")
    settings = from_config(run["config"], partial(same_code, warehouse, name))
    data = RunData(warehouse, data_settings(settings), Corpus.of_run(warehouse, name))
    return Plan(settings, data, run["runtime"]["precision"])


def same_code(warehouse: Warehouse, name: str, section: str, use: str, kind: Kind) -> Part:
    """A warehouse may be a stranger's, so nothing that it names is run until it is known to be unchanged."""
    use = warehouse.record("runs", name).get("uses", {}).get(section, use)
    try:
        part = Part.find(use, kind)
    except GramgapError as error:
        raise GramgapError(
            f"{name} needs the code of {section}. {error} If it has moved, repeat the command that trained "
            f"{name}, with its new place."
        ) from error
    if part.source:
        paths = (Path(file.path).resolve() for file in part.source.files.values())
        require(
            not any(path.is_relative_to(warehouse.root.resolve()) for path in paths),
            f"{use} lies inside the warehouse, and code is never run from there. Move it out.",
        )
        require(
            part.code == warehouse.named("runs", name).manifest.get("sources", {}).get(section),
            f"{use} has changed since {name} was trained, so it is refused for that run. Put the earlier "
            "code back, or train its config again under another name.",
        )
    return part


def trained_model(plan: Plan, name: str, step: int | None, device: str) -> tuple[LanguageModel, int]:
    """In eval mode, at a checkpoint: by default the last."""
    run = plan.warehouse.named("runs", name)
    require(run["state"] == "finished", f"{name} is not finished. Repeat the command that trains it.")
    kept = sorted(checkpoints(run))
    step = kept[-1] if step is None else step
    require(step in kept, f"{name} has checkpoints only at steps {kept}. train.checkpoints keeps others.")
    require(
        has_old_probe(run) or run["code"] == identity.LANGUAGE_MODEL.key,
        f"The model's code has changed since {name} was trained, so its weights would mean something "
        f"else. To train it again: gramgap run --again {shlex.quote(name)}",
    )
    model = plan.model()
    model.intervene(plan.schedule.before(step))
    model.load_state_dict(under("model.", load(run, step)))
    return model.to(device).eval(), step
