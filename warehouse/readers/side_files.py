"""The files that other tools keep beside their shards, and what they say about which shards count."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...kernels.errors import GramgapError
from . import datatrove, dolma, megatron

SIDE_FILES = re.compile(r"state\.json|dataset_(infos?|dict)\.json|cache-\w+\.arrow|.*\.(pkl|ds\.loss)")
INDEXES = re.compile(r"\.(idx|ds\.index|ds\.metadata)$")


def is_side_file(path: Path) -> bool:
    return bool(SIDE_FILES.fullmatch(path.name))


def described_by(path: Path) -> list[Path]:
    """The shards that an index stands for. Any other file stands for itself."""
    if shard := dolma.shard_of(path):
        return [shard]
    if not INDEXES.search(path.name):
        return [path]
    data = path.with_suffix(".bin" if path.suffix == ".idx" else "")
    if data.exists():
        return [data]
    if path.suffix == ".idx" and (slices := megatron.slices_under(path)):
        return slices
    if path.suffix == ".metadata" and (shards := datatrove.merged_under(path)):
        return shards
    raise GramgapError(f"{path} describes {data}, which is missing. Copy it beside the index.")


def current_shards(paths: Iterable[Path]) -> list[Path]:
    """The same paths, less those that an earlier `save_to_disk` left beside a later one's."""
    paths = list(paths)
    saved: dict[Path, set[Path]] = {}
    for path in paths:
        if path.suffix == ".arrow":
            saved.setdefault(path.parent, set()).add(path)
    stale: set[Path] = set()
    for folder, shards in saved.items():
        splits = {folder.parent / name for name in _stated(folder.parent / "dataset_dict.json", "splits")}
        if folder not in splits and splits & saved.keys():
            stale |= shards
        elif listed := shards.intersection(_listed_shards(folder)):
            stale |= shards - listed
    return [path for path in paths if path not in stale]


def _listed_shards(folder: Path) -> list[Path]:
    state = folder / "state.json"
    if _stated(state, "_indices_data_files"):
        raise GramgapError(f"{state} selects rows through an index. Save it again after `flatten_indices()`.")
    try:
        listed = [folder / entry["filename"] for entry in _stated(state, "_data_files")]
    except (KeyError, TypeError) as error:
        raise GramgapError(f"{state} lists a shard without its file name. Save the dataset again.") from error
    if missing := [path for path in listed if not path.exists()]:
        raise GramgapError(f"{state} lists {missing[0].name}, which is missing. Copy or save it again.")
    return listed


def _stated(path: Path, key: str) -> list[Any]:
    if not path.is_file():
        return []
    try:
        return list(json.loads(path.read_bytes()).get(key) or [])
    except (ValueError, AttributeError, TypeError) as error:
        raise GramgapError(
            f"{path} is damaged, so nothing says which shards count. Save it again."
        ) from error
