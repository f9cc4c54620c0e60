"""Free memory under made-up cgroup trees."""

from types import SimpleNamespace

import psutil
import pytest

from gramgap.warehouse.free_memory import available_memory

MACHINE = 10_000
UNLIMITED_V1 = 9223372036854771712
V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "31 24 0:27 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"


def v2(limit, usage, active=0, inactive=0, shmem=0, high="max"):
    stat = f"file {active + inactive + shmem}\nshmem {shmem}\nactive_file {active}\ninactive_file {inactive}"
    return {"memory.max": limit, "memory.high": high, "memory.current": usage, "memory.stat": stat}


def v1(limit, usage, cache=0, inherited=UNLIMITED_V1):
    stat = f"inactive_file 0\ntotal_inactive_file {cache}\nhierarchical_memory_limit {inherited}"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": usage, "memory.stat": stat}


CASES = {
    "no cgroups": ("", "", {}, MACHINE),
    "no limit": ("0::/job", V2, {"job": v2("max", 100)}, MACHINE),
    "a limit above what is free": ("0::/job", V2, {"job": v2(50_000, 100)}, MACHINE),
    "page cache is free, tmpfs is not": ("0::/job", V2, {"job": v2(1000, 900, 200, 300, 50)}, 600),
    "a throttle": ("0::/job", V2, {"job": v2(1000, 100, high=700)}, 600),
    "over the limit": ("0::/job", V2, {"job": v2(1000, 1100)}, 0),
    "an ancestor that others fill": ("0::/a/b", V2, {"a": v2(2000, 1700), "a/b": v2(1000, 100)}, 300),
    "a container": ("0::/", V2, {"": v2(1000, 100)}, 900),
    "a mount with a space": ("0::/", V2.replace("cgroup ", r"cgroup/a\040b "), {"a b": v2(1000, 1)}, 999),
    "v1 without a limit": ("4:memory:/job", V1.format("/"), {"memory/job": v1(UNLIMITED_V1, 5)}, MACHINE),
    "v1 beside v2, with a limit on an ancestor": (
        "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
        V1.format("/") + "\n" + V2,
        {"memory/job": v1(1000, 900, 500), "memory/job/step": v1(UNLIMITED_V1, 5), "memory/other": v1(1, 0)},
        600,
    ),
    "a v1 container": ("4:memory:/docker/a", V1.format("/docker/a"), {"memory": v1(1000, 100)}, 900),
    "a v1 ancestor out of sight": (
        "4:memory:/pod/a",
        V1.format("/pod/a"),
        {"memory": v1(UNLIMITED_V1, 100, inherited=1000)},
        900,
    ),
}


@pytest.mark.parametrize(("membership", "mounts", "cgroups", "expected"), CASES.values(), ids=CASES)
def test_available_memory(tmp_path, monkeypatch, membership, mounts, cgroups, expected):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))
    folders = {f"sys/fs/cgroup/{name}": files for name, files in cgroups.items()}
    if membership:
        folders["proc/self"] = {"cgroup": membership, "mountinfo": mounts}
    for folder, files in folders.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(f"{content}\n")
    assert available_memory(tmp_path) == expected
