"""Runs of earlier formats: how they are read today, and which gaps cannot be trusted."""

import re
import shlex
from typing import Any

from .store import Artefact

COSTS_SINCE = 4  # the format
# Before format 3, a run had these two memories.
MEMORIES_BEFORE_3 = "tables", "matrices"
# A run that does not state one of these was trained before it existed, and so at this value.
LATER_SETTINGS = {
    "model": {"backbone": "gpt2"},
    "train": {
        "optimizer": "adamw",
        "muon_lr": 0.02,
        "memory_rate": 1.0,
        "cooldown": 0.0,
        "clip": None,
        "deterministic": False,
    },
    "probe": {"for_search": False},
}
TABLES_SINCE_3 = {"second_moment": "each", "idle_decay": 0.0, "dropout": 0.0, "per_layer": False}
WEIGHTS_BEFORE_3 = {"memory": "memories.tables", "gate": "memories.tables.gate"} | {
    kind: f"memories.matrices.{kind}" for kind in "DC"
}
LATER_CURRICULUM_SETTINGS = {"optimizer": "soap", "weight_decay": None, "network_settings": {}}
LSTM_BEFORE_5 = {"hidden": 192, "layers": 1, "forget_bias": 0.0}


def full_config(run: Artefact) -> dict[str, Any]:
    """Of a run that `gramgap run` trained."""
    config = run["config"]
    later = LATER_SETTINGS | ({"tables": TABLES_SINCE_3} if run.format < 3 else {})
    return config | {section: added | config[section] for section, added in later.items()}


def curriculum_config(run: Artefact) -> dict[str, Any]:
    of_lstm = {"network_settings": LSTM_BEFORE_5} if run["config"]["network"] == "lstm" else {}
    return LATER_CURRICULUM_SETTINGS | of_lstm | run["config"]


def with_todays_names[T](arrays: dict[str, T]) -> dict[str, T]:
    """Of a checkpoint. A fork may hold one of an earlier format than its own, so the names must tell."""
    if "model.tokens.weight" not in arrays:
        # Before format 5, a curriculum had one optimiser.
        return {re.sub(r"^soap\.", "optimizer.", name): array for name, array in arrays.items()}
    renamed = {"step": arrays.pop("step")}
    for name, array in arrays.items():
        owner, first, rest = name.split(".", 2)
        renamed[f"{owner}.{WEIGHTS_BEFORE_3.get(first, f'backbone.{first}')}.{rest}"] = array
    return renamed


def has_old_probe(run: Artefact) -> bool:
    several_ranks = len(run.manifest.get("ranks", ())) > 1
    return run.format == 1 and (run["study"] == "frequency" or several_ranks)


def old_probe_notice(name: str, run: Artefact) -> str:
    if run["study"] != "frequency":
        return (
            f"{name} was probed the old way: batches that several ranks shared count once for each, which "
            "makes intervals too narrow. Record it again under another name."
        )
    return (
        f"{name} was probed the old way: train text was scored at other positions than it was trained at, "
        f"which can hide most of a gap. To train it again: gramgap run --again {shlex.quote(name)}"
    )
