"""Counts on disk, through the API and the command line."""

import json
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from gramgap.flows import api
from gramgap.flows.cli.main import app
from gramgap.kernels.count import count
from gramgap.kernels.errors import GramgapError
from gramgap.warehouse import partitions, spill
from gramgap.warehouse.counts import count_corpus
from gramgap.warehouse.jobs import Jobs
from gramgap.warehouse.store import Warehouse


@pytest.fixture
def warehouse(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "ROW_GROUP", 50)
    monkeypatch.setattr(spill, "PARTITION", 700)
    return Warehouse(tmp_path / "exp[1]/run=3/it's here")


def ingest(warehouse, tmp_path, documents, vocab_size, name="c"):
    for split, rows in {"train": documents, "val": [[0]]}.items():
        (tmp_path / f"{split}.jsonl").write_text(
            "".join(json.dumps({"input_ids": ids}) + "\n" for ids in rows)
        )
    return api.ingest(
        name, tmp_path / "train.jsonl", tmp_path / "val.jsonl", vocab_size=vocab_size, warehouse=warehouse
    )


def stored_rows(counts):
    """As any Parquet reader sees them."""
    paths = [counts.artefact.path(name) for name in counts.artefact["partitions"]]
    return [(row[:-1], row[-1]) for row in pl.read_parquet(paths, glob=False, hive_partitioning=False).rows()]


def naive_rows(documents, order, with_target=False):
    keys = (doc[i - order : i + with_target] for doc in documents for i in range(order, len(doc)))
    return sorted(Counter(map(tuple, keys)).items())


def zipf_documents(vocab_size, lengths=(0, 2, 3000, 1, 0, 4, 1500, 700)):
    rng = np.random.default_rng(0)
    return [(-rng.zipf(1.4, length) % vocab_size).tolist() for length in lengths]


@pytest.mark.parametrize("memory", [200_000, 10**9])
@pytest.mark.parametrize(
    ("vocab_size", "order", "with_target"),
    [(300, 1, False), (8192, 3, False), (50_257, 4, True), (200_000, 5, False), (2**31 - 1, 9, True)],
)
def test_spilled_or_not_the_counts_are_exact(warehouse, tmp_path, vocab_size, order, with_target, memory):
    documents = zipf_documents(vocab_size)
    corpus = ingest(warehouse, tmp_path, documents, vocab_size)
    ran = set()

    def twice_and_backwards(work, jobs):
        ran.add(work)
        return [(work(job), work(job))[1] for job in jobs[::-1]][::-1]

    memory *= 1 if order < 5 else 8
    memory //= 2 if order == 1 else 1
    stored = count_corpus(
        warehouse, corpus, order, with_target=with_target, jobs=Jobs(memory, twice_and_backwards)
    )
    assert (spill.merge_ranges in ran) == (memory < 10**8)
    expected = naive_rows(documents, order, with_target)
    assert stored_rows(stored) == expected
    assert stored.artefact["contexts"] == len(expected)
    assert stored.artefact["instances"] == sum(max(len(doc) - order, 0) for doc in documents)
    assert set(stored.artefact["files"]) == {"index.parquet", *stored.artefact["partitions"]}

    direct = count(corpus.train.tokens, corpus.train.borders, order, vocab_size, with_target=with_target)
    loaded = stored.load()
    assert np.array_equal(loaded.keys, direct.keys) and np.array_equal(loaded.r, direct.r)
    tokens = np.concatenate([corpus.train.tokens, [-1, vocab_size], corpus.train.tokens[::-1]])
    places = np.arange(order + with_target, len(tokens) + 1)
    assert np.array_equal(stored.lookup(tokens, places), direct.lookup(tokens, places))


def test_a_crowded_prefix_is_split_into_even_partitions(warehouse, tmp_path):
    document = np.zeros(9000, int)
    document[::3] = np.arange(3000)  # two contexts in three start with 0
    corpus = ingest(warehouse, tmp_path, [document.tolist()], 8192)
    stored = count_corpus(warehouse, corpus, 3, jobs=Jobs(400_000))
    frames = [
        pl.read_parquet(stored.artefact.path(name).read_bytes()) for name in stored.artefact["partitions"]
    ]
    assert sum((frame["c0"] == 0).all() for frame in frames) > 10
    assert max(map(len, frames)) < 1.5 * np.median([len(frame) for frame in frames])
    assert stored_rows(stored) == naive_rows([document.tolist()], 3)


@pytest.mark.parametrize("memory", [20_000, 10**9])
@pytest.mark.parametrize("documents", [[[1, 2, 3]] * 400, [[7] * 2000]], ids=["no context", "one context"])
def test_degenerate_corpora(warehouse, tmp_path, documents, memory):
    stored = count_corpus(warehouse, ingest(warehouse, tmp_path, documents, 8), 3, jobs=Jobs(memory))
    assert stored_rows(stored) == naive_rows(documents, 3)
    sevens = sum(document.count(7) - 3 for document in documents if 7 in document)
    for counts in stored, stored.load():
        assert counts.lookup(np.array([7, 7, 7, 1]), np.array([3, 4])).tolist() == [sevens, 0]


def test_contexts_cross_shards_and_the_borders_that_ingest_made(warehouse, tmp_path):
    tokens = np.random.default_rng(0).integers(1, 9, 60_000).astype(np.uint16)
    for name, shard in {"train_1": tokens[:25_001], "train_2": tokens[25_001:], "val": tokens[:9]}.items():
        np.save(tmp_path / f"{name}.npy", shard)
    corpus = api.ingest("c", tmp_path / "train_*.npy", tmp_path / "val.npy", warehouse=warehouse)
    assert len(corpus.train.documents) > 2
    assert stored_rows(api.count("c", memory="1MB", warehouse=warehouse)) == naive_rows([tokens.tolist()], 3)


def test_counts_above_32_bits_are_stored(tmp_path):
    counts = count(np.arange(3, dtype=np.uint32), np.array([0, 3]), 1, 4)
    counts.r[:] = [2**32 + 5, 2**40]
    assert partitions.write_partition(tmp_path / "p", counts).instances == 2**40 + 2**32 + 5
    assert partitions.read_partition(tmp_path / "p", counts.packing).r.tolist() == [2**32 + 5, 2**40]


def test_finished_counts_are_reused_and_failed_ones_leave_nothing(warehouse, tmp_path):
    corpus = ingest(warehouse, tmp_path, zipf_documents(300), 300)

    def failing(work, jobs):
        work(jobs[0])
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        count_corpus(warehouse, corpus, 3, jobs=Jobs(map=failing))
    assert not warehouse.ids("counts") and not any((warehouse.root / "scratch").iterdir())
    first = count_corpus(warehouse, corpus, 3)
    assert count_corpus(warehouse, corpus, 3, jobs=Jobs(10**6, failing)) == first
    assert count_corpus(warehouse, corpus, 3, with_target=True) != first != count_corpus(warehouse, corpus, 2)


def test_counts_of_another_corpus_are_refused(warehouse, tmp_path):
    ours, theirs = (ingest(warehouse, tmp_path, [[i] * 9], 8, f"c{i}") for i in (1, 2))
    folders = [api.count(corpus, warehouse=warehouse).artefact.folder for corpus in (theirs, ours)]
    shutil.copytree(*folders, dirs_exist_ok=True)
    with pytest.raises(GramgapError, match="another corpus or tokenizer"):
        api.count(ours, warehouse=warehouse)


def test_a_lookup_reads_only_the_row_groups_it_needs(warehouse, tmp_path, monkeypatch):
    stored = count_corpus(warehouse, ingest(warehouse, tmp_path, [list(range(3000))], 3000), 3)
    read, real = [], type(stored)._read
    monkeypatch.setattr(type(stored), "_read", lambda self, number: read.append(number) or real(self, number))
    assert stored.lookup(np.array([120, 121, 122]), np.array([3])).tolist() == [1]
    assert read == [2]


def test_a_four_line_corpus_on_the_command_line(warehouse, tmp_path):
    (tmp_path / "train.txt").write_text("a b c d\na b c e\na b d\nb c\n")
    (tmp_path / "val.txt").write_text("e d c\n")
    corpus = api.ingest(
        "c", tmp_path / "train.txt", tmp_path / "val.txt", vocab_size=256, warehouse=warehouse
    )

    def run(*args):
        result = CliRunner().invoke(app, [*args, "--warehouse", str(warehouse.root)], catch_exceptions=False)
        return result.stdout

    assert "23 instances" in run("count", "c")
    rows = json.loads(run("lookup", "c", "a b c?", "--format", "json"))
    assert [(row["text"], row["r"]) for row in rows] == [("a b", 3), (" b ", 3), ("b c", 3), (" c?", 0)]
    ids = corpus.tokenizer.encode("c d").ids
    assert json.loads(run("lookup", "c", "--ids", *map(str, ids), "--format", "json"))[0]["r"] == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda w: api.count("c", memory="lots", warehouse=w), "not an amount"),
        (lambda w: api.count("c", memory="4", warehouse=w), "at least 1MB"),
        (lambda w: api.count("c", 10, warehouse=w), "1 to 9"),
        (lambda w: api.count("d", warehouse=w), "no corpus named"),
        (lambda w: api.lookup("c", "words", warehouse=w), "no tokenizer"),
        (lambda w: api.lookup("c", [1, 2], warehouse=w), "lower --order"),
        (lambda w: api.lookup("c", [1, 2, 8], warehouse=w), "8 is no token id"),
    ],
)
def test_mistakes_name_their_cause(warehouse, tmp_path, call, cause):
    ingest(warehouse, tmp_path, [[1, 2, 3, 4]], 8)
    with pytest.raises(GramgapError, match=cause):
        call(warehouse)
