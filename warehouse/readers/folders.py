"""Which files in a folder are the corpus."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ...kernels.errors import GramgapError
from .compression import COMPRESSED
from .formats import File, recognise
from .side_files import described_by, is_side_file
from .walking import each_once, identity, is_hidden, natural, walk

SECOND_PATHS = "second paths to one file"
# What stands beside a corpus or a program, and never tells what kind of folder it is in.
PAPERWORK = re.compile(
    r"(readme|licen[cs]e|copying|notice|authors|changelog|changes|contributing|requirements|cmakelists)\b",
    re.IGNORECASE,
)


def files_in(folder: Path, format: str | None, skipped: Counter[str]) -> list[File]:
    found: dict[Path, str | None] = {}
    for inner, names in walk(folder):
        hidden = any(map(is_hidden, inner.relative_to(folder).parts))
        for name in names:
            if hidden or is_hidden(name) or is_side_file(inner / name):
                skipped["hidden files and other tools' side files"] += 1
                continue
            for path in described_by(inner / name):
                found[path] = recognise(path) if path.is_file() else None
    distinct = _distinct(found)
    skipped[SECOND_PATHS] += len(found) - len(distinct)
    found = {path: found[path] for path in distinct}
    chosen = format or _only_format(folder, found)
    paths = [path for path, kind in found.items() if kind == chosen]
    if format is None:
        _check_nothing_is_passed_over(folder, chosen, paths, [path for path in found if not found[path]])
    else:
        paths += _claimed(format, found)
    skipped[f"files in a folder that are not {chosen}"] += len(found) - len(paths)
    return [File(path, chosen) for path in sorted(paths, key=natural)]


def _distinct(found: dict[Path, str | None]) -> list[Path]:
    """Of two paths to a file, the one with marks stays: a download cache links a.jsonl to a bare hash."""
    marked = each_once(path for path, kind in found.items() if kind)
    known = set(map(identity, marked))
    unmarked = [path for path, kind in found.items() if not kind]
    return marked + [path for path in unmarked if not path.exists() or identity(path) not in known]


def _formats(found: dict[Path, str | None]) -> set[str]:
    telling = {kind for path, kind in found.items() if kind and not (kind == "text" and _is_paperwork(path))}
    return telling or set(filter(None, found.values()))


def _only_format(folder: Path, found: dict[Path, str | None]) -> str:
    formats = _formats(found)
    if len(formats) == 1:
        return formats.pop()
    held = (
        f"files in several formats: {', '.join(sorted(formats))}" if formats else "no file of a known format"
    )
    raise GramgapError(
        f"{folder} holds {held}. Name the files with a glob, or choose with --format. "
        "--format text reads source code too."
    )


def _claimed(format: str, found: dict[Path, str | None]) -> list[Path]:
    """A format that the user names also takes the files without marks, or all files if none shows it."""
    shown = _formats(found)
    kinds = {None} if format in shown else {None, *shown}
    paths = [path for path, kind in found.items() if kind in kinds and path.is_file()]
    if format != "text":
        return paths
    texts = [path for path in paths if _is_compressed(path) or not _is_binary(path)]
    return texts if texts or format in shown else paths


def _check_nothing_is_passed_over(folder: Path, format: str, taken: list[Path], unmarked: list[Path]) -> None:
    """Refuse to take a README, a few notes or a fixture for the corpus, where most has no known suffix."""
    taken = [path for path in taken if not _is_paperwork(path)]
    others = [path for path in unmarked if path.is_file() and not _is_paperwork(path)]
    texts = [path for path in others if not _is_compressed(path) and not _is_binary(path)]
    if format == "text":
        passed_over = (others and not taken) or 4 * _size(texts) > _size(taken)
    else:
        passed_over = len(texts) >= max(2, len(taken)) and _size(texts) > _size(taken)
    if passed_over:
        raise GramgapError(
            f"Much of {folder} is in files of no known format, such as {(texts or others)[0].name}. "
            "Read all its text files with --format text, or name some with a glob, as in "
            f"'{folder}/**/*{(texts or others)[0].suffix}' --format text. "
            f"To read only its {format} files, name them with a glob."
        )


def _is_paperwork(path: Path) -> bool:
    return bool(PAPERWORK.match(path.name))


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSED


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(8192)


def _size(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
