"""Which real file a path is, and walks that visit each real folder once."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from glob import glob
from pathlib import Path

Identity = tuple[int, int] | Path


def identity(path: Path) -> Identity:
    """The same for every link to a file and every spelling of its path."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # some mounts have no inodes


def each_once(paths: Iterable[Path]) -> list[Path]:
    """A file keeps its own name and place, not a link's: its index lies beside it, and order matters."""
    paths = list(paths)
    chosen: dict[Identity, Path] = {}
    for path in sorted(paths, key=Path.is_symlink):
        chosen.setdefault(identity(path), path)
    kept = set(chosen.values())
    return [path for path in dict.fromkeys(paths) if path in kept]


def with_side_file(path: Path, side_file: Callable[[Path], Path]) -> Path:
    """The first path, from a link to its real file, beside which the side file lies. Else the path itself."""
    step = path
    while not side_file(step).exists():
        if not (step.is_symlink() and step.exists()):
            return path
        step = step.parent / step.readlink()
    return step


def natural(path: Path) -> tuple[list[str | int], Path]:
    """Orders shard_2 before shard_10."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files, by a path without links or hidden folders where it has one."""
    seen = set(map(identity, top.resolve().parents))  # a link to one of these is a loop
    plain, linked, hidden = deque([top]), deque[Path](), deque[Path]()
    while waiting := plain or linked or hidden:
        folder = waiting.popleft()
        if (key := identity(folder)) in seen:
            continue
        seen.add(key)
        paths = sorted(folder.iterdir(), key=natural)
        folders = dict.fromkeys(filter(Path.is_dir, paths))
        yield folder, [path.name for path in paths if path not in folders]
        for inner in folders:
            if is_hidden(inner.name):
                hidden.append(inner)
            else:
                (linked if inner.is_symlink() else plain).append(inner)


def matching(root: Path, pattern: Path) -> list[Path]:
    """A glob. `**` goes by `walk`, as the library's own follows a loop of links round and round."""
    if "**" not in pattern.parts:
        return [root / name for name in glob(str(pattern), root_dir=root)]  # noqa: PTH207
    at = pattern.parts.index("**")
    tops = [top for top in matching(root, Path(*pattern.parts[:at])) if top.is_dir()]
    if not pattern.parts[at + 1 :]:
        return tops
    return [
        path
        for top in tops
        for folder, _ in walk(top)
        if not any(map(is_hidden, folder.relative_to(top).parts))
        for path in matching(folder, Path(*pattern.parts[at + 1 :]))
    ]
