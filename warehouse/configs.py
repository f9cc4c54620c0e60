"""Configs by dotted key, and what the keys of a user's own mean, as far as their names and values show."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

SEED = re.compile(r"(^|[._-])seed$")
# Scoring one model again from another of these makes no further seed of its design.
SEED_OF_SCORING = re.compile(r"(^|[._-])(eval\w*|val\w*|test|probe|sampl\w+|gen\w*)[._-]seed$")
MEMORY = re.compile(r"(^|[._-])(mem|memor(y|ies)|tables?|hash(es)?|rows|matrices|\w*grams?)($|[._-])")
# Where a run writes and what it is called, which decide no loss.
BOOKKEEPING = re.compile(
    r"(^|[._-])(out|output|logs?|logging|save|ckpt|checkpoint|run|job|exp|experiment)[._-]?"
    r"(dir|path|folder|file|name|id)$|^(out|output|name|rank|local_rank)$|wandb"
)
OFF = ("none", "false", "off", "", "baseline", "control", "plain", "vanilla")


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested settings, by their lower-case dotted keys. An empty table is a leaf."""
    for key, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".lower(), value


def differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The dotted keys whose values differ, or that only one has."""
    ours, theirs = dict(dotted(ours)), dict(dotted(theirs))
    return [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]


def as_stored(config: Mapping[str, Any] | None) -> dict[str, Any]:
    """With its values as JSON can hold them."""
    return json.loads(json.dumps(dict(config or {}), default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def deciding(config: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key."""
    return {key: value for key, value in dotted(config) if not BOOKKEEPING.search(key)}


def split_seeds(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """The design, and the values of its seeds."""
    stated = deciding(config)
    design = {key: value for key, value in stated.items() if not SEED.search(key)}
    return design, [
        value for key, value in stated.items() if key not in design and not SEED_OF_SCORING.search(key)
    ]


def split_differences(
    ours: Mapping[str, Any], control: Mapping[str, Any], memory_keys: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The keys that differ: those that are the memory's, and the rest. A missing config says nothing."""
    ours, control = deciding(ours), deciding(control)
    keys = differing(ours, control) if ours and control else []
    named = tuple(f"{key.lower()}." for key in memory_keys)
    memory = [key for key in keys if MEMORY.search(key) or f"{key}.".startswith(named)]
    if not memory and len(off := [key for key in keys if str(control.get(key, 0)).lower() in OFF]) == 1:
        memory = off  # as in arm = "ours" against arm = "baseline"
    return memory, [key for key in keys if key not in memory]
