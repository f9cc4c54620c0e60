"""Longest matches beside tokengrams, whose answers they are checked against; and the count baseline.

    python benchmarks/matching.py WAREHOUSE CORPUS [matches|baseline]...

`matches` needs `pip install tokengrams`, and a corpus of 16-bit ids.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from timing import best_of, process, timed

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


def by_tokengrams(index, val, places):
    """A match is at most one longer than the one before it, so each target takes about two searches."""
    floors = val.borders[np.searchsorted(val.borders, places, side="right") - 1]
    tokens, matches, length, last = val.tokens, [], 0, -1
    for place, floor in zip(places.tolist(), floors.tolist(), strict=True):
        length, last = min(length + 1 if place == last + 1 else 256, place - floor, 256), place
        while length and not index.contains(tokens[place - length : place].tolist()):
            length -= 1
        matches.append(length)
    return matches


def matches(store, corpus):
    from tokengrams import InMemoryIndex

    text = store.root / "with-borders"
    np.insert(corpus.train.tokens, corpus.train.borders, BORDER).tofile(text)
    building, index = timed(lambda: InMemoryIndex.from_token_file(str(text)))
    for sequences in 128, 2048, 8192:
        sample = probe(store, corpus, "val", sequences)

        def ours(sample=sample):
            shutil.rmtree(store.root / "matches", ignore_errors=True)
            store_matches(store, corpus, [sample])

        seconds, _ = best_of(ours, patience=15)
        places = read_targets(sample, "place")["place"]
        searching, theirs = timed(lambda places=places: by_tokengrams(index, corpus.val, places))
        found = pq.read_table(store.get("matches", matches_id(sample.id)).path(MATCHES))["match"]
        assert found.to_pylist() == theirs
        print(
            f"{len(places):>9,} val targets: {seconds:.2f} s; tokengrams {building:.1f} s for its index and "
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
