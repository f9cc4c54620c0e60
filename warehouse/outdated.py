"""Runs of format 1 whose gaps cannot be trusted, and what to do about each."""

import shlex

from .store import Artefact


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
