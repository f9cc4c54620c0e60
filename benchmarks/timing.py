"""How the benchmarks time things."""

import os
import subprocess
import sys
import time
from pathlib import Path

GRAMGAP = str(Path(sys.executable).with_name("gramgap"))


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def best_of(work, repeats=3, patience=4):
    """The least seconds and the last result. Work slower than `patience` seconds runs once."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        seconds, result = timed(work)
        times.append(seconds)
    return min(times), result


def process(*command, **options):
    """Seconds, peak megabytes and stdout of a whole process."""
    started = time.perf_counter()
    # A small Python in between, because a child of this large one would inherit its peak.
    launcher = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", launcher, *map(os.fspath, command)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return time.perf_counter() - started, int(peak) / 1000, output
