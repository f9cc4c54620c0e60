"""From the paths, folders and globs that a user names to files of known format, each real file once."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ...kernels.errors import GramgapError
from . import dolma, megatron
from .compression import COMPRESSED
from .folders import SECOND_PATHS, files_in
from .formats import FORMATS, File, recognise
from .side_files import current_shards, described_by, is_side_file
from .walking import each_once, identity, matching, natural


def discover(
    names: Iterable[str | os.PathLike[str]], format: str | None, fallback: str | None
) -> tuple[list[File], Counter[str]]:
    """The files, and how many others were left out and why. `fallback` is for a file without marks."""
    found: list[File] = []
    skipped: Counter[str] = Counter()
    for name in names:
        for path in _matches(Path(name).expanduser()):
            found += files_in(path, format, skipped) if path.is_dir() else [_named(path, format, fallback)]
    formats = dict(reversed(found))
    paths = list(dict.fromkeys(file.path for file in found))
    current = current_shards(paths)
    skipped["shards left by an earlier save_to_disk"] += len(paths) - len(current)
    files = [File(path, formats[path]) for path in each_once(current)]
    skipped[SECOND_PATHS] += len(current) - len(files)
    _refuse_compressed_copies(files)
    return [_with_borders(file) for file in _slices_joined(files)], +skipped


def _matches(path: Path) -> list[Path]:
    # A name that exists is never a pattern, and nor is a folder above one: exp[1]/shard_*.bin.
    if path.exists():
        return described_by(path)
    root = next((folder for folder in path.parents if folder.exists()), Path())
    found = matching(root, path.relative_to(root))
    found = [each for each in found if not is_side_file(each)] or found
    if not found and Path(f"{path}.idx").exists():  # a Megatron prefix
        found = [Path(f"{path}.idx")]
    if not found:
        raise GramgapError(f"No file or folder matches {path}. Check the path.")
    return sorted({data for each in found for data in described_by(each)}, key=natural)


def _named(path: Path, format: str | None, fallback: str | None) -> File:
    if not path.exists():
        raise GramgapError(f"{path} is a link to a file that is missing. Mend or remove the link.")
    if not path.is_file():
        raise GramgapError(
            f"{path} is a pipe or device, and a corpus is read twice. Save it to a file first."
        )
    if format := format or recognise(path) or fallback:
        return File(path, format)
    raise GramgapError(f"Nothing in {path} tells its format. Give --format: {', '.join(FORMATS)}.")


def _refuse_compressed_copies(files: list[File]) -> None:
    """Unpacking often leaves the archive behind, and reading both would double every r."""
    unpacked: dict[Path, Path] = {}
    for path, _ in files:
        name = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
        if (first := unpacked.setdefault(name.absolute(), path)) != path:
            raise GramgapError(
                f"{first} and {path.name} are named as copies of one file, so its text would count twice. "
                "Name one kind with a glob, or rename one if they differ."
            )


def _slices_joined(files: list[File]) -> list[File]:
    """The slices of one Megatron .bin are one file, for which the first stands."""
    named = {identity(file.path) for file in files}
    joined = []
    for file in files:
        parts = megatron.parts_of(file.path) if file.format == "megatron" else [file.path]
        if missing := [part for part in parts if identity(part) not in named]:
            raise GramgapError(
                f"{file.path} is a slice of the tokens that {megatron.index_of(file.path).name} describes, "
                f"and so is {missing[0].name}. Name the index to read them all, or give --format raw."
            )
        if identity(file.path) == identity(parts[0]):
            joined.append(file)
    return joined


def _with_borders(file: File) -> File:
    shard = dolma.shard_of(dolma.borders_of(file.path)) if file.format == "raw" else None
    if shard and identity(shard) == identity(file.path):
        return File(file.path, "dolma")
    return file
