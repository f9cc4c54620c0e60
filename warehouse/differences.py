"""What sets two runs apart: their memories, and whatever else would be credited to those."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .configs import SEED, deciding, differing, split_differences
from .outdated import MEMORIES_BEFORE_3, full_config
from .relations import FROM_ELSEWHERE
from .store import Artefact

# What decides no loss, or is compared by what it resolves to.
BOOKKEEPING = ("corpus", "builtin.", "data.tokens", "fork", "probe.", "train.checkpoints", "train.precision")


class Differences(NamedTuple):
    switches: list[str]  # the keys of a user's config that stand for the memory
    confounds: list[str]  # all else that differs, and would be credited to the memory


def differences(run: Artefact, record: Mapping[str, Any], control: Artefact) -> Differences:
    """What sets a run apart from its control."""
    others = ["corpus"] if run.manifest.get("corpus_id") != control.manifest.get("corpus_id") else []
    if not are_of_one_kind(run, control):
        return Differences([], others)
    if run["study"] == "frequency":
        return Differences([], others + _trained_apart(run, control))
    switches, rest = split_differences(run["config"], control["config"], record.get("memory_keys", ()))
    return Differences(switches, others + rest)


def are_of_one_kind(run: Artefact, other: Artefact) -> bool:
    """Whether their configs can be compared, key by key."""
    return run["study"] == other["study"] or {run["study"], other["study"]} <= {*FROM_ELSEWHERE}


def less_seeds(run: Artefact, keys: Sequence[str]) -> list[str]:
    """An interval over seeds covers a difference in those."""
    is_stated = run["study"] in FROM_ELSEWHERE
    return [key for key in keys if not (SEED.search(key) if is_stated else key == "seed")]


def all_differences(run: Artefact, other: Artefact) -> list[str]:
    """Whatever sets any two runs apart, their memories included."""
    corpus = ["corpus"] if run.manifest.get("corpus_id") != other.manifest.get("corpus_id") else []
    if not are_of_one_kind(run, other):
        return [*corpus, "study"]
    if run["study"] != "frequency":
        return corpus + differing(deciding(run["config"]), deciding(other["config"]))
    ours, theirs = deciding_config(run), deciding_config(other)
    sections = [name for name in {**ours, **theirs} if (name in ours) != (name in theirs)]
    ignored = (*BOOKKEEPING, *(f"{name}." for name in sections))
    keys = [key for key in differing(ours, theirs) if not key.startswith(ignored) and key not in sections]
    return corpus + sections + keys + differing(_resolved(run), _resolved(other))


def _resolved(run: Artefact) -> dict[str, Any]:
    return {"precision": run["runtime"]["precision"], "code": run.manifest.get("code")}


def _trained_apart(run: Artefact, control: Artefact) -> list[str]:
    resolved = _resolved(run), _resolved(control)
    if control["variant"] in run["retrains"].values() and control["seed"] == run["seed"]:
        return differing(*resolved)
    memories = [name for each in (run, control) for name in each.manifest.get("memories", MEMORIES_BEFORE_3)]
    of_memories = "train.memory_rate", *(f"{name}." for name in memories)
    ignored = BOOKKEEPING if control["retrains"] else (*BOOKKEEPING, *of_memories)
    keys = differing(deciding_config(run), deciding_config(control))
    return [key for key in keys if not key.startswith(ignored)] + differing(*resolved)


def deciding_config(run: Artefact) -> dict[str, Any]:
    return with_code(full_config(run), run.manifest.get("sources", {}))


def with_code(config: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, Any]:
    """With what a user's code does in place of where it lies."""
    config = dict(config)
    for section, code in sources.items():
        if section == "backbone":
            config["model"] = config["model"] | {"backbone": code}
        else:
            config[section] = {key: value for key, value in config[section].items() if key != "use"} | {
                "code": code
            }
    return config
