"""From the paths, folders and globs that a user names to files of known format, in natural order."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from glob import glob
from pathlib import Path
from typing import NamedTuple

from ...kernels.errors import GramgapError
from .formats import FORMATS, recognise

# What other tools keep beside their shards, and hidden files.
SIDE_FILES = re.compile(
    r"(^|/)(\.|__MACOSX/)|(^|/)(state\.json|dataset_(infos?|dict)\.json|cache-\w+\.arrow)$|\.(pkl|ds\.loss)$"
)
INDEXES = re.compile(r"\.(idx|ds\.index|ds\.metadata)$")


class File(NamedTuple):
    path: Path
    format: str


def natural(path: Path) -> tuple[list[str | int], Path]:
    """Orders shard_2 before shard_10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def discover(
    names: Iterable[str | os.PathLike[str]], format: str | None, fallback: str | None
) -> tuple[list[File], Counter[str]]:
    """The files, and how many others were left out and why. `fallback` is for a file without marks."""
    files: dict[Path, File] = {}
    skipped: Counter[str] = Counter()
    for name in names:
        for path in _matches(Path(name).expanduser()):
            found = _in_folder(path, format, skipped) if path.is_dir() else [_named(path, format, fallback)]
            files |= {file.path.absolute(): file for file in found}
    return list(files.values()), skipped


def _matches(path: Path) -> list[Path]:
    # A name that exists is never a pattern, and nor is a folder above one: exp[1]/shard_*.bin.
    if path.exists() and not INDEXES.search(path.name):
        return [path]
    root = next((folder for folder in path.parents if folder.exists()), Path())
    found = [root / name for name in glob(str(path.relative_to(root)), root_dir=root, recursive=True)]  # noqa: PTH207
    found = found or [index for index in (path, Path(f"{path}.idx")) if index.exists()]  # a Megatron prefix
    if not found:
        raise GramgapError(f"No file or folder matches {path}. Check the path.")
    return sorted(set(map(_indexed_by, found)), key=natural)


def _indexed_by(path: Path) -> Path:
    if not INDEXES.search(path.name):
        return path
    data = path.with_suffix(".bin" if path.suffix == ".idx" else "")
    if not data.exists():
        raise GramgapError(f"{path} describes {data}, which is missing. Copy it beside the index.")
    return data


def _named(path: Path, format: str | None, fallback: str | None) -> File:
    if not path.is_file():
        raise GramgapError(
            f"{path} is a pipe or device, and a corpus is read twice. Save it to a file first."
        )
    if format := format or recognise(path) or fallback:
        return File(path, format)
    raise GramgapError(f"Nothing in {path} tells its format. Give --format: {', '.join(FORMATS)}.")


def _in_folder(folder: Path, format: str | None, skipped: Counter[str]) -> list[File]:
    found: dict[Path, str | None] = {}
    for root, _, names in os.walk(folder, onerror=_raise, followlinks=True):
        for path in (Path(root, name) for name in names):
            of_dolma = path.name.endswith(".csv.gz") and path.with_suffix("").with_suffix(".npy").exists()
            if of_dolma or SIDE_FILES.search(path.relative_to(folder).as_posix()):
                skipped["hidden files and other tools' side files"] += 1
            else:
                path = _indexed_by(path)
                found[path] = recognise(path) if path.is_file() else None
    formats = {
        kind for path, kind in found.items() if kind and (kind, path.stem.lower()) != ("text", "readme")
    } or set(filter(None, found.values()))
    if format is None and len(formats) != 1:
        held = (
            f"files in several formats: {', '.join(sorted(formats))}"
            if formats
            else "no file of a known format"
        )
        raise GramgapError(f"{folder} holds {held}. Name the files with a glob, or choose with --format.")
    chosen = format or formats.pop()
    # A format that the user names also claims the files without marks, or all if none shows it.
    takes = {chosen} if format is None else {chosen, None} if chosen in formats else {*formats, None}
    paths = sorted((path for path, kind in found.items() if kind in takes), key=natural)
    skipped[f"files in a folder that are not {chosen}"] += len(found) - len(paths)
    words = {word for path in paths for word in re.findall("[a-z]+", str(path.relative_to(folder)).lower())}
    if chosen != "text" and "train" in words and words & {"val", "valid", "validation", "test"}:
        raise GramgapError(
            f"{folder} holds both train files and held-out ones. Name each side, as in "
            f"--train '{folder}/*train*' --val '{folder}/*val*'."
        )
    return [File(path, chosen) for path in paths]


def _raise(error: OSError) -> None:
    raise error
