"""How much memory this process can still take: what the machine has free, or what its cgroups leave."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil


@dataclass(frozen=True)
class Version:
    """What one version of cgroups calls things."""

    file_system: str
    controller: str  # version 2 has one hierarchy for all controllers, and names none
    limits: tuple[str, ...]
    usage: str
    page_cache: tuple[str, ...]  # keys of memory.stat; they leave out tmpfs, which cannot be dropped


VERSIONS = (
    Version("cgroup2", "", ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")),
    Version(
        "cgroup",
        "memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def available_memory(root: Path = Path("/")) -> int:
    """In bytes. `root` is the folder that holds `proc` and `sys`."""
    rooms = [
        room for version in VERSIONS for cgroup in _cgroups(root, version) for room in _rooms(cgroup, version)
    ]
    return min([psutil.virtual_memory().available, *rooms])


def _cgroups(root: Path, version: Version) -> Iterator[Path]:
    """The folder of this process's cgroup, and of each ancestor that is mounted."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, name = line.split(":", 2)
        if version.controller not in controllers.split(","):
            continue
        own = PurePosixPath(name)
        for top, folder in _mounts(root, version):
            if own.is_relative_to(top):
                below = own.relative_to(top)
                yield from (folder / each for each in (below, *below.parents))


def _mounts(root: Path, version: Version) -> Iterator[tuple[str, Path]]:
    """The cgroup at the top of each mount, and its folder. A container sees only its own subtree."""
    for line in _lines(root / "proc/self/mountinfo"):
        place, _, kind = line.partition(" - ")
        if kind.startswith(f"{version.file_system} "):
            top, folder = map(_unescaped, place.split(" ")[3:5])
            yield top, root / folder.lstrip("/")


def _rooms(cgroup: Path, version: Version) -> list[int]:
    """What each of a cgroup's limits leaves. The kernel drops page cache before it enforces one."""
    stat = dict(line.split() for line in _lines(cgroup / "memory.stat"))
    cache = sum(int(stat.get(key, 0)) for key in version.page_cache)
    used = max(sum(map(int, _lines(cgroup / version.usage))) - cache, 0)
    limits = [line for name in version.limits for line in _lines(cgroup / name)]
    limits.append(stat.get("hierarchical_memory_limit", "max"))  # version 1: covers ancestors out of sight
    return [max(int(limit) - used, 0) for limit in limits if limit != "max"]


def _unescaped(path: str) -> str:
    """The kernel writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
