"""Queries on stored rows.

    python benchmarks/queries.py [binned|many_runs|full_trace]...

`full_trace` writes 1.5 billion trace rows (3 GB) and runs only when named.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from planning import plan_of
from scipy import stats
from timing import GRAMGAP, best_of, process, timed

from gramgap.flows import api
from gramgap.flows.studies.analysis import sum_run
from gramgap.queries.bins import DEFAULT_BINS
from gramgap.warehouse.jobs import HERE
from gramgap.warehouse.runs import writing_run
from gramgap.warehouse.store import Warehouse

RNG = np.random.default_rng(0)


def zipf_corpus(store, documents, length):
    """Documents of equal length, half of them val."""
    for split in "train", "val":
        np.save(
            store.root.parent / f"{split}.npy",
            (RNG.zipf(1.25, (documents // 2, length)) % 8192).astype(np.uint16),
        )
    return api.ingest(
        "zipf", *(store.root.parent / f"{split}.npy" for split in ("train", "val")), warehouse=store
    )


def made_up_run(store, settings, name, control=None):
    """A run's rows without its training: random losses, for the samples and steps that it would have."""
    plan = plan_of(store, settings)
    samples, data = plan.data.samples, plan.data.dataset
    plan.data.count(HERE)
    noise = RNG.gamma(2, 1.5, 1 << 23).astype(np.float32)

    def add(table, split, step, idx):
        writer.add(
            table,
            step,
            {"idx": idx, "loss": noise[RNG.integers(len(noise) - len(idx)) :][: len(idx)]},
            samples[table, split],
        )

    with writing_run(
        store, plan.id, plan.facts(), [plan.corpus.artefact, *plan.data.probes, *plan.data.store_traced()]
    ) as writer:
        store.give_name("runs", name, plan.id, corpus=plan.corpus.name, control=control)
        for step in range(1, plan.schedule.steps + 1):
            writer.add(
                "steps",
                step,
                {"epoch": plan.schedule.passes(step), "train_loss": noise[step], "val_loss": noise[-step]},
            )
            for split in "train", "val":
                writer.add(
                    "injections",
                    step,
                    {"split": split, "pathway": ["bigram", "trigram", "total"], "rms": RNG.random(3)},
                )
            if step in plan.schedule.probe_steps:
                add("scores", "train", step, np.arange(data.train_probe.size))
                add("scores", "val", step, np.arange(data.val_probe.size))
            if data.val_trace:
                width = data.training.count(np.arange(1))
                add(
                    "trace",
                    "train",
                    step,
                    (np.sort(plan.schedule.rows(step))[:, None] * width + np.arange(width)).ravel(),
                )
                add("trace", "val", step, np.arange(data.val_trace.size))
            writer.end_step()


def summed(store, name):
    """As the probe step does."""
    seconds, _ = timed(lambda: sum_run(store, name))
    size = sum(file["bytes"] for sums in store.all("sums") for file in sums["files"].values())
    print(f"storing the sums: {seconds:.1f} s, {size / 1e6:.0f} MB")


def by_scipy(path):
    rows = pq.read_table(path)
    doc, r, loss, val = (rows[name].to_numpy() for name in ("doc", "r", "loss", "val"))
    bins, documents = len(DEFAULT_BINS), doc.max() + 1
    lookup = np.searchsorted(DEFAULT_BINS, np.arange(DEFAULT_BINS[-1] + 1), "right") - 1
    cell = (val * bins + lookup[np.minimum(r, DEFAULT_BINS[-1])]) * documents + doc
    sums, sizes = (
        np.bincount(cell, weights, 2 * bins * documents).reshape(2, bins, -1) for weights in (loss, None)
    )
    results = []
    for each in range(1, bins):

        def gap(train, val, axis=-1, each=each):
            means = [
                sums[side, each][docs].sum(axis) / sizes[side, each][docs].sum(axis)
                for side, docs in enumerate([train, val])
            ]
            return means[1] - means[0]

        everyone = np.arange(documents)
        interval = stats.bootstrap(
            [everyone, everyone], gap, n_resamples=1000, method="percentile", rng=0
        ).confidence_interval
        results.append((gap(everyone, everyone), *interval))
    return np.array(results)


def binned(store):
    zipf_corpus(store, 10_000, 1000)
    changes = {"corpus": "zipf", "data.tokens": None, "train.steps": 1, "probe.sequences": 40_000}
    made_up_run(store, api.configure(changes=changes), "a")
    flat = api.sql(
        "select doc::int as doc, r::int as r, loss, split = 'val' as val from losses where r is not null "
        "and not leaked",
        warehouse=store,
    )
    pq.write_table(pa.table(flat), path := store.root.parent / "flat.parquet")
    theirs, expected = best_of(lambda: by_scipy(path))

    def compare(view, source):
        ours, result = best_of(
            lambda: api.sql(
                f"select gap, gap_low, gap_high from {view} where r_min > 0", warehouse=store
            ).to_numpy()
        )
        np.testing.assert_allclose(result[:, 0], expected[:, 0], atol=1e-6)
        np.testing.assert_allclose(result[:, 2] - result[:, 1], expected[:, 2] - expected[:, 1], rtol=0.2)
        print(
            f"{view}, 10M rows, 10k documents, from {source}: {ours:.2f} s, "
            f"{theirs / ours:.2f}x scipy's {theirs:.2f} s"
        )

    compare("gap_intervals", "rows")
    compare("gap_by_bin", "rows")
    summed(store, "a")
    compare("gap_intervals", "sums")


def many_runs(store):
    zipf_corpus(store, 400, 100)
    for seed in range(200):
        made_up_run(store, api.configure("tiny", changes={"corpus": "zipf", "seed": seed}), f"run{seed}")
    print(f"gramgap --help: {min(process(GRAMGAP, '--help') for _ in range(5))[0]:.2f} s")
    for query, expected in {
        "select count(*) as n from runs": 200,
        "select count(*) as n from steps where run = 'run7'": 60,
        "select count(distinct step) as n from gap_by_frequency where run = 'run7'": 3,
    }.items():
        seconds, _, said = min(
            process(GRAMGAP, "sql", query, "--format", "json", "--warehouse", store.root) for _ in range(3)
        )
        assert json.loads(said) == [{"n": expected}]
        print(f"{query}, with 200 runs: {seconds:.2f} s")


def full_trace(store):
    zipf_corpus(store, 100_000, 1200)
    settings = api.configure("full", changes={"corpus": "zipf"})
    made_up_run(store, settings, "full")
    size = sum(
        file["bytes"] for file in store.named("runs", "full")["files"].values() if file["table"] == "trace"
    )
    print(f"{size / 1e9:.2f} GB of trace")
    summed(store, "full")
    answers = []
    for query, expected in {
        "select count(loss) as n, avg(r) from trace where step = 1000": 5 * 72 * 409 * 5,
        "select count(distinct step) as n, avg(loss) as loss from trace where r = 20": 2000,
        "select count(distinct step) as n, weighted_avg(loss, n) as loss from trace_by_frequency "
        "where r = 20": 2000,
    }.items():
        seconds, peak, said = process(GRAMGAP, "sql", query, "--format", "json", "--warehouse", store.root)
        answers += json.loads(said)
        assert answers[-1]["n"] == expected
        print(f"{query}: {seconds:.2f} s, {peak:.0f} MB")
    np.testing.assert_allclose(answers[-1]["loss"], answers[-2]["loss"], rtol=1e-9)
    seconds, _, path = process(GRAMGAP, "report", "full", "--warehouse", store.root)
    print(f"gramgap report: {seconds:.1f} s, a page of {Path(path).stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["binned", "many_runs"]:
        with TemporaryDirectory() as folder:
            globals()[part](Warehouse(Path(folder) / "warehouse"))
