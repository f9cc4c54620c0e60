"""Longest matches beside tokengrams, whose answers they are checked against; and the count baseline.

    python benchmarks/matching.py WAREHOUSE CORPUS [matches|baseline]...

`matches` needs `pip install tokengrams`, and a corpus of 16-bit ids. tokengrams has no wheel for the latest
Pythons, so TOKENGRAMS_PYTHON may name another interpreter that has it.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from timing import best_of, process

from gramgap.flows.studies.training.samples import store_sequences, stream
from gramgap.models.sampling import sample_documents
from gramgap.warehouse.corpus import SPLITS, Corpus
from gramgap.warehouse.layout import MATCHES, matches_id
from gramgap.warehouse.matching.storing import store_matches
from gramgap.warehouse.samples import read_targets
from gramgap.warehouse.store import Warehouse

LENGTH, BORDER = 128, 65_535
MATCH = """
import sys
from gramgap.warehouse.corpus import Corpus, Warehouse
from gramgap.warehouse.matching.storing import store_matches
store = Warehouse(sys.argv[1])
store_matches(store, Corpus.open(store, sys.argv[2]), store.all("samples"))
"""
BASELINE = """
import sys
from gramgap.flows.studies.jobs import jobs_within
from gramgap.warehouse.baseline import score_samples
from gramgap.warehouse.corpus import Corpus, Warehouse
store = Warehouse(sys.argv[1])
corpus = Corpus.open(store, sys.argv[2])
score_samples(store, corpus, corpus, store.all("samples"), jobs_within(sys.argv[3]))
"""


def probe(store, corpus, split, sequences):
    rows = sample_documents(stream(corpus, split), corpus.split(split).starts, LENGTH, sequences, [0, 0])
    return store_sequences(store, corpus, split, rows, 3)


def by_tokengrams(folder, corpus, samples):
    """For each sample: its `matches`, and the seconds of `building` the index and of `searching` it."""
    train, borders, probes = folder / "with-borders", corpus.val.borders, []
    np.insert(corpus.train.tokens, corpus.train.borders, BORDER).tofile(train)
    for sample in samples:
        places = read_targets(sample, "place")["place"]
        floors = borders[np.searchsorted(borders, places, side="right") - 1]
        probes.append({"places": places.tolist(), "floors": floors.tolist()})
    job = json.dumps({"train": str(train), "val": corpus.val.tokens.tolist(), "probes": probes})
    python = os.environ.get("TOKENGRAMS_PYTHON", sys.executable)
    return json.loads(process(python, Path(__file__).with_name("matching_peer.py"), input=job)[2])


def matches(store, corpus):
    samples = [probe(store, corpus, "val", sequences) for sequences in (128, 2048, 8192)]
    for sample, theirs in zip(samples, by_tokengrams(store.root, corpus, samples), strict=True):

        def ours(sample=sample):
            shutil.rmtree(store.root / "matches", ignore_errors=True)
            store_matches(store, corpus, [sample])

        seconds, _ = best_of(ours, patience=15)
        found = pq.read_table(store.get("matches", matches_id(sample.id)).path(MATCHES))["match"]
        assert found.to_pylist() == theirs["matches"]
        building, searching = theirs["building"], theirs["searching"]
        print(
            f"{len(found):>9,} val targets: {seconds:.2f} s; tokengrams {building:.1f} s for its index and "
            f"{searching:.1f} s to search: {(building + searching) / seconds:.1f}x"
        )


def baseline(store, corpus):
    for kind in "samples", "frequencies":
        shutil.rmtree(store.root / kind, ignore_errors=True)
    targets = sum(len(read_targets(probe(store, corpus, split, 1024), "place")["place"]) for split in SPLITS)
    seconds, peak, _ = process(sys.executable, "-c", MATCH, store.root, corpus.name)
    print(f"matching {targets:,} targets, as a process: {seconds:.1f} s, {peak:,.0f} MB")
    for memory in "4GB", "1GB":
        for kind in "counts", "baselines":
            shutil.rmtree(store.root / kind, ignore_errors=True)
        seconds, peak, _ = process(sys.executable, "-c", BASELINE, store.root, corpus.name, memory)
        size = sum(path.stat().st_size for path in store.root.glob("counts/*/*")) / 1e6
        print(
            f"their baseline, within {memory}: {seconds:.1f} s, {peak:,.0f} MB; its counts take {size:,.0f} "
            "MB"
        )


def main(warehouse, name, *parts):
    with TemporaryDirectory(dir=warehouse) as folder:
        artefact, store = Corpus.open(Warehouse(warehouse), name).artefact, Warehouse(folder)
        shutil.copytree(artefact.folder, store.folder("corpora", artefact.id), copy_function=os.link)
        store.give_name("corpora", name, artefact.id)
        for part in parts or ["matches", "baseline"]:
            {"matches": matches, "baseline": baseline}[part](store, Corpus.open(store, name))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
