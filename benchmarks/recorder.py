"""What a Recorder costs a loop that is paced as a GPU's is, on a machine that needs no GPU.

python benchmarks/recorder.py WAREHOUSE CORPUS [MILLISECONDS A STEP ...]

The host makes 1,500 small torch calls a step, as it would to launch kernels, and may run one step ahead.
"""

import resource
import sys
import time

import numpy as np
import torch

from gramgap.flows import api
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import Warehouse

BATCH, LENGTH, CALLS, STEPS = 64, 512, 1500, 1500


def seconds_a_step(corpus, pace, steps, recorder=None):
    windows = np.lib.stride_tricks.sliding_window_view(corpus.train.tokens, LENGTH + 1)
    random, counter, losses = np.random.default_rng(0), torch.zeros(1), torch.rand(BATCH, LENGTH) * 8
    began = device_free = time.perf_counter()
    for step in range(steps):
        rows = torch.from_numpy(windows[random.integers(len(windows), size=BATCH)].astype(np.int64))
        for _ in range(CALLS):
            counter.add_(1)
        if recorder:
            recorder.record(step, rows[:, :-1], rows[:, 1:], losses)
        now = time.perf_counter()
        time.sleep(max(0, device_free - now))
        device_free = max(device_free, now) + pace
    return (device_free - began) / steps


def measure(warehouse, corpus, pace, steps):
    plain = seconds_a_step(corpus, pace, min(steps, 100))
    with api.Recorder("paced", corpus, warehouse=warehouse) as recorder:
        recorded = seconds_a_step(corpus, pace, steps, recorder)
        began = time.perf_counter()
    closing, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    stored = api.sql("select count(*) from stored_trace", runs=["paced"], warehouse=warehouse).item()
    assert stored == steps * BATCH * LENGTH
    api.remove("paced", warehouse=warehouse)
    return f"{recorded / plain - 1:+.1%}, then {closing:.1f} s to close; {peak:,.0f} MB at most"


if __name__ == "__main__":
    torch.set_num_threads(1)  # a GPU's host computes nothing
    warehouse = Warehouse(sys.argv[1])
    corpus = Corpus.open(warehouse, sys.argv[2])
    measure(warehouse, corpus, 0.001, 2)  # counts, and compiles
    for milliseconds in map(float, sys.argv[3:] or [17, 50]):
        print(f"a loop of {milliseconds:g} ms: {measure(warehouse, corpus, milliseconds / 1000, STEPS)}")
